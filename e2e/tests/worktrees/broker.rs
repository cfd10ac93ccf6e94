//! Fetching and pushing in a guest, with the credentials on the host.

use rigs_e2e::{Outcome, assert_mentions};
use serde_json::json;

use crate::Desk;
use crate::forge::{Forge, PASSWORD};

/// The password as it goes over the wire.
const ENCODED: &str = "YW5uOmMwcnJlY3QtaDByc2UtYmF0dGVyeQ";
const TRACK: &str = "git lfs install --skip-repo; git lfs track '*.bin'; head -c 300000 /dev/urandom >old.bin; git add -A; git commit -qm large";

fn commit_and_push(desk: &Desk, rig: &str, subject: &str) -> Outcome {
    desk.sh(rig, &format!("echo {subject} >file; git commit -qam {subject}; git push"))
}

/// A person's rig fetches and pushes, an agent's only fetches, and neither is given the way in.
fn only_a_person_pushes(desk: &Desk, forge: &Forge, secrets: &[&str]) {
    desk.open_app("dev", "");
    let news = forge.gain_a_branch(desk);
    assert_eq!(desk.rig("dev", "git fetch -q; git rev-parse origin/news"), news);
    // Git sends a pack of this size in chunks, after a request that only asks whether it may.
    desk.rig("dev", "head -c 1500000 /dev/urandom >noise; git add noise");
    commit_and_push(desk, "dev", "mine").ok();
    assert_eq!(forge.main(desk), "mine");
    assert_eq!(desk.operations("dev"), ["git_fetch:ok", "git_push:ok", "git_update_refs:ok"]);

    let mut agent = desk.agent();
    assert_mentions(&agent.exec("git pull -q && git log -1 --format=%s").unwrap(), &["mine"]);
    assert_mentions(&agent.exec("git commit -q --allow-empty -m bot; git push").unwrap(), &["may only fetch"]);
    assert_mentions(&commit_and_push(desk, "talk-terminal", "late").stderr, &["may only fetch"]);
    assert_eq!(forge.main(desk), "mine");
    assert_eq!(desk.operations("talk-terminal"), ["git_fetch:ok", "git_push:denied", "git_push:denied"]);
    ["dev", "talk-terminal"].iter().for_each(|rig| desk.assert_holds_none_of(rig, secrets));
}

#[test]
fn over_https_a_person_pushes_and_an_agent_only_fetches() {
    let mut desk = Desk::new();
    let forge = Forge::start(&mut desk);
    only_a_person_pushes(&desk, &forge, &[PASSWORD, ENCODED]);
}

#[test]
fn over_ssh_a_person_pushes_and_an_agent_only_fetches() {
    let mut desk = Desk::new();
    let forge = Forge::start(&mut desk);
    let url = forge.start_sshd(&desk);
    desk.host(&format!("git remote set-url origin {url}"));
    only_a_person_pushes(&desk, &forge, &[&desk.host("sed -n 4p ../forge/user.key")]);

    desk.rigctl("wake dev").ok();
    let asked = desk.host("cat ../forge/ssh.log");
    desk.sh("dev", &format!("git ls-remote {}", url.replace("app.git", "other.git"))).fails_with(128);
    let (port, destination) = (url.split([':', '/']).nth(4).unwrap(), url.split([':', '/']).nth(3).unwrap());
    desk.sh("dev", &format!("/run/rigs/agent ssh -p {port} {destination} id")).fails_with(255);
    assert_eq!(desk.host("cat ../forge/ssh.log"), asked);
    desk.host(": >../forge/user.key.pub");
    assert_mentions(&desk.sh("dev", "git fetch").fails_with(128), &["on the host, ssh said", "Permission denied"]);
}

