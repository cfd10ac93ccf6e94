use std::io::Read;
use std::process::Stdio;

use rigs_e2e::bench::proportional_memory;
use rigs_e2e::{Run, Signal, assert_mentions, eventually, kill};
use serde_json::json;

use crate::*;

#[test]
fn the_exit_status_says_what_happened() {
    let home = with_dev();
    let outcome = home.sh("dev", "echo out; echo err > /dev/stderr; exit 3");
    assert_eq!((outcome.code, &*outcome.stdout, &*outcome.stderr), (Some(3), "out\n", "err\n"));
    home.sh("dev", "kill -9 $$").fails_with(137);
    for (arguments, code, mention) in [
        ("exec dev -- no-such-tool", 127, "no-such-tool"),
        ("exec dev -- /etc/passwd", 126, "/etc/passwd"),
        ("exec dev --timeout 1s -- sleep 600", 124, "timed out after 1s"),
        ("exec dev --cwd /nowhere -- true", 125, "/nowhere"),
        ("exec dev --user ghost -- true", 125, "ghost"),
        ("exec dev --env NOT_SET_HERE -- true", 125, "NOT_SET_HERE"),
        ("exec other -- true", 125, "not found"),
        ("exec dev --no-such-flag -- true", 125, "--no-such-flag"),
    ] {
        assert_mentions(&home.rigctl(arguments).fails_with(code), &[mention]);
    }
}

