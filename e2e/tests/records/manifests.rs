//! The shipped manifests, as they are and as people's editors and tools would save them.

use std::fs;

use rigs_e2e::{Home, Run, repository};
use serde_json::{Value, json};

fn variants(clean: &str, records: &[Value]) -> Vec<(&'static str, Vec<u8>)> {
    let each_line = |change: fn(&str) -> String| clean.lines().map(|line| change(line) + "\n").collect::<String>();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": records});
    let texts = [
        ("CRLF", clean.replace('\n', "\r\n")),
        ("a byte-order mark", format!("\u{feff}{clean}")),
        ("no last newline", clean.trim_end().into()),
        ("trailing spaces", each_line(|line| format!("{line}  "))),
        ("comments", each_line(|line| format!("# é\n{line}"))),
        ("deeper indentation", each_line(|line| if line == "---" { line.into() } else { format!("  {line}") })),
        ("leading and trailing ---", format!("---\n{clean}---\n")),
        ("empty documents", format!("---\n# nothing\n---\n\n---\n{clean}...\n---\n---\n")),
        ("a List in JSON", format!("{list:#}")),
        ("JSON with tabs", format!("{list:#}").replace("\n  ", "\n\t")),
        ("a JSON array", json!(records).to_string()),
        ("JSON objects in a row", records.iter().map(|record| format!("{record:#}\n")).collect()),
    ];
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    texts
        .into_iter()
        .map(|(name, text)| (name, text.into_bytes()))
        .chain([("UTF-16, from PowerShell", utf16)])
        .collect()
}

#[test]
fn ordinary_variants_of_every_shipped_manifest_give_the_same_records() {
    let home = Home::new();
    let files = fs::read_dir(repository().join("manifests")).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = files.filter(|file| file.extension().is_some_and(|extension| extension == "yaml")).collect();
    assert!(files.len() >= 4);
    for file in files {
        // Against an empty store the diff shows every record in full, and opens no rig.
        let records_of = |content: &[u8]| {
            home.write("variant.yaml", content);
            let diff = home.rigctl("diff -f variant.yaml");
            diff.stdout + &diff.stderr
        };
        let clean = fs::read_to_string(&file).unwrap();
        let expected = records_of(clean.as_bytes());
        assert!(expected.starts_with("--- "), "{expected}");

        let as_json = home.kubectl("create --dry-run=client --validate=false -o json -f variant.yaml").run().ok();
        let records: Vec<Value> =
            serde_json::Deserializer::from_str(&as_json).into_iter().map(Result::unwrap).collect();
        for (name, content) in variants(&clean, &records) {
            assert_eq!(records_of(&content), expected, "{} with {name}", file.display());
        }
    }
}

#[test]
fn the_manifests_that_open_no_rig_apply_and_delete() {
    let home = Home::new();
    let run = |verb| {
        let files = ["workspace", "ubuntu", "node", "python"]
            .map(|name| format!("-f{}/manifests/{name}.yaml", repository().display()));
        home.command(&[verb]).args(files).run().ok()
    };
    let images = "rigimage/ubuntu created\nrigimage/node created\nrigimage/python created\n";
    assert_eq!(run("apply"), format!("workspace/review created\nrigpolicy/careful created\n{images}"));
    assert_eq!(home.get("policy careful -n review")["spec"]["limits"]["rigs"], 10);
    let images = "rigimage/python deleted\nrigimage/node deleted\nrigimage/ubuntu deleted\n";
    assert_eq!(run("delete"), format!("{images}rigpolicy/careful deleted\nworkspace/review deleted\n"));
}
