//! Times what no other benchmark does: each terminal verb through each interface, and each small command. All of it runs
//! at a usual size and at ten times that.

use rigs_e2e::api::record;
use rigs_e2e::bench::{Figure, Samples, print_table, timed};
use rigs_e2e::mcp::Mcp;
use rigs_e2e::screen::Screen;
use rigs_e2e::{Home, Run};
use serde_json::{Value, json};

const RUNS: usize = 15;
const LINE: &str = "The quick brown fox jumps over the lazy dog, again\n";

fn median(work: impl FnMut(usize)) -> String {
    Figure::from(Samples::of(RUNS, work).median()).shown
}

/// The bare operation is the same work as a shell command, through `rigctl exec`.
fn verbs(home: &Home) {
    let (http, mut mcp) = (Screen::new(home, "dev"), Mcp::start(&mut home.command(&["mcp", "--conversation", "talk"])));
    let mut rows = vec![["Verb", "Bare", "CLI", "HTTP", "MCP"].map(String::from)];
    let mut time = |work: &str, (script, input): (&str, &str), action: Value| {
        let (verb, mut call) = (action["action"].as_str().unwrap(), action.clone());
        call["rig"] = json!("dev");
        rows.push([
            work.to_owned(),
            median(|_| drop(home.command(&["exec", "-i", "dev", "--", "sh", "-c", script]).run_with_input(input).ok())),
            median(|_| drop(home.command(&["act", "dev", "-"]).run_with_input(action.to_string()).ok())),
            median(|_| drop(http.act(verb, action.clone()))),
            median(|_| drop(mcp.call("terminal_use", call.clone()).unwrap())),
        ]);
    };
    for kilobytes in [100, 1000] {
        let content = LINE.repeat(kilobytes * 1000 / LINE.len()) + "The end";
        let of = |verb: &str| format!("`{verb}`, {kilobytes} kB");
        time(&of("write_file"), ("cat >a", &content), json!({"action": "write_file", "path": "a", "content": content}));
        time(
            &of("read_file"),
            ("tail -n 100 a", ""),
            json!({"action": "read_file", "path": "a", "offset": content.lines().count() - 99}),
        );
        let edit = json!({"action": "edit_file", "path": "a", "old": "end", "new": "end."});
        time(&of("edit_file"), ("sed -i s/end/end./ a", ""), edit);
        time(&of("exec"), ("cat a", ""), json!({"action": "exec", "command": "cat a"}));
        time(&of("copy_to_rig"), ("cp a b", ""), json!({"action": "copy_to_rig", "path": "a", "to": "other"}));
    }
    time("`list_ports`", ("cat /proc/net/tcp", ""), json!({"action": "list_ports"}));
    time("`exec` in the background", ("true &", ""), json!({"action": "exec", "command": "true", "background": true}));
    let id = http.act("exec", json!({"command": "cat a", "background": true}))["id"].take();
    time("`process_output`", ("tail -c 30000 a", ""), json!({"action": "process_output", "id": id}));
    print_table(&rows);
}

/// With this many records in the store, ten times as many rows in the rig's audit log, and files of a tenth as many MB.
fn commands(home: &Home, count: usize) -> Vec<(&'static str, String)> {
    let (api, dev) = (home.api(), Screen::new(home, "dev"));
    let rules = |number| json!({"rig": format!("r{number}"), "allow": [{"host": format!("h{number}.example")}]});
    let documents =
        (0..count).map(|number| format!("{}\n", record("EgressAllowlist", &format!("l{number}"), rules(number))));
    home.write("lists.yaml", documents.collect::<Vec<_>>().join("---\n"));
    (0..10 * count).for_each(|_| drop(dev.act("list_ports", json!({}))));

    let once = |arguments: &str| Figure::from(timed(|| drop(home.rigctl(arguments).ok()))).shown;
    // `#` stands for something new in each run.
    let cli = |lines: &str| {
        median(|run| {
            let number = (count + run + 2000).to_string();
            lines.split(';').for_each(|line| drop(home.rigctl(&line.replace('#', &number)).ok()));
        })
    };
    let mut rows = vec![("apply -f lists.yaml, the first time", once("apply -f lists.yaml"))];
    let lines = [
        "apply -f lists.yaml",
        "diff -f lists.yaml",
        "get egressallowlists -o yaml",
        "describe rig dev",
        "events",
        "audit dev",
        "logs dev",
        "allow dev h#.example",
        "forward dev #",
        "take dev; release dev",
        "extend dev 1s",
        "token create t# --role agent",
        "approvals",
        "explain rig.spec",
        "ui --print",
        "status",
        "doctor",
        "stop --keep; exec dev -- true",
    ];
    let agent = || Mcp::start(&mut home.command(&["mcp", "--conversation", "talk"]));
    rows.push(("mcp, to the answer of rig_list", median(|_| drop(agent().call("rig_list", json!({})).unwrap()))));

    let file = vec![b'x'; count * 100_000];
    let url = api.post(&dev.route("grants?scope=write"), &Value::Null).expect(200)["files"].take();
    let transfer = |method, query: &str, body: &[u8]| {
        let url = format!("{}&{query}", url.as_str().unwrap());
        let time = timed(|| {
            let mut answer = api.send(method, &url, "application/octet-stream", body).unwrap();
            assert_eq!(answer.status(), 200);
            std::io::copy(&mut answer.body_mut().as_reader(), &mut std::io::sink()).unwrap();
        });
        Figure::from(time).shown
    };
    rows.push(("The page's drop of a file", transfer("POST", &format!("file={}:f{count}", file.len()), &file)));
    rows.push(("The page's download of it", transfer("GET", &format!("path=drops/f{count}"), &[])));
    rows.extend(lines.map(|line| (line, cli(line))));
    rows.push(("delete -f lists.yaml", once("delete -f lists.yaml")));
    rows
}

fn with_two_terminals() -> Home {
    let home = Home::with_guests();
    home.configure_host(json!({"spares": 0}));
    ["dev", "other"].iter().for_each(|rig| home.open(rig, "--conversation talk --ttl 1h"));
    home
}

/// It fetches the kernel and Debian's packages, builds the image, and makes the template.
fn first_run() {
    let cache = tempfile::tempdir().unwrap();
    let home = Home::with_guests().with_env("RIG_CACHE", cache.path().display().to_string());
    let time = Figure::from(timed(|| drop(home.rigctl("run -- true").ok())));
    println!("With an empty cache, the first `rigctl run` takes {}.\n", time.shown);
}

fn main() {
    first_run();
    verbs(&with_two_terminals());
    let [usual, large] = [200, 2000].map(|count| commands(&with_two_terminals(), count));
    let rows = usual.into_iter().zip(large).map(|((work, usual), (_, large))| [work.to_owned(), usual, large]);
    println!();
    print_table(&[["Work", "Usual", "Ten times"].map(String::from)].into_iter().chain(rows).collect::<Vec<_>>());
}