#[test]
fn the_user_folder_and_variables_apply() {
    let home = Home::with_guests().with_env("SECRET", "from here");
    home.open("dev", "--env A=spec --env B=spec");
    let flags = ["exec", "dev", "--user", "root", "--cwd", "/tmp", "--env", "B=$(flag)", "--env", "SECRET", "--"];
    let script = r#"printf '%s|' "$A" "$B" "$SECRET" "$PWD" "$(id -u)" "$1""#;
    let output = home.command(&flags).args(["sh", "-c", script, "sh", "a 'b' $c é"]).run().ok();
    assert_eq!(output, "spec|$(flag)|from here|/tmp|0|a 'b' $c é|");

    home.command(&["patch", "rig", "dev", "-p", r#"{"spec": {"env": {"A": "changed"}}}"#]).run().ok();
    assert_eq!(home.sh("dev", "echo $A $SECRET").ok(), "changed\n");
}

#[test]
fn bytes_pass_both_ways_unchanged() {
    let home = with_dev();
    let mut bytes = vec![0; 5 << 20];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    let file = home.write("random", &bytes);
    let with_file = |command: &mut std::process::Command| {
        command.stdin(std::fs::File::open(&file).unwrap()).output().unwrap().stdout
    };

    assert!(with_file(&mut home.command(&["exec", "-i", "dev", "--", "cat"])) == bytes);
    assert_eq!(
        with_file(&mut home.command(&["exec", "-i", "dev", "--", "sha256sum"])),
        with_file(&mut home.program("sha256sum"))
    );
    assert_eq!(with_file(&mut home.command(&["exec", "dev", "--", "cat"])), b"");
    assert_eq!(with_file(&mut home.command(&["exec", "-i", "dev", "--", "head", "-c", "3"])), bytes[..3]);
}

#[test]
fn a_slow_reader_loses_nothing_fills_no_buffer_and_holds_up_nobody() {
    const LINES: usize = 1_000_000;
    let home = with_dev();
    let memory_before = proportional_memory([home.daemon_pid()]);
    let program = format!(
        "import os\nfor block in range({LINES} // 1000):\n  os.write(2, b'busy' * 100)\n  \
         text = (b'%099d\\n' % block) * 1000\n  while text: text = text[os.write(1, text):]"
    );
    let mut command = home.command(&["exec", "dev", "--", "python3", "-c", &program]);
    let errors = std::fs::File::create(home.folder().join("errors")).unwrap();
    let mut flood = command.stdout(Stdio::piped()).stderr(errors.try_clone().unwrap()).spawn().unwrap();

    let blocked = "grep -q pipe_write /proc/$(pgrep python3)/wchan";
    eventually("the writer is held back", || (home.sh("dev", blocked).code == Some(0)).then_some(()));
    assert_eq!(home.sh("dev", "echo another").ok(), "another\n");
    assert!(proportional_memory([home.daemon_pid(), flood.id()]) < memory_before + (30 << 20));

    let (mut output, mut block) = (flood.stdout.take().unwrap(), vec![0; 100_000]);
    for number in 0..LINES / 1000 {
        output.read_exact(&mut block).unwrap();
        assert!(block == format!("{number:099}\n").repeat(1000).as_bytes(), "block {number}");
    }
    assert_eq!(output.read(&mut block).unwrap(), 0);
    assert!(flood.wait().unwrap().success());
    assert_eq!(errors.metadata().unwrap().len(), 400_000);
}

#[test]
fn a_timeout_an_interrupt_or_a_killed_client_ends_the_whole_tree() {
    let home = with_dev();
    let tree = "trap '' TERM HUP; sleep 601 & setsid sleep 602 & (sudo sleep 603 &); sleep 604";
    let all = ["sleep 601", "sleep 602", "sleep 603", "sleep 604"];
    for signal in [Some(Signal::INT), Some(Signal::KILL), None] {
        let timeout = if signal.is_some() { "1h" } else { "5s" };
        // Input that nobody reads must not hide the hang-up.
        let mut client = home.command(&["exec", "dev", "-i", "--timeout", timeout, "--", "sh", "-c", tree]);
        let mut client = client.stdin(std::fs::File::open("/dev/zero").unwrap()).stderr(Stdio::null()).spawn().unwrap();
        if let Some(signal) = signal {
            all.iter().for_each(|command| await_running(&home, "dev", command, true));
            kill(client.id(), signal);
        }
        assert_eq!(client.wait().unwrap().code(), signal.is_none().then_some(124));
        all.iter().for_each(|command| await_running(&home, "dev", command, false));
    }
}

#[test]
fn an_exec_returns_with_its_main_process_and_its_children_live_on() {
    let home = with_dev();
    assert_mentions(
        &home.sh("dev", "(while echo chatter; do touch alive; sleep 0.05; done) & echo done").ok(),
        &["done"],
    );
    home.rigctl("exec dev --timeout 1s -- sleep 600").fails_with(124);
    for _ in 0..2 {
        eventually("the child is alive", || (home.sh("dev", "rm alive").code == Some(0)).then_some(()));
    }
}

#[test]
fn a_detached_command_writes_to_a_file() {
    let home = with_dev();
    let outcome = home.command(&["exec", "-d", "dev", "--", "sh", "-c", "echo $$; sleep 600"]).run();
    let path = outcome.stderr.split(' ').find(|word| word.starts_with('/')).unwrap();
    eventually("it wrote its pid", || (home.sh("dev", &format!("cat {path}")).ok() == outcome.stdout).then_some(()));
    await_running(&home, "dev", "sleep 600", true);
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let home = with_dev();
    let outcome = home.program("bash").args(["-c", "$RIGCTL exec dev -- yes | head -1; echo ${PIPESTATUS[0]}"]).run();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("y\n141\n", ""));
    await_running(&home, "dev", "yes", false);
}

#[test]
fn more_commands_at_once_than_there_are_streams_all_finish() {
    let home = with_dev();
    let script = "for n in $(seq 150); do $RIGCTL exec dev -- sh -c \"sleep 1; echo $n\" & done; wait";
    assert_eq!(home.program("sh").args(["-c", script]).run().ok().lines().count(), 150);
}

#[test]
fn exec_works_over_http() {
    let (home, path) = (with_dev(), "/v1/workspaces/default/rigs/dev/actions");
    let answer =
        home.api().post(path, &json!({"action": "exec", "command": "rev; exit 2", "stdin": "abc\n"})).expect(200);
    assert_eq!((&answer["ok"], &answer["exitCode"], &answer["stdout"]), (&json!(true), &json!(2), &json!("cba\n")));

    let refusal = home.api().post(path, &json!({"action": "exec", "comand": "true"})).expect(400);
    assert_eq!(refusal["error"]["code"], "invalidAction");
    assert_mentions(refusal["error"]["message"].as_str().unwrap(), &["comand"]);
    let mut stranger = home.api();
    stranger.token = "wrong".into();
    stranger.post(path, &json!({"action": "exec", "command": "true"})).expect(401);
}
