use proptest::prelude::*;

use crate::{FILES, STATE, World, assert_mentions};

#[test]
fn only_what_changed_is_sent() {
    let world = World::new("");
    world.copy_in();
    assert_eq!(world.sync(), "nothing to send");
    world.host("echo 2 >a; touch b; rm -r dir; echo file >dir; ln -s a link");
    assert_eq!(world.sync(), "sent 3 files, removed 1 file");
    world.assert_same(FILES);
}

#[test]
fn an_untouched_rig_follows_commits_branches_and_rewrites() {
    let world = World::new("echo staged >a; git add a");
    world.copy_in();
    for step in [
        "echo 2 >a; save second; git tag v1",
        "git checkout -qb side; git rm -q b; echo n >n; save side",
        "git commit -q --amend -m other; git branch -qD main",
        "git checkout -q --detach v1; echo s >s; git add s",
        "git checkout -qb again; git clone -q . inner",
    ] {
        world.host(step);
        world.sync();
        [STATE, FILES].iter().for_each(|question| world.assert_same(question));
    }
}

#[test]
fn a_secret_that_is_committed_later_stays_out_too() {
    let world = World::new("");
    world.copy_in();
    world.host("echo TOPSECRET >.env; echo \"$KEY\" >dir/c; save leak");
    assert_mentions(&world.sync(), &["2 secrets (.env, dir/c)"]);
    world.assert_no_secret_arrived();
    world.assert_same(STATE);
}

#[test]
fn the_rigs_commits_stay_and_the_hosts_arrive_beside_them() {
    let world = World::new("");
    world.copy_in();
    let own = world.rig("echo rig >a; save rig; git rev-parse HEAD");
    let hosts = world.host("echo host | tee a >b; save host; git rev-parse HEAD");
    assert_mentions(&world.sync(), &["sent 1 file;", "kept as in the rig: a;", "main (merge host/BRANCH)"]);
    assert_eq!(world.rig("git rev-parse HEAD host/main; cat a b"), format!("{own}\n{hosts}\nrig\nhost"));
}

#[test]
fn work_that_the_host_has_merged_and_changed_again_comes_back() {
    let world = World::new("");
    world.copy_in();
    world.rig("echo rig >a; save rig");
    world.fetch().unwrap();
    world.host("git merge -q refs/rigs/0123456789ab/main; echo reviewed >a; save review");
    assert_eq!(world.sync(), "sent 1 file, followed 1 ref");
    [STATE, FILES].iter().for_each(|question| world.assert_same(question));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    /// Each file has one fate on the host and one in the rig.
    #[test]
    fn a_file_is_the_rigs_if_the_rig_touched_it_and_otherwise_the_hosts(fates in prop::collection::vec((any::<bool>(), 0..4usize, 0..4usize), 20)) {
        let script = |side: &str, fate: fn(&(bool, usize, usize)) -> usize| -> String {
            let commands = [":".to_owned(), format!("rm -f $f; echo {side} >$f"), "rm -f $f".to_owned(), format!("rm -f $f; ln -s {side} $f")];
            fates.iter().enumerate().map(|(number, it)| format!("f=f{number}; {}\n", commands[fate(it)])).collect()
        };
        let world = World::new(&script("old", |fate| fate.0.into()));
        world.copy_in();
        world.host(&script("host", |fate| fate.1));
        world.rig(&script("rig", |fate| fate.2));
        world.sync();
        // Removing a file that is not there is no change.
        world.host(&script("rig", |fate| if (fate.0, fate.2) == (false, 2) { 0 } else { fate.2 }));
        world.assert_same(FILES);
    }
}
