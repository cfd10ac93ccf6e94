use rigs_e2e::mcp::Mcp;
use rigs_e2e::{Signal, kill};

use crate::*;

#[test]
fn every_action_and_refusal_has_a_row_with_no_gap_and_the_log_outlives_the_rig() {
    let home = Home::with_guests();
    let bot = Caller::bot(&home);
    let follower = home.command(&["audit", "dev", "-f"]).start();
    assert_eq!(bot.exec("dev", "echo '\u{1b}[2J'")["seq"], 1);
    follower.wait_for_output("echo '\\u{1b}[2J'");
    bot.act("dev", json!({"action": "exec"}));
    home.rigctl("take dev").ok();
    assert_eq!(bot.exec("dev", "true")["seq"], 4);
    kill(home.daemon_pid(), Signal::KILL);
    home.rigctl("exec dev -- ls -l").ok();
    home.rigctl("cp dev:/etc/hostname .").ok();
    home.rigctl("release dev").ok();
    let id = home.status("dev")["id"].take();
    bot.rigctl("delete rig dev").ok();

    let expected = [
        "bot exec ok",
        "bot invalid invalidAction",
        "admin take ok",
        "bot exec controlHeld",
        "admin exec ok",
        "admin copy_out ok",
        "admin release ok",
        "bot close ok",
    ];
    for name in ["dev", id.as_str().unwrap()] {
        let rows = audit_rows(&home, name);
        let summary =
            |row: &Value| ["principal", "action", "outcome"].map(|field| row[field].as_str().unwrap()).join(" ");
        assert_eq!(rows.iter().map(summary).collect::<Vec<_>>(), expected);
        assert!(rows.iter().zip(1..).all(|(row, seq)| row["seq"] == seq && row["time"].is_string()));
        assert_eq!(rows[4]["detail"], json!({"command": "ls -l"}));
    }
    home.open("dev", "");
    assert_eq!(audit_rows(&home, "dev"), Vec::<Value>::new());
}

#[test]
fn secrets_appear_in_no_file_of_the_data_directory_but_the_guests_own() {
    const SECRET: &str = "correct-horse-battery";
    let home = Home::with_guests().with_env("PASSWORD", SECRET);
    let mut agent = Mcp::start(&mut home.command(&["mcp", "--conversation", "talk"]));
    let actions = [
        json!({"action": "exec", "command": "cat; echo $KEY", "stdin": SECRET, "env": {"KEY": SECRET}}),
        json!({"action": "write_file", "path": "key", "content": SECRET}),
        json!({"action": "edit_file", "path": "key", "old": SECRET, "new": format!("{SECRET}!")}),
        json!({"action": "read_file", "path": "key"}),
    ];
    actions.iter().for_each(|action| _ = agent.call("terminal_use", action.clone()).unwrap());
    agent.call("terminal_use", json!({"action": "exec", "command": "cat", "stdin": [SECRET], SECRET: 1})).unwrap_err();
    home.command(&["exec", "-i", "talk-terminal", "--env", "PASSWORD", "--", "cat"]).run_with_input(SECRET).ok();
    home.sh("talk-terminal", "sync").ok();
    set_policy(&home, json!({"guardrails": [{"class": "processSpawn", "decision": "ask"}], "approvalTimeout": "1s"}));
    agent.call("terminal_use", actions[0].clone()).unwrap_err();

    let holders = home
        .program("grep")
        .args(["-rl", "--exclude=base.squashfs", "--exclude=memory", "--exclude=disk.0", SECRET])
        .arg(&home.data)
        .run()
        .stdout;
    assert_eq!(holders.trim(), home.machine_folder("talk-terminal").join("disk.1").to_str().unwrap());
    assert_eq!(
        audit_rows(&home, "talk-terminal")[0]["detail"],
        json!({"command": "cat; echo $KEY", "env": ["KEY"], "stdin": {"bytes": 21}})
    );
}
