//! Copying in, syncing and fetching, through the command line and MCP.

use rigs_e2e::mcp::Mcp;
use rigs_e2e::{Run, assert_mentions};
use serde_json::json;

use crate::Desk;

#[test]
fn a_project_runs_where_it_lands_without_its_secrets() {
    let desk = Desk::new();
    desk.host(
        "echo hunter2-tracked >.env; git add .env; git commit -qm env; echo hunter2-loose >.npmrc; echo two >file",
    );
    let run =
        desk.command(&["run", "--worktree", ".", "--", "make", "test"]).current_dir(desk.folder().join("app")).run();
    assert_mentions(&run.stderr, &["left out 2 secrets"]);
    assert_eq!(run.ok(), "two\n");

    let opening = desk.rigctl("open terminal --name dev --worktree app");
    assert_mentions(
        &opening.stderr,
        &["copied 2 files and the history to /home/rig/app; left out 2 secrets (.env, .npmrc)", "already pushed"],
    );
    assert_eq!(
        desk.rig("dev", "pwd; git status --porcelain; git commit -qam work; git log -1 --format='%an %ae'"),
        "/home/rig/app\n M file\nAnn Lee ann@example.com"
    );
    assert_eq!(desk.rig("dev", "git rev-parse HEAD~"), desk.host("git rev-parse HEAD"));
    desk.rigctl("cp app/file dev:~/beside").ok();
    assert_eq!(desk.rig("dev", "cat ../beside"), "two");
    desk.assert_holds_none_of("dev", &["hunter2"]);
}

#[test]
fn a_manifests_worktree_is_there_for_its_set_up_and_after_a_restart() {
    let desk = Desk::new();
    desk.write("app/rig.yaml", "apiVersion: rigs.dev/v1alpha1\nkind: Rig\nmetadata: {name: dev}\nspec: {surface: terminal, worktree: {path: .}, setup: ['cp file built']}");
    desk.rigctl("apply -f app/rig.yaml --wait").ok();
    desk.rig("dev", "sync");
    rigs_e2e::kill(desk.hypervisor("dev"), rigs_e2e::Signal::KILL);
    assert_eq!(desk.rig("dev", "cat built"), "one");
    assert_eq!(desk.rig("dev", "cd; rm -r app; echo gone"), "gone");
    assert_eq!(desk.rig("dev", "pwd"), "/home/rig");
}

#[test]
fn a_sync_keeps_the_rigs_work_across_a_fork_and_a_new_daemon() {
    let desk = Desk::new();
    desk.open_app("dev", "");
    desk.rig("dev", "echo mine >file");
    desk.rigctl("fork dev --name copy").ok();
    desk.rigctl("stop --keep").ok();
    desk.host("echo theirs >file; echo new >new; git add new; git commit -qm new");
    for rig in ["dev", "copy"] {
        let said =
            format!("rig/{rig}: sent 1 file, followed 1 ref; changed on both sides, and kept as in the rig: file\n");
        assert_eq!(desk.rigctl(&format!("sync {rig}")).ok(), said);
        assert_eq!(
            desk.rig(rig, "cat file new; git log -1 --format=%s; git status --porcelain"),
            "mine\nnew\nnew\n M file"
        );
    }
}

#[test]
fn a_hostile_guests_fetch_changes_nothing_but_its_own_refs() {
    let desk = Desk::new();
    desk.host("git tag v1; echo staged >other; git add other; echo loose >file");
    let id = desk.open_app("dev", "");
    let everything =
        "find . -path ./.git/objects -prune -o -path ./.git/refs/rigs -prune -o -type f -exec sha256sum {} + | sort";
    let before = desk.host(everything);
    desk.rig(
        "dev",
        r#"git commit -qam evil; git tag -f v1; git tag v2; git update-ref refs/replace/$(git rev-parse HEAD~) HEAD
           git update-ref refs/rigs/0/main HEAD; git branch 'x;$(touch${IFS}pwned)'; git update-ref refs/heads/-f HEAD
           mkdir -p .git/hooks; for hook in post-update reference-transaction; do echo 'touch pwned' >.git/hooks/$hook; done
           git config core.fsmonitor 'touch pwned'; ln -s /etc/passwd link"#,
    );
    assert_mentions(&desk.rigctl("fetch dev").ok(), &[&format!(" refs/rigs/{id}/main\n"), "/uncommitted\n"]);
    assert_eq!(desk.host(everything), before);
    assert_eq!(
        desk.host(&format!(
            "git fsck --no-dangling; git for-each-ref --format='%(refname)' | grep -v ^refs/rigs/{id}/"
        )),
        "refs/heads/main\nrefs/tags/v1"
    );

    let refs = desk.host("git for-each-ref");
    desk.rig(
        "dev",
        "git update-ref HEAD $(git commit-tree -m x $(printf '040000 tree %s\t.git\n' $(git write-tree) | git mktree))",
    );
    assert_mentions(&desk.rigctl("fetch dev").fails_with(1), &["refused, and nothing has changed", "hasDotgit"]);
    desk.rig("dev", "printf '#!/bin/sh\nyes\n' >/tmp/liar; chmod +x /tmp/liar; sudo mv /tmp/liar /run/rigs/agent");
    ["fetch dev", "sync dev"].iter().for_each(|command| _ = desk.rigctl(command).fails_with(1));
    assert_eq!((desk.host(everything), desk.host("git for-each-ref")), (before, refs));
}

