use crate::{FILES, STATE, World, assert_mentions};

#[test]
fn any_state_of_a_repository_arrives_as_it_is() {
    for script in [
        "echo more >>a; rm b; echo new >n; git add n; echo again >>n; echo loose >u; chmod +x dir/c; git tag -am one v1; git branch side",
        "printf x >'sp ace'; printf y >\"$(printf 'new\\nline')\"; printf z >\"$(printf 'caf\\351')\"; printf w >./-rf; : >empty; save names",
        "echo 2 >a; save second; git checkout -q --detach HEAD~",
        "rm -rf .git; git init -q; git add a",
        "rm -rf .git; git init -q --object-format=sha256; save again",
        "echo 2 >a; save second; cd ..; mv host full; git clone -q --depth 1 \"file://$PWD/full\" host",
        "cd ..; mv host main; git -C main worktree add -q -b linked ../host",
        "git update-index --index-version 4 --split-index; git gc -q",
        "git config core.autocrlf true; rm a; git checkout -q a",
        "mkdir other; echo o >other/o; save other; git sparse-checkout set --sparse-index dir",
    ] {
        let world = World::new(script);
        world.copy_in();
        [STATE, FILES, "git log --format=%H --all || true"].iter().for_each(|question| world.assert_same(question));
        world.rig("git fsck --no-dangling --connectivity-only; echo own >own; save own");
    }
}

#[test]
fn in_the_middle_of_a_merge_the_files_arrive() {
    let world = World::new(
        "git checkout -qb side; echo 1 >a; save 1; git checkout -q main; echo 2 >a; save 2; ! git merge side",
    );
    world.copy_in();
    world.assert_same(FILES);
    assert_eq!(world.rig("git status --porcelain"), " M a");
}

#[test]
fn a_submodule_and_a_nested_repository_come_with_their_own_histories() {
    let world = World::new(
        "git clone -q . ../lib; git submodule -q add ../lib used; git submodule -q add ../lib unused; save modules
         git submodule -q deinit unused; echo edit >used/a; echo TOPSECRET >used/.env; git clone -q ../lib nested",
    );
    assert_mentions(&world.copy_in(), &["used/.env"]);
    world.host("rm used/.env");
    [STATE, FILES, "git -C used log", "git -C nested log"].iter().for_each(|question| world.assert_same(question));
}

#[test]
fn secrets_stay_out_of_the_files_and_out_of_the_history() {
    let world = World::new(
        r#"mkdir .aws; echo TOPSECRET0 >.aws/credentials; echo "$KEY" >old_key; save leak; git rm -qr .aws old_key
           echo TOPSECRET1 >.env; echo PORT= >.env.example; save env; echo TOPSECRET2 >.env; save rotate; git gc -q
           echo TOPSECRET3 >.env; echo "$KEY"2 >deploy.pem; git add deploy.pem; echo TOPSECRET4 >dir/.npmrc
           printf 'build\n.env.local\n' >.gitignore; echo TOPSECRET5 >.env.local; mkdir build rigs-home; echo TOPSECRET6 | tee build/x >rigs-home/token
           git remote add origin https://ann:TOPSECRET7@forge.example/a.git; git config http.extraHeader TOPSECRET8
           mkdir -p .git/hooks; echo TOPSECRET9 >.git/hooks/pre-commit; git config user.name 'Ann "A" \ B'"#,
    );
    let report = world.copy_in();
    assert_mentions(
        &report,
        &[
            "left out 6 secrets (.aws/credentials, .env, .env.local, deploy.pem, dir/.npmrc and 1 more) and 1 ignored path",
            "already pushed",
        ],
    );
    world.assert_no_secret_arrived();
    ["git rev-parse HEAD", "cat .env.example", "git config --local user.name"]
        .iter()
        .for_each(|question| world.assert_same(question));
    assert_eq!(
        world.rig("git config remote.origin.url; git status --porcelain"),
        "https://forge.example/a.git\nA  deploy.pem\n?? .gitignore"
    );

    world
        .rig("git checkout -q HEAD~; git checkout -q main; git gc -q; git fsck --no-dangling; echo work >a; save work");
    world.fetch().unwrap();
    assert_eq!(world.host("git show refs/rigs/0123456789ab/main:.env"), "TOPSECRET2");
}

#[test]
fn an_example_that_equals_the_secret_is_still_whole() {
    let world = World::new("echo PORT=1 | tee .env >.env.example; save env");
    world.copy_in();
    assert_eq!(world.rig("test ! -e .env; git show HEAD:.env.example; git status --porcelain"), "PORT=1");
}

#[test]
fn a_file_that_a_filter_decrypts_stays_out() {
    let world = World::new(
        "git config filter.git-crypt.clean 'tr A-Z a-z'; git config filter.git-crypt.smudge 'tr a-z A-Z'
         echo 'vault.yml filter=git-crypt' >.gitattributes; echo TOPSECRET >vault.yml; save vault",
    );
    assert_mentions(&world.copy_in(), &["vault.yml"]);
    world.assert_no_secret_arrived();
    assert_eq!(world.rig("git status --porcelain"), "");
}

#[test]
fn a_link_arrives_and_its_target_does_not() {
    let world =
        World::new("mkdir ../keys; echo TOPSECRET >../keys/c; rm -r dir; ln -s ../keys dir; ln -s ../keys .ssh");
    world.copy_in();
    assert_eq!(world.rig("readlink dir .ssh; find . -name c"), "../keys\n../keys");
}

#[test]
fn a_folder_that_is_no_repository_gets_one_and_is_left_untouched() {
    let world = World::of_folder("echo a >a; echo TOPSECRET >.env; echo out >.gitignore; echo TOPSECRET >out");
    assert_mentions(&world.copy_in(), &["2 files", "no history", ".env"]);
    world.assert_no_secret_arrived();
    assert_eq!(world.rig("git status --porcelain; echo b >a; git diff --stat | wc -l"), "2");
    let arrival = world.fetch().unwrap().remove(0);
    assert_eq!(
        world.host(&format!("ls -A; git -C {:?} show refs/rigs/0123456789ab/uncommitted:a", arrival.repository)),
        ".env\n.gitignore\na\nout\nb"
    );
}

#[test]
fn a_folder_inside_a_repository_brings_nothing_from_outside_and_keeps_its_ignore_rules() {
    let world = World::new("echo TOPSECRET >a; echo '*.log' >.gitignore; save more; echo TOPSECRET >dir/x.log");
    world.copy_in_from("host/dir");
    world.assert_no_secret_arrived();
    assert_eq!(world.rig("git ls-files"), "c");
}
