use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tar::{Archive, Builder, Header};

use super::*;

/// Members are written `folder/`, `file=content`, `symlink->target` and `link=>target`.
fn layer(members: &str) -> Vec<u8> {
    let mut archive = Builder::new(Vec::new());
    for member in members.split_whitespace() {
        let marks = [("->", EntryType::Symlink), ("=>", EntryType::Link), ("=", EntryType::Regular)];
        let marked = marks.into_iter().find_map(|(mark, kind)| Some((kind, member.split_once(mark)?)));
        let (kind, (path, rest)) = marked.unwrap_or((EntryType::Directory, (member, "")));
        let (target, content) = if kind.is_file() { ("", rest) } else { (rest, "") };
        let mut header = Header::new_gnu();
        // Around the library's own refusal of hostile paths.
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(kind);
        header.set_mode(0o755);
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

fn new_tree() -> Tree {
    Tree::new(&std::env::temp_dir()).unwrap()
}

fn flatten(layers: &[&str]) -> Result<String> {
    let (mut tree, mut flat) = (new_tree(), Vec::new());
    layers.iter().try_for_each(|members| tree.apply(&layer(members)[..]))?;
    tree.write_tar(&mut flat).unwrap();
    let describe = |mut entry: tar::Entry<&[u8]>| {
        let (path, target) = (entry.path().unwrap().into_owned(), entry.link_name().unwrap().unwrap_or_default());
        match entry.header().entry_type() {
            EntryType::Directory => format!("{}/", path.display()),
            EntryType::Symlink => format!("{}->{}", path.display(), target.display()),
            EntryType::Link => format!("{}=>{}", path.display(), target.display()),
            _ => format!("{}={}", path.display(), io::read_to_string(&mut entry).unwrap()),
        }
    };
    Ok(Archive::new(&flat[..]).entries().unwrap().map(|entry| describe(entry.unwrap())).collect::<Vec<_>>().join(" "))
}

#[test]
fn later_layers_change_earlier_ones_as_in_a_container() {
    for (layers, expected) in [
        (["a/x=1 a/y=2", "a/ a/x=3"], "a/ a/x=3 a/y=2"),
        (["a/x=1 b=2", "a=3 b/"], "a=3 b/"),
        (["a/x=1 a/y=2 b/z=3", "a/.wh.x= .wh.b= c/.wh.nothing="], "a/ a/y=2"),
        (["a/x=1 a/b/y=2", "a/b/new=3 a/.wh..wh..opq= a/late=4"], "a/ a/b/ a/b/new=3 a/late=4"),
        (["a/x=1", "a/y=2 .wh.a="], "a/ a/y=2"),
        (["a=1 b=>a c=>./b", "a=2"], "a=2 b=1 c=>b"),
        (["a=1 b=>a", ".wh.a= c=>b"], "b=1 c=>b"),
        (["usr/lib/ lib->usr/lib", "lib/x=1"], "lib->usr/lib usr/ usr/lib/ usr/lib/x=1"),
        (["x=1 a->x", "a=2"], "a=2 x=1"),
    ] {
        assert_eq!(flatten(&layers).unwrap(), expected, "{layers:?}");
    }
}

#[test]
fn no_path_leads_out_of_the_image() {
    let flat = flatten(&["../../a=1 /b=2 up->../../.. up/c=3 abs->/etc abs/d=4 e=>../a .wh..= .wh...="]).unwrap();
    assert_eq!(flat, "a=1 abs->/etc b=2 c=3 e=>a etc/ etc/d=4 up->../../..");
}

#[test]
fn what_no_file_system_could_hold_is_refused_by_name() {
    for (members, complaint) in [
        ("a=>/etc/passwd", "a: it is a hard link to something that is no file"),
        ("a/ a/b=>a", "a/b: it is a hard link to something that is no file"),
        ("a->b b->a a/x=1", "a/x: its path goes through too many symbolic links"),
        ("a=1 a/x=2", "a/x: a is not a folder"),
    ] {
        let error = format!("{:#}", flatten(&[members]).unwrap_err());
        assert!(error.starts_with(complaint), "{error}");
    }
}

#[test]
fn newlines_in_a_capability_cost_neither_it_nor_the_records_after_it() {
    let capability = [0x0200_0001_u32, 0x0a0a, 0, 0, 0].map(u32::to_le_bytes).concat();
    let mut archive = Builder::new(Vec::new());
    let records = [("SCHILY.xattr.security.capability", &*capability), ("path", b"server"), ("uid", b"3000000")];
    archive.append_pax_extensions(records).unwrap();
    // After a member whose content nobody reads, and which ends in the middle of a block.
    let members = [&layer(".wh.old=junk")[..1024], &archive.get_ref()[..], &layer("short=1 next=2")[..]].concat();

    let (mut tree, mut flat) = (new_tree(), Vec::new());
    tree.apply(&members[..]).unwrap();
    let attributes = |name: &str| &tree.nodes[tree.child(ROOT, name.as_bytes()).expect(name)].attributes;
    assert_eq!((attributes("server").uid, attributes("server").extended.len()), (3_000_000, 1));
    assert_eq!((attributes("next").uid, attributes("next").extended.len()), (0, 0));

    tree.write_tar(&mut flat).unwrap();
    let record = [&b" SCHILY.xattr.security.capability="[..], &capability[..], &b"\n"[..]].concat();
    assert!(flat.windows(record.len()).any(|bytes| bytes == record));
}

#[test]
fn an_endless_header_is_refused_before_it_fills_the_memory() {
    let mut header = Header::new_gnu();
    header.set_entry_type(EntryType::GNULongName);
    header.set_size(1 << 40);
    header.set_cksum();
    let error = new_tree().apply(header.as_bytes().chain(io::repeat(b'a'))).unwrap_err();
    assert!(format!("{error:#}").contains("limit of 1 MiB"), "{error:#}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_output_has_only_plain_paths_and_is_its_own_flattening(layers in prop::collection::vec(
        r"(((a|b|\.\.)/){0,2}(a|b|c|\.wh\.a|\.wh\.\.wh\.\.opq)(/|=1|=2|->/?(a|b|\.\.)|=>c) ){1,4}", 1..4,
    )) {
        if let Ok(flat) = flatten(&layers.iter().map(String::as_str).collect::<Vec<_>>()) {
            let paths = flat.split_whitespace().map(|member| member.split(['=', '-']).next().unwrap());
            prop_assert!(paths.clone().all(|path| !path.contains('.') && !path.starts_with('/')), "{flat}");
            prop_assert_eq!(flatten(&[&flat]).unwrap(), flat);
        }
    }
}
