//! Apple's hypervisor. QEMU has the entitlement for it, so `rigctl` needs none.

pub const NAME: &str = "Hypervisor.framework";

pub fn check_access() -> Result<(), String> {
    match u32::from_ne_bytes(super::sysctl(c"kern.hv_support")) {
        0 => Err(format!("this Mac has no {NAME} (`sysctl kern.hv_support` is 0), as is usual inside a VM")),
        _ => Ok(()),
    }
}
