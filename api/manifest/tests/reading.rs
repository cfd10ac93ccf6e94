//! Manifests as people write them: the odd but valid, the broken and the hostile.

use proptest::{prelude::*, test_runner::RngSeed};
use rigs_manifest::{Document, LAST_APPLIED, Manifests, Source, merge_patch};
use serde_json::{Value, json};

const HEAD: &str = "apiVersion: rigs.dev/v1alpha1\nkind: Rig\nmetadata: {name: dev}\n";

/// The documents, or the faults as `line: message`.
fn read(content: impl AsRef<[u8]>) -> Result<Vec<Document>, Vec<String>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    match Manifests::read(&[Source::new(file.path(), false).unwrap()], None) {
        Ok(manifests) => Ok(manifests.documents),
        Err(faults) => {
            Err(faults.0.iter().map(|fault| format!("{}: {}", fault.line.unwrap_or(0), fault.message)).collect())
        }
    }
}

fn rig(spec: &str) -> Document {
    read(format!("{HEAD}spec:\n  surface: terminal\n  {spec}\n")).unwrap().remove(0)
}

#[track_caller]
fn assert_one_fault(content: impl AsRef<[u8]>, start: &str) {
    let faults = read(content).unwrap_err();
    assert!(faults.len() == 1 && faults[0].starts_with(start), "{faults:#?}");
}

#[test]
fn variables_are_text_as_typed() {
    let env = rig("env: {PORT: 8080, DEBUG: True, VERSION: 1.10, MODE: 0755, LAND: no, NONE: null, EMPTY: , N: 1e3}");
    let expected = json!({
        "PORT": "8080", "DEBUG": "True", "VERSION": "1.10", "MODE": "0755", "LAND": "no", "NONE": "null", "EMPTY": "", "N": "1e3",
    });
    assert_eq!(env.record["spec"]["env"], expected);
}

#[test]
fn a_field_decides_what_a_word_means() {
    let spec = rig("egressBaseline: no\n  setup: [true]\n  conversation: 17\n  ttl:").record["spec"].take();
    assert_eq!(spec, json!({"surface": "terminal", "egressBaseline": false, "setup": ["true"], "conversation": "17"}));
}

#[test]
fn json_may_spell_a_character_as_a_surrogate_pair() {
    let json = with_env(&json!({"A": "SMILE"})).to_string().replace("SMILE", r"\ud83d\ude42\/");
    assert_eq!(read(json).unwrap()[0].record["spec"]["env"]["A"], "🙂/");
}

#[test]
fn anchors_and_merge_keys_work() {
    let spec = rig("env: &common {A: 1, B: 2}\n  hostSelector: {B: 3, <<: *common}").record["spec"].take();
    assert_eq!(spec["hostSelector"], json!({"A": "1", "B": "3"}));
}

#[test]
fn a_worktree_is_relative_to_its_manifest() {
    let document = rig("worktree: {path: ./a/../src/}");
    assert_eq!(document.record["spec"]["worktree"]["path"], json!(document.file().unwrap().with_file_name("src")));
}

#[test]
fn each_mistake_is_named_with_its_line_and_the_way_out() {
    let spec = |lines: &str| format!("{HEAD}spec:\n  surface: terminal\n  {lines}\n");
    let valid = spec("");
    let cases = [
        (spec("idle_timeout: 5m"), "6: spec.idle_timeout: unknown field; did you mean `idleTimeout`?"),
        (spec("state: Parked"), "6: spec.state: \"Parked\" is not supported; did you mean `parked`?"),
        (spec("resources:\n    cpus: two"), "7: spec.resources.cpus: must be a whole number, not the text \"two\""),
        (spec("resources: {cpus: 010}"), "6: spec.resources.cpus: must be a whole number"),
        (spec("setup: npm ci"), "6: spec.setup: must be a list"),
        (spec("services:\n  - name: a\n    command: a\n  - name: b"), "9: spec.services[1].command: is required"),
        (spec("surface: ios"), "6: \"surface\" is given twice"),
        (spec("image: *.example"), "6: not valid YAML"),
        (valid.replace("Rig", "rig"), "2: kind: \"rig\" is not supported; did you mean `Rig`?"),
        (valid.replace("v1alpha1", "v1"), "1: apiVersion: must be `rigs.dev/v1alpha1`"),
        (valid.replace("metadata: {name: dev}\n", ""), "1: metadata.name: is required"),
        (valid.replace("dev}", "My_Rig}"), "3: metadata.name: \"My_Rig\" is not a name of lower-case"),
        (format!("{valid}---\n{valid}"), "10: metadata.name: this Rig is also declared at"),
        ("just some words".into(), "1: this is not a record"),
    ];
    for (content, expected) in cases {
        assert_one_fault(content, expected);
    }
}

