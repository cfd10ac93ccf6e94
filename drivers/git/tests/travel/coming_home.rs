use std::fs;

use rigs_protocol::frame::encode;
use rigs_worktree::parcel::{Piece, Tip};

use crate::{ID, World, assert_mentions};

const ARRIVED: &str = "git for-each-ref --format='%(refname:lstrip=3)' refs/rigs | xargs";
/// Everything but the objects and the rig's own refs.
const HOST: &str =
    "find . -path ./.git/objects -prune -o -path ./.git/refs/rigs -prune -o -type f -exec cksum {} + | sort";

#[test]
fn branches_stashes_and_uncommitted_work_arrive_and_nothing_else_changes() {
    let world = World::new("git branch untouched; echo out >.gitignore; save ignore");
    world.copy_in();
    world.rig(
        "git checkout -qb uncommitted; echo 1 >a; save one; git tag v9; git branch 'a$(b)'; git update-ref refs/replace/x HEAD
         git checkout -q --detach; echo 2 >a; save two; echo 3 >a; git stash -q
         echo 4 >a; rm b; echo 5 >out; git init -q made; echo 6 >made/file; mkdir -p .git/hooks; echo false >.git/hooks/post-update",
    );
    let (host, rig) = (world.host(HOST), world.rig("git status --porcelain; git for-each-ref"));
    world.fetch().unwrap();
    let odd = world.rig("git rev-parse --short=12 v9");
    assert_eq!(world.host(ARRIVED), format!("detached renamed-{odd} stash/0 uncommitted uncommitted_"));
    assert_eq!(
        world.host(&format!(
            "git fsck --no-dangling; git diff --name-status refs/rigs/{ID}/detached refs/rigs/{ID}/uncommitted"
        )),
        "M\ta\nD\tb\nA\tmade/file"
    );
    assert_eq!((world.host(HOST), world.rig("git status --porcelain; git for-each-ref")), (host, rig));

    world.rig("rm -r made; git checkout -qf main; git stash clear; git branch -qD uncommitted 'a$(b)'");
    world.fetch().unwrap();
    assert_eq!(world.host(ARRIVED), format!("main renamed-{odd} uncommitted_"));
}

#[test]
fn a_submodules_work_goes_to_the_submodule() {
    let world = World::new("git clone -q . ../lib; git submodule -q add ../lib lib; save module");
    world.copy_in();
    world.rig("cd lib; echo 1 >a; save inner");
    world.fetch().unwrap();
    assert_eq!(
        world.host(&format!("git rev-parse refs/rigs/{ID}/uncommitted:lib")),
        world.host(&format!("git -C lib rev-parse refs/rigs/{ID}/main"))
    );
}

#[test]
fn the_files_come_home_from_a_rig_that_has_lost_its_git_folder() {
    let world = World::new("");
    world.copy_in();
    world.rig("rm -rf .git; echo kept >a");
    world.fetch().unwrap();
    assert_eq!(world.host(&format!("git show refs/rigs/{ID}/uncommitted:a")), "kept");
}

#[test]
fn a_hostile_parcel_is_refused_and_leaves_no_trace() {
    let world = World::new("seq 1000 >.env; save env");
    world.copy_in();
    world.host("git clone -q . ../evil");
    let pack = |script: &str| {
        let commit = world.sh("evil", &format!("{script}; echo $tip"));
        (commit, fs::read(world.path("evil/pack")).unwrap())
    };
    let into_git_folder = pack(
        "t=$(printf '040000 tree %s\\t.git\\n' $(git rev-parse HEAD:dir) | git mktree); tip=$(git commit-tree -m x $t)
         printf '%s\\n' $t $tip | git pack-objects -q --stdout >pack",
    );
    let thin = pack(
        "echo guess >>.env; git commit -qam x; tip=$(git rev-parse HEAD); printf 'HEAD\\n^HEAD~\\n' | git pack-objects -q --revs --thin --stdout >pack",
    );
    let incomplete = pack("tip=$(git rev-parse HEAD); echo $tip | git pack-objects -q --stdout >pack");
    let blob = world.host("git rev-parse HEAD:.env");

    let everything = "find . -type f -exec cksum {} + | sort";
    let before = world.host(everything);
    let refuse = |pieces: &[Piece], mention: &str| {
        let pieces = [&[Piece::Repository("")], pieces, &[Piece::End]];
        let bytes: Vec<_> =
            1u32.to_be_bytes().into_iter().chain(pieces.iter().flat_map(|it| it.iter().flat_map(encode))).collect();
        fs::write(world.path("parcel"), bytes).unwrap();
        assert_mentions(&format!("{:#}", world.work.bring_home(ID, &world.path("parcel")).unwrap_err()), &[mention]);
        assert_eq!(world.host(everything), before);
    };
    for ((commit, pack), mention) in
        [(&into_git_folder, "hasDotgit"), (&thin, "unresolved delta"), (&incomplete, "refused")]
    {
        refuse(&[Piece::Tip(Tip::Uncommitted, commit), Piece::Pack, Piece::Bytes(pack)], mention);
    }
    refuse(&[Piece::Tip(Tip::Uncommitted, &blob)], "no commit");
    refuse(&[Piece::Tip(Tip::Uncommitted, "main\nupdate refs/heads/main HEAD~")], "malformed");
    refuse(&[Piece::LargeFile("../../../config")], "malformed");
    refuse(&[Piece::LargeFile(&"a".repeat(64)), Piece::Bytes(b"other")], "does not match");
    refuse(&[Piece::Repository("../evil/")], "not asked for");
}