#[test]
fn an_agent_gets_the_repository_that_it_was_started_in_and_no_other() {
    let desk = Desk::new();
    let mut agent = desk.agent();
    assert_mentions(&agent.exec("cat file").unwrap(), &["copied 2 files", "one"]);
    desk.host("echo two >file");
    assert_mentions(&agent.call("terminal_use", json!({"action": "sync"})).unwrap(), &["sent 1 file"]);
    agent.call("terminal_use", json!({"action": "edit_file", "path": "file", "old": "two", "new": "three"})).unwrap();
    assert_mentions(&agent.call("terminal_use", json!({"action": "fetch"})).unwrap(), &["/uncommitted"]);
    assert_eq!(
        desk.host("git show $(git for-each-ref --format='%(refname)' 'refs/rigs/*/uncommitted'):file; cat file"),
        "three\ntwo"
    );

    let at_home = |arguments: &[&str]| {
        let mut command = desk.command(arguments);
        command.current_dir(desk.folder().join("app")).env("HOME", desk.folder().join("app"));
        command
    };
    drop(agent);
    desk.rigctl("stop").ok();
    assert_mentions(&Mcp::start(&mut at_home(&["mcp"])).exec("pwd").unwrap(), &["/home/rig\n"]);
    for folder in ["/", "."] {
        assert_mentions(&at_home(&["mcp", "--worktree", folder]).run().fails_with(1), &["home folder"]);
    }
    let token = desk.rigctl("token create bot --role agent").ok();
    let refusal = desk.command(&["mcp", "--worktree", "app/.git"]).env("RIG_TOKEN", token).run().fails_with(1);
    assert_mentions(&refusal, &["worktreeRoots"]);
}

#[test]
fn a_member_is_held_to_the_roots_and_nobody_gets_the_data_directory() {
    let desk = Desk::new();
    let open = |folder: &str| desk.member("bob", &["open", "terminal", "--name", "bobs", "--worktree", folder]);
    assert_mentions(&open("app").fails_with(1), &["worktreeRoots"]);
    desk.allow_root("app");
    desk.host("mkdir ../private; ln -s ../private way-out");
    let through_a_link = json!({"surface": "terminal", "worktree": {"path": desk.folder().join("app/way-out")}});
    desk.write("link.json", rigs_e2e::api::record("Rig", "link", through_a_link).to_string());
    assert_mentions(&desk.member("bob", &["apply", "-f", "link.json"]).fails_with(1), &["worktreeRoots"]);
    open("app").ok();
    assert_eq!(desk.rig("bobs", "git config user.name"), "bob");

    for (folder, mention) in
        [("home/machines", "data directory"), ("nowhere", "No such file"), ("app/file", "not a folder")]
    {
        assert_mentions(&desk.rigctl(&format!("open terminal --worktree {folder}")).fails_with(1), &[mention]);
    }
    desk.open("around", "--worktree .");
    assert_eq!(desk.rig("around", "test -e app/file; test ! -e home; git status --porcelain -- app/file"), "");

    desk.rigctl("snapshot around --name wide").ok();
    desk.member("bob", &["open", "terminal", "--name", "heir", "--from-snapshot", "wide"]).ok();
    assert_mentions(&desk.member("bob", &["sync", "heir"]).fails_with(1), &["only from a snapshot"]);
}
