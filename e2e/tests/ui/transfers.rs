//! Grants, the limits of a drop, and a viewer that stalls.

use rigs_e2e::api::{Api, JSON};
use rigs_e2e::bench::proportional_memory;
use rigs_e2e::{Home, assert_mentions, eventually};
use serde_json::{Value, json};

use crate::Bare;

const RIG: &str = "/v1/workspaces/default/rigs/dev";

/// The URLs of the files and of the clipboard.
fn granted(api: &Api, scope: &str) -> [String; 2] {
    let grant = api.call("POST", &format!("{RIG}/grants?scope={scope}"), JSON, &Value::Null).expect(200);
    ["files", "clipboard"].map(|route| grant[route].as_str().unwrap().to_owned())
}

fn drop_in(api: &Api, url: &str, files: &str, bytes: &str) -> (u16, Value) {
    let answer = api.try_call("POST", &format!("{url}{files}"), "application/octet-stream", bytes.as_bytes()).unwrap();
    (answer.code, answer.body)
}

#[test]
fn a_watch_grant_reads_and_cannot_write_and_a_drop_is_whole_or_nothing() {
    let home = Home::with_guests();
    home.open("dev", "");
    let (admin, mut ann) = (home.api(), home.api());
    ann.token = home.rigctl("token create ann --role member").ok().trim().to_owned();
    let ([watch, watch_clipboard], [write, _]) = (granted(&ann, "watch"), granted(&ann, "write"));

    let (code, refusal) = drop_in(&ann, &watch, "&file=1:a", "a");
    assert_eq!((code, refusal["reason"].as_str()), (403, Some("denied")));
    assert_eq!(ann.try_call("PUT", &watch_clipboard, "text/plain", b"a").unwrap().code, 403);
    assert_eq!(drop_in(&admin, &write, "&file=1:a", "a").0, 403, "it is Ann's");
    for (files, complaint) in
        [("&file=1:../a", "slash"), ("&file=256000001:a", "256 MB"), (&"&file=0:a".repeat(65), "64")]
    {
        assert_mentions(&drop_in(&ann, &write, files, "").1.to_string(), &[complaint]);
    }
    assert_mentions(&drop_in(&ann, &write, "&file=1:a&file=5:b", "abb").1.to_string(), &["b did not arrive whole"]);
    assert_eq!(home.sh("dev", "ls -A drops").ok(), "");
    let landed = drop_in(&ann, &write, "&file=6:a.html&file=0:a.html", "secret").1;
    assert_eq!(landed["paths"], json!(["/home/rig/drops/a.html", "/home/rig/drops/2-a.html"]));

    home.rigctl("take dev").ok();
    assert_eq!(drop_in(&ann, &granted(&ann, "write")[0], "&file=1:a", "a").0, 423);
    let [watch, _] = granted(&ann, "watch");
    let mut download = ann.send("GET", &format!("{watch}&path=drops/a.html"), "text/html", &[]).unwrap();
    assert_mentions(&format!("{:?}", download.headers()), &["attachment", "octet-stream", "nosniff", "sandbox"]);
    assert_eq!(download.body_mut().read_to_string().unwrap(), "secret");
    assert_mentions(&ann.get(&format!("{watch}&path=/dev/zero")).expect(422).to_string(), &["not a regular file"]);
    let audit = home.rigctl("audit dev -o json").ok();
    assert_mentions(&audit, &["drop_files", "\"denied\"", "\"controlHeld\"", "read_file", "a.html"]);
    assert!(!audit.contains("secret"));
}

#[test]
fn a_viewer_that_reads_nothing_holds_up_only_its_own_shell() {
    let home = Home::with_guests();
    home.open("dev", "");
    let ((bare, session), daemon) = (Bare::logged_in(&home), home.daemon_pid());
    let (before, mut shell) =
        (proportional_memory([daemon]), bare.upgrade(&format!("{RIG}/shell?columns=80&rows=24"), &session, &[]));
    shell.say(true, "sh -c 'echo $$ >pid; exec cat /dev/zero'\n");
    let mut last = None;
    let written: u64 = eventually("the flood has stopped", || {
        // It claims to have shown everything, and has read nothing.
        (0..64).for_each(|_| shell.say(false, "ack"));
        let now = home.sh("dev", "sleep 0.2; sed -n 's/wchar: //p' /proc/$(cat pid)/io").stdout.trim().parse().ok();
        std::mem::replace(&mut last, now).filter(|before| Some(*before) == now && *before > 0)
    });
    assert!(written < 32 << 20 && proportional_memory([daemon]) < before + (48 << 20), "{written}");
    drop(shell);
    eventually("its shell has ended", || home.sh("dev", "test -e /proc/$(cat pid)").code.filter(|code| *code == 1));
}
