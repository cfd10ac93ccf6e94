//! The guest's side of the network: its interfaces, and what it takes over from the host.
//!
//! All that is the same on every host is set at boot, and so is part of the template.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result};
use rustix::net::{AddressFamily, SocketType};

pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 2);
/// The gate answers look-ups at any address.
const RESOLVER: &str = "nameserver 198.18.0.1\n";
const CARD: &CStr = c"eth0";

const BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";
const IMAGE_BUNDLE: &str = "/etc/ssl/image-authorities.crt";
/// The image's and then the host's. It is in memory, so that a clone need not touch its disk.
const JOINT_BUNDLE: &str = "/run/rigs/authorities.crt";
const HOST_BUNDLE: &str = "/run/rigs/host-authorities.crt";
/// Keeps the host's in the bundle when `update-ca-certificates` makes a new one.
const LOCAL_AUTHORITIES: &str = "/usr/local/share/ca-certificates";

/// For the tools that do not use the system's bundle unless they are told to.
pub const VARIABLES: [(&str, &str); 4] = [
    ("NODE_EXTRA_CA_CERTS", HOST_BUNDLE),
    ("NPM_CONFIG_GLOBALCONFIG", "/run/rigs/npmrc"),
    ("REQUESTS_CA_BUNDLE", BUNDLE),
    ("SSL_CERT_FILE", BUNDLE),
];

pub fn configure() -> Result<()> {
    raise_interfaces().context("raising the network interfaces")?;
    fs::write(HOST_BUNDLE, "")?;
    // After a restart the disk may be full or the files changed; the machine must boot all the same.
    let _ = fs::remove_file("/etc/resolv.conf");
    if let Err(error) = fs::write("/etc/resolv.conf", RESOLVER).and(link_bundle()) {
        eprintln!("configuring the network: {error}");
    }
    Ok(())
}

/// Every packet goes straight to the gate, so there is no gateway and no ARP.
fn raise_interfaces() -> io::Result<()> {
    // With no IPv6 route, a client that tries it first fails at once.
    let _ = fs::write("/proc/sys/net/ipv6/conf/eth0/disable_ipv6", "1");
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    let flags = |flags: libc::c_int| libc::__c_anonymous_ifr_ifru { ifru_flags: flags as _ };
    let address = |address| libc::__c_anonymous_ifr_ifru { ifru_addr: socket_address(address) };
    for (interface, operation, ifr_ifru) in [
        (c"lo", libc::SIOCSIFFLAGS, flags(libc::IFF_UP)),
        (CARD, libc::SIOCSIFADDR, address(ADDRESS)),
        (CARD, libc::SIOCSIFNETMASK, address(Ipv4Addr::BROADCAST)),
        (CARD, libc::SIOCSIFFLAGS, flags(libc::IFF_UP | libc::IFF_NOARP)),
    ] {
        let ifr_name = std::array::from_fn(|index| interface.to_bytes().get(index).map_or(0, |byte| *byte as _));
        // SAFETY: each of these operations reads an `ifreq`.
        unsafe { control(&socket, operation, &libc::ifreq { ifr_name, ifr_ifru }) }?;
    }
    // SAFETY: all zeroes is a valid `rtentry`, which is what this operation reads, and the name outlives the call.
    unsafe {
        let mut route: libc::rtentry = std::mem::zeroed();
        (route.rt_dst, route.rt_flags) = (socket_address(Ipv4Addr::UNSPECIFIED), libc::RTF_UP);
        route.rt_dev = CARD.as_ptr().cast_mut();
        control(&socket, libc::SIOCADDRT, &route)
    }
}

/// # Safety
/// `operation` must read a `T`, and write nothing.
unsafe fn control<T>(socket: &OwnedFd, operation: libc::c_ulong, argument: &T) -> io::Result<()> {
    // SAFETY: as the caller promises.
    let result = unsafe { libc::ioctl(socket.as_raw_fd(), operation as _, std::ptr::from_ref(argument)) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn socket_address(address: Ipv4Addr) -> libc::sockaddr {
    let mut sa_data = [0; 14];
    sa_data[2..6].copy_from_slice(&address.octets().map(|octet| octet as _));
    libc::sockaddr { sa_family: libc::AF_INET as _, sa_data }
}

fn link_bundle() -> io::Result<()> {
    if !Path::new(IMAGE_BUNDLE).exists() {
        ["/etc/ssl/certs", LOCAL_AUTHORITIES].into_iter().try_for_each(fs::create_dir_all)?;
        fs::write(IMAGE_BUNDLE, fs::read(BUNDLE).unwrap_or_default())?;
        let _ = fs::remove_file(BUNDLE);
        symlink(JOINT_BUNDLE, BUNDLE)?;
        symlink(HOST_BUNDLE, format!("{LOCAL_AUTHORITIES}/rigs-host.crt"))?;
    }
    fs::write(JOINT_BUNDLE, fs::read(IMAGE_BUNDLE)?)
}

pub fn furnish(authorities: &str, files: &BTreeMap<String, String>) -> Result<()> {
    // A fork has been furnished before.
    if fs::read(HOST_BUNDLE).is_ok_and(|before| before != authorities.as_bytes()) {
        fs::write(HOST_BUNDLE, authorities)?;
        File::options().create(true).append(true).open(JOINT_BUNDLE)?.write_all(authorities.as_bytes())?;
    }
    for (path, content) in files.iter().map(|(path, content)| (Path::new(path), content)) {
        // What the image or the user has put there stays.
        if !path.exists() {
            path.parent().map(fs::create_dir_all).transpose()?;
            fs::write(path, content)?;
        }
    }
    Ok(())
}

/// Takes what [`furnish`] gave out of a disk that is to become an image. `files` are paths with their contents.
pub fn unfurnish(files: &[[&str; 2]]) -> Result<()> {
    // `update-ca-certificates` has put a new bundle in the link's place.
    if fs::symlink_metadata(BUNDLE).is_ok_and(|bundle| bundle.is_file()) {
        fs::write(IMAGE_BUNDLE, fs::read_to_string(BUNDLE)?.replacen(&fs::read_to_string(HOST_BUNDLE)?, "", 1))?;
        fs::remove_file(BUNDLE).and_then(|()| symlink(JOINT_BUNDLE, BUNDLE))?;
    }
    let unchanged = files.iter().filter(|[path, given]| fs::read(path).is_ok_and(|now| now == given.as_bytes()));
    Ok(unchanged.map(|[path, _]| path).try_for_each(fs::remove_file)?)
}
