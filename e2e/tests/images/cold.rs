//! A QEMU that cannot save or restore a template: a copy of the real one, with one command renamed.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use rigs_e2e::{Home, Run, assert_mentions};
use serde_json::json;

fn boots_cold_without(command: &str) {
    let (home, registry, folder) = (Home::with_own_cache(), crate::registry(), tempfile::tempdir().unwrap());
    // QEMU does not run as root.
    fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
    let script = format!(
        "name=qemu-system-$(uname -m); real=$(realpath $(command -v $name)); prefix=${{real%/bin/*}}
         mkdir bin && ln -s $prefix/lib $prefix/share . &&
         LC_ALL=C sed s/{command}/{}/g $real >bin/$name && chmod 755 bin bin/$name",
        command.to_uppercase()
    );
    home.program("sh").args(["-c", &script]).current_dir(&folder).run().ok();
    let home = home.with_env("PATH", format!("{}/bin:{}", folder.path().display(), std::env::var("PATH").unwrap()));
    home.configure_host(json!({"spares": 0}));

    let outcome = home.rigctl(&format!("run --image {} -- cat /version", registry.name("app:1")));
    assert_mentions(&outcome.stderr, &["booted cold", "cannot restore a template"]);
    assert_eq!(outcome.ok(), "one");
    assert_mentions(&fs::read_to_string(home.data.join("daemon.log")).unwrap(), &["will boot cold", command]);
}

#[test]
fn where_a_template_cannot_be_saved_a_rig_boots_cold_and_says_so() {
    boots_cold_without("migrate-set-parameters");
}

#[test]
fn where_a_template_cannot_be_restored_a_rig_boots_cold_and_says_so() {
    boots_cold_without("migrate-incoming");
}
