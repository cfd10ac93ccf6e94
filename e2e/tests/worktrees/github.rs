//! Members, who get nothing of the owner's, and a GitHub App. Its API is a stand-in.

use rigs_e2e::{assert_mentions, eventually};
use serde_json::json;

use crate::Desk;
use crate::forge::{Forge, PASSWORD};

#[test]
fn a_member_has_the_apps_token_and_pushes_only_as_far_as_their_own_account_may() {
    let mut desk = Desk::new();
    let forge = Forge::start(&mut desk);
    desk.allow_root("app");
    let sh = |member: &str, script: &str| desk.member(member, &["exec", member, "--", "sh", "-ec", script]);
    for member in ["ann", "bob", "eve"] {
        desk.member(member, &["open", "terminal", "--name", member, "--worktree", "app"]).ok();
    }
    let (push, seen) = ("git commit -q --allow-empty -m \"by $(git config user.name)\"; git push", forge.log().len());
    assert_mentions(&sh("ann", "git fetch").fails_with(128), &["refused the host's credentials"]);
    assert_mentions(&sh("ann", push).fails_with(128), &["ann has no access of their own"]);

    desk.host("openssl genrsa -traditional -out ../forge/app.pem 2048");
    desk.configure_host(json!({"githubApps": [{
        "clientId": "Iv1.test",
        "privateKeyFile": desk.folder().join("forge/app.pem"),
        "host": "localhost",
        "apiUrl": format!("{}/api/v3", forge.url),
        "people": [{"name": "ann", "login": "ann-gh"}, {"name": "bob", "login": "bob-gh"}, {"name": "eve", "workspace": "other", "login": "ann-gh"}],
    }]}));
    sh("eve", "git fetch; git fetch").ok();
    assert_eq!(forge.log().matches("access_tokens").count(), 1);
    assert_mentions(&sh("eve", push).fails_with(128), &["eve has no access of their own"]);
    assert_mentions(&sh("bob", push).fails_with(128), &["bob-gh may not write to team/app"]);
    sh("ann", push).ok();
    assert_eq!(forge.main(&desk), "by ann");
    assert_mentions(&forge.log(), &["git-upload-pack read\n", "git-receive-pack write\n"]);
    assert!(!forge.log()[seen..].contains(" own\n"), "{}", forge.log());

    desk.assert_holds_none_of("ann", &[PASSWORD]);
    desk.rigctl("close eve").ok();
    eventually("its token is revoked", || forge.log().contains("DELETE /api/v3/installation/token read").then_some(()));
}