#[test]
fn it_serves_only_the_worktrees_remotes_to_the_rigs_own_secret_within_egress_and_the_rate() {
    let mut desk = Desk::new();
    let forge = Forge::start(&mut desk);
    // The password is only in the URL, and the repository has moved.
    desk.host(&format!(
        "rm ../passwords; git remote set-url origin https://ann:{PASSWORD}@localhost:{}/old/app.git",
        forge.port
    ));
    desk.open_app("dev", "");
    assert_mentions(
        &desk.status("dev")["egress"].to_string(),
        &[&format!("localhost on {}", forge.port), "baseline: worktree"],
    );
    desk.rig("dev", "git fetch");
    desk.rigctl("fork dev --name copy").ok();

    let (own, before) = ("$(cat /run/rigs/secret)", forge.log());
    let ask = |secret: &str, path: &str| {
        let url = format!("http://git.rigs.internal/localhost:{}/{path}?service=git-upload-pack", forge.port);
        desk.rig("copy", &format!("curl -s --path-as-is -o /dev/null -w '%{{http_code}}' -u rig:{secret} '{url}'"))
    };
    assert_eq!(ask(&desk.rig("dev", "cat /run/rigs/secret"), "old/app.git/info/refs"), "401");
    for path in
        ["team/other.git/info/refs", "old/app.git/../other.git/info/refs", "old/app.git/HEAD", "old/app.gitx/info/refs"]
    {
        assert_eq!(ask(own, path), "404", "{path}");
    }
    assert_eq!(forge.log(), before);

    desk.rigctl(r#"patch rig dev -p {"spec":{"egressBaseline":false}}"#).ok();
    let refusal = rigs_e2e::eventually("the baseline is gone", || {
        Some(desk.sh("dev", "git fetch")).filter(|it| it.code != Some(0))
    });
    assert_mentions(&refusal.stderr, &[&format!("rigctl allow dev localhost:{}", forge.port)]);
    desk.rigctl(&format!("allow dev localhost:{} --address 127.0.0.1", forge.port)).ok();
    desk.rig("dev", "git fetch");

    let url = format!(
        "http://git.rigs.internal/localhost:{}/old/app.git/info/refs?service=git-upload-pack#[1-40]",
        forge.port
    );
    let statuses = desk
        .rig("copy", &format!("curl -s -Z -o /dev/null -w '%{{http_code}}\n' -u rig:{own} '{url}' | sort | uniq -c"));
    assert_eq!(statuses.split_whitespace().collect::<Vec<_>>(), ["30", "200", "10", "403"]);
    assert_eq!(desk.operations("copy").len(), 31);
}

#[test]
fn once_others_have_acted_each_push_needs_the_openers_approval() {
    let mut desk = Desk::new();
    let forge = Forge::start(&mut desk);
    desk.open_app("dev", "--conversation talk");
    ["clean", "shared"].iter().for_each(|name| _ = desk.open_app(name, ""));
    desk.agent().call("terminal_use", json!({"action": "write_file", "path": "note", "content": "hi"})).unwrap();

    assert_mentions(&commit_and_push(&desk, "dev", "asked").stderr, &["admin must run `rigctl approve"]);
    let approval = desk.rigctl("approvals -o json").json()[0].take();
    let (id, commit) = (approval["id"].as_str().unwrap(), desk.rig("dev", "git rev-parse --short=12 HEAD"));
    assert_mentions(approval["request"].as_str().unwrap(), &["move refs/heads/main", &commit]);
    assert_mentions(&desk.member("bob", &["approve", id]).fails_with(1), &["only admin"]);
    desk.rigctl(&format!("approve {id}")).ok();
    assert_mentions(&desk.sh("dev", "git push origin HEAD:other").stderr, &["rigctl approve"]);
    assert_eq!(forge.main(&desk), "first");
    desk.rig("dev", "git push");
    assert_eq!(forge.main(&desk), "asked");

    desk.rigctl("fork dev --name copy").ok();
    desk.rig("clean", "git push origin HEAD:from-clean");
    desk.rigctl("cp dev:note clean:").ok();
    desk.member("bob", &["exec", "shared", "--", "true"]).ok();
    desk.rigctl("stop --keep").ok();
    desk.host(&format!("git remote add keyed {}", forge.start_sshd(&desk)));
    for (rig, remote) in [("dev", "keyed"), ("copy", "origin"), ("clean", "origin"), ("shared", "origin")] {
        desk.rigctl(&format!("sync {rig}")).ok();
        let url = desk.host(&format!("git remote get-url {remote}"));
        assert_mentions(&desk.sh(rig, &format!("git push {url} HEAD:refs/heads/again")).stderr, &["rigctl approve"]);
    }
    assert_eq!(desk.host("git -C ../forge/team/app.git branch --list again other"), "");
}

#[test]
fn large_files_travel_in_home_and_to_the_forge() {
    let mut desk = Desk::new();
    let forge = Forge::start(&mut desk);
    desk.host(&format!(
        "{TRACK}; git lfs push origin main; git push -q; git remote add keyed {}",
        forge.start_sshd(&desk)
    ));
    let id = desk.open_app("dev", "");
    assert_eq!(desk.rig("dev", "git status --porcelain; cksum old.bin"), desk.host("cksum old.bin"));
    let new = desk.rig(
        "dev",
        "head -c 300000 /dev/urandom >new.bin; git add new.bin; git commit -qm larger; git push -q >&2; cksum <new.bin",
    );
    assert_eq!(
        desk.host("cksum <../forge/$(git -C ../forge/team/app.git show main:new.bin | sed -n 's/oid sha256://p')"),
        new
    );
    desk.rigctl("fetch dev").ok();
    assert_eq!(
        desk.host(&format!("git show refs/rigs/{id}/main:new.bin | git -c lfs.url=none lfs smudge | cksum")),
        new
    );
    assert_eq!(desk.rig("dev", "rm -r .git/lfs new.bin; git lfs pull keyed >&2; cksum <new.bin"), new);
    assert_mentions(&desk.host("cat ../forge/ssh.log"), &["git-lfs-authenticate"]);
    assert_mentions(&desk.operations("dev").join(" "), &["lfs_upload:ok lfs_store:ok", "lfs_download:ok"]);

    let mut agent = desk.agent();
    assert_mentions(&agent.exec("git pull -q && cksum <new.bin").unwrap(), &[&new]);
    assert_mentions(
        &agent.exec("echo x >bot.bin; git add -A; git commit -qm x; git lfs push origin main").unwrap(),
        &["may only fetch"],
    );
    desk.assert_holds_none_of("dev", &[PASSWORD, ENCODED]);
}
