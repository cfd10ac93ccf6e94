use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::frame::encode;

fn file(name: &[u8], mode: u16) -> Vec<u8> {
    [encode(&Entry::File { name, mode, modified: (0, 0), size: 3 }), b"new".to_vec()].concat()
}

fn folder(name: &[u8], entries: &[Vec<u8>]) -> Vec<u8> {
    [encode(&Entry::Folder { name, mode: 0o755 }), entries.concat(), encode(&Entry::EndOfFolder)].concat()
}

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_tree_arrives_with_its_links_modes_and_times() {
    let root = tempfile::tempdir().unwrap();
    let (source, copy) = (root.path().join("source"), root.path().join("copy"));
    fs::create_dir_all(source.join("a/empty")).unwrap();
    fs::write(source.join("a/run"), "#!/bin/sh").unwrap();
    fs::set_permissions(source.join("a/run"), fs::Permissions::from_mode(0o700)).unwrap();
    symlink("/nowhere", source.join("link")).unwrap();
    let _socket = std::os::unix::net::UnixListener::bind(source.join("socket")).unwrap();

    let (mut bytes, mut skipped) = (Vec::new(), Vec::new());
    pack(&source, &mut bytes, &mut |path| skipped.push(path.to_owned())).unwrap();
    unpack(&bytes[..], &copy, "source".as_ref()).unwrap();

    assert_eq!(skipped, [source.join("socket")]);
    assert_eq!(fs::read_link(copy.join("link")).unwrap(), Path::new("/nowhere"));
    assert!(copy.join("a/empty").is_dir());
    let [before, after] = [&source, &copy].map(|top| fs::metadata(top.join("a/run")).unwrap());
    assert_eq!((after.permissions(), after.modified().unwrap()), (before.permissions(), before.modified().unwrap()));
}

#[test]
fn a_cut_stream_leaves_the_old_file_whole() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("kept"), "old").unwrap();
    let bytes = file(b"", 0o644);
    assert!(unpack(&bytes[..bytes.len() - 1], root.path(), "kept".as_ref()).is_err());
    assert_eq!(fs::read_to_string(root.path().join("kept")).unwrap(), "old");
    assert_eq!(names(root.path()), ["kept"]);
}

#[test]
fn setuid_never_arrives() {
    let root = tempfile::tempdir().unwrap();
    unpack(&file(b"", 0o6755)[..], root.path(), "tool".as_ref()).unwrap();
    assert_eq!(fs::metadata(root.path().join("tool")).unwrap().permissions().mode() & 0o7000, 0);
}

#[test]
fn endless_nesting_is_refused() {
    let root = tempfile::tempdir().unwrap();
    let bytes = encode(&Entry::Folder { name: b"d", mode: 0o755 }).repeat(MAX_DEPTH + 2);
    assert!(unpack(&bytes[..], root.path(), "d".as_ref()).unwrap_err().to_string().contains("nested more than"));
}

fn hostile_entry() -> impl Strategy<Value = Vec<u8>> {
    let name =
        || prop::sample::select(vec![&b"a"[..], b"b", b"..", b".", b"", b"../outside/victim", b"a/victim", b"victim"]);
    let target = prop::sample::select(vec![&b"../outside"[..], b"../outside/victim", b"../../outside", b".."]);
    let leaf = prop_oneof![
        name().prop_map(|name| file(name, 0o644)),
        (name(), target).prop_map(|(name, target)| encode(&Entry::Link { name, target })),
    ];
    leaf.prop_recursive(3, 16, 4, move |inner| {
        (name(), prop::collection::vec(inner, 0..4)).prop_map(|(name, entries)| folder(name, &entries))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_series_of_copies_writes_outside_the_destination(copies in prop::collection::vec(hostile_entry(), 1..5)) {
        let root = tempfile::tempdir().unwrap();
        let outside = root.path().join("outside");
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("victim"), "old").unwrap();
        for entry in copies {
            let _ = unpack(&entry[..], &root.path().join("copy"), ".".as_ref());
            let _ = unpack(&folder(b"", &[entry])[..], &root.path().join("copy"), ".".as_ref());
        }
        prop_assert_eq!(names(root.path()), ["copy", "outside"]);
        prop_assert_eq!(names(&outside), ["victim"]);
        prop_assert_eq!(fs::read_to_string(outside.join("victim")).unwrap(), "old");
    }
}
