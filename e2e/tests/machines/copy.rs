use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use rigs_e2e::machines::names_in;
use rigs_e2e::{Run, assert_mentions};

use crate::*;

#[test]
fn a_folder_goes_in_across_and_out_unchanged() {
    let home = with_dev();
    home.open("other", "");
    let mut bytes = vec![0; 3 << 20];
    fastrand::Rng::with_seed(2).fill(&mut bytes);
    home.write("project/deep/er/data $(x) é.bin", &bytes);
    home.write("project/empty", "");
    fs::set_permissions(home.write("project/run.sh", "#!/bin/sh\necho ran\n"), fs::Permissions::from_mode(0o755))
        .unwrap();
    symlink("/etc/shadow", home.folder().join("project/link")).unwrap();

    home.rigctl("cp project dev:").ok();
    assert_eq!(
        home.sh("dev", "project/run.sh; readlink project/link; stat -c %U project/empty").ok(),
        "ran\n/etc/shadow\nrig\n"
    );
    home.rigctl("cp dev:project other:/tmp/renamed").ok();
    home.rigctl("cp other:/tmp/renamed back").ok();
    home.program("diff").args(["-r", "--no-dereference", "project", "back"]).run().ok();

    home.rigctl("cp dev:project/deep/. back").ok();
    home.rigctl("cp dev:/proc/version back/").ok();
    assert_eq!(names_in(&home.folder().join("back")), ["deep", "empty", "er", "link", "run.sh", "version"]);
    assert_mentions(&fs::read_to_string(home.folder().join("back/version")).unwrap(), &["Linux"]);
}

#[test]
fn a_copy_that_fails_names_the_path_and_loses_nothing() {
    let home = with_dev();
    let kept = home.write("kept", "old");
    home.write("large", vec![1; 20 << 20]);
    for (arguments, mentions) in [
        ("cp dev:/missing kept", &["dev:/missing", "No such file"][..]),
        ("cp missing dev:", &["missing", "No such file"]),
        ("cp large dev:/etc/large", &["dev:/etc/large", "Permission denied"]),
        ("cp dev:/usr/bin/python3 nowhere/file", &["nowhere", "No such file"]),
        ("cp dev:/usr/bin kept", &["kept", "Not a directory"]),
        ("cp kept ghost:", &["ghost", "not found"]),
        ("cp kept other", &["RIG:PATH"]),
    ] {
        assert_mentions(&home.rigctl(arguments).fails_with(1), mentions);
    }
    assert_eq!(fs::read_to_string(kept).unwrap(), "old");
    assert_eq!(home.sh("dev", "ls -A | grep -v '^[.]\\(bash\\|profile\\)' || true").ok(), "");
    home.rigctl("cp --user root kept dev:/etc/kept").ok();
}