#[test]
fn bytes_that_are_not_text_are_refused_rather_than_guessed_at() {
    assert_one_fault(b"# a\n# caf\xe9\n", "2: is not UTF-8");
    assert_one_fault(format!("{HEAD}spec: {{surface: ios}}\n\0---\nlost"), "5: is not UTF-8");
}

#[test]
fn input_past_a_limit_is_refused_by_name() {
    let doubling: String = (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1)).collect();
    assert_one_fault(format!("a0: &a0 [x]\n{doubling}"), "19: aliases expand to more than the limit of 16 MiB");
    assert_one_fault("- ".repeat(100_000), "1: nests deeper than the limit of 32");
    assert_one_fault("[".repeat(100_000), "1: nests deeper than the limit of 32");
    let chain: String = (1..40).map(|level| format!("a{level}: &a{level} [*a{}]\n", level - 1)).collect();
    assert_one_fault(format!("a0: &a0 [x]\n{chain}"), "32: nests deeper than the limit of 32");
    assert_one_fault("- a\n".repeat(600_000), "500001: the file holds more than the limit of 500000 values");
    assert_one_fault("a: &a [*a]", "1: an alias cannot be inside its own anchor");
    assert_one_fault(format!("{HEAD}spec: {{env: {{A: {}}}}}", "x".repeat(250_000)), "1: the record takes 244 KiB");
}

fn applied(document: &Document, live: &Value) -> Value {
    let mut record = document.merged_into(live);
    document.sign(&mut record, "default");
    record
}

#[test]
fn a_merge_removes_only_what_the_manifest_had_declared() {
    let mut live = applied(&rig("ttl: 1h\n  env: {MINE: 1}"), &Value::Null);
    live["spec"]["env"]["THEIRS"] = "2".into();
    live["spec"]["state"] = "parked".into();
    live["metadata"]["finalizers"] = json!(["rigs.dev/machine"]);

    let merged = applied(&rig(""), &live);

    assert_eq!(merged["spec"], json!({"surface": "terminal", "env": {"THEIRS": "2"}, "state": "parked"}));
    assert_eq!(merged["metadata"]["finalizers"], live["metadata"]["finalizers"]);
}

#[test]
fn an_export_that_kubectl_applied_cannot_take_our_finalizer_away() {
    let mut live = applied(&rig(""), &Value::Null);
    live["metadata"]["finalizers"] = json!(["rigs.dev/machine"]);
    live["metadata"]["uid"] = "1".into();
    live["metadata"]["annotations"][LAST_APPLIED] = live.to_string().into();

    let merged = rig("").merged_into(&live);

    assert_eq!(
        json!([merged["metadata"]["finalizers"], merged["metadata"]["uid"]]),
        json!([["rigs.dev/machine"], "1"])
    );
}

fn variables() -> impl Strategy<Value = Value> {
    let text =
        prop_oneof!["(?s).{0,20}", "[-:#&*!|>'\"%@`\\[\\]{}, \n\t0-9a.~]{0,8}", "(yes|No|null|~|0x1f|1_0|1e3|<<)"];
    proptest::collection::btree_map("[A-D]", text, 0..4).prop_map(|env| json!(env))
}

fn with_env(env: &Value) -> Value {
    json!({"apiVersion": "rigs.dev/v1alpha1", "kind": "Rig", "metadata": {"name": "dev"}, "spec": {"surface": "ios", "env": env}})
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn what_get_prints_reads_back_as_it_was(env in variables()) {
        let record = with_env(&env);
        for printed in [serde_saphyr::to_string(&record).unwrap(), format!("{record:#}")] {
            prop_assert_eq!(&read(&printed).unwrap()[0].record["spec"]["env"], &env, "{}", printed);
        }
    }

    #[test]
    fn applying_gives_what_is_declared_and_applying_again_changes_nothing(first in variables(), second in variables()) {
        let [first, document] = [&first, &second].map(|env| read(with_env(env).to_string()).unwrap().remove(0));
        let mut live = applied(&first, &Value::Null);
        let patch = merge_patch(&live, &applied(&document, &live));
        json_patch::merge(&mut live, &patch);
        prop_assert_eq!(&live["spec"]["env"], &second);
        prop_assert_eq!(applied(&document, &live), live);
    }

    #[test]
    fn a_damaged_manifest_gives_faults_with_lines_and_never_a_panic(
        cuts in proptest::collection::vec((any::<prop::sample::Index>(), 0..30usize, "[-:#&*!|>'\"\\[\\]{}, \n\ta1?]{0,3}"), 1..4),
    ) {
        let mut text = include_str!("../../../manifests/shop.yaml").to_owned();
        for (at, length, inserted) in cuts {
            let start = at.index(text.len());
            text.replace_range(start..text.len().min(start + length), &inserted);
        }
        for fault in read(&text).err().unwrap_or_default() {
            let line: usize = fault.split(':').next().unwrap().parse().unwrap();
            prop_assert!((1..=text.lines().count() + 1).contains(&line), "{}", fault);
        }
    }
}
