//! One suite for the embedded server and for a real kube-apiserver. A case that passes on only one is our bug, or
//! belongs in `differences.rs` and in the docs.

mod deletion;
mod differences;
mod reads;
mod validation;
mod watches;
mod writes;

use rigs_e2e::{
    Home,
    api::{self, Api, name_of},
    eventually,
    kubernetes::Cluster,
};
use serde_json::{Value, json};

/// A workspace of its own for one case.
pub struct Space {
    api: Api,
    name: String,
    /// The collection that most cases use, since no controller of ours writes to it while they look.
    forwards: String,
}

impl Space {
    fn new(api: &Api) -> Self {
        let workspace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"generateName": "case-"}});
        let name = name_of(&api.post("/api/v1/namespaces", &workspace).expect(201)).to_owned();
        Self { api: api.clone(), forwards: api::collection(&name, "portforwards"), name }
    }

    fn path(&self, forward: &str) -> String {
        format!("{}/{forward}", self.forwards)
    }

    /// Creates a PortForward with this metadata.
    #[track_caller]
    fn create_with(&self, name: &str, mut metadata: Value) -> Value {
        let mut record = forward(name);
        metadata["name"] = name.into();
        record["metadata"] = metadata;
        self.api.post(&self.forwards, &record).expect(201)
    }

    #[track_caller]
    fn create(&self, name: &str) -> Value {
        self.create_with(name, json!({}))
    }

    #[track_caller]
    fn names(&self, query: &str) -> Vec<String> {
        names(&self.api.get(&format!("{}?{query}", self.forwards)).expect(200))
    }

    #[track_caller]
    fn wait_until_gone(&self, path: &str) {
        eventually(&format!("{path} was gone"), || (self.api.get(path).code == 404).then_some(()));
    }
}

fn forward(name: &str) -> Value {
    api::record("PortForward", name, json!({"rig": "dev", "port": 3000}))
}

fn names(list: &Value) -> Vec<String> {
    list["items"].as_array().unwrap().iter().map(|item| name_of(item).into()).collect()
}

macro_rules! suite {
    ($($module:ident { $($case:ident,)+ })+) => {
        const CASES: &[(&str, fn(&Space))] = &[$($((stringify!($case), $module::$case),)+)+];

        mod embedded {
            $($(#[test]
            fn $case() {
                let home = super::Home::new();
                super::$module::$case(&super::Space::new(&home.api()));
            })+)+
        }
    };
}

suite! {
    writes {
        create_fills_in_what_the_server_owns,
        a_name_is_taken_once_and_can_be_generated,
        a_body_must_agree_with_its_path,
        replace_needs_the_current_version,
        a_write_that_changes_nothing_keeps_the_version,
        generation_rises_only_with_the_spec,
        status_and_spec_are_written_apart,
        a_merge_patch_sets_and_removes,
        a_json_patch_is_all_or_nothing,
        a_dry_run_stores_nothing,
        concurrent_patches_all_land,
        events_are_shared_by_both_groups,
    }
    reads {
        what_is_missing_is_a_404_status,
        lists_are_sorted_and_keep_to_their_workspace,
        label_selectors_choose,
        field_selectors_choose,
        pages_show_one_moment,
        tables_have_the_declared_columns,
        metadata_can_be_had_alone,
        discovery_lists_every_kind,
        openapi_describes_the_fields,
        nothing_is_served_without_the_token,
    }
    watches {
        a_watch_starts_with_what_exists,
        a_watch_resumes_where_it_left_off,
        a_selector_turns_changes_into_arrivals_and_departures,
        initial_events_end_with_a_bookmark,
        a_watch_ends_at_its_timeout,
    }
    deletion {
        delete_answers_with_a_status,
        delete_honours_preconditions,
        a_finalizer_holds_a_record,
        the_finalizer_helper_of_kube_works,
        a_collection_is_deleted_by_selector,
        dependents_go_with_their_last_owner,
        a_new_record_of_the_same_name_is_not_the_owner,
        orphans_stay,
        a_foreground_deletion_waits_for_dependents,
        a_workspace_takes_its_records_with_it,
    }
    validation {
        valid_specs_are_stored_as_written,
        each_invalid_spec_is_refused_at_its_field,
        invalid_metadata_is_refused,
        unknown_fields_follow_the_field_validation,
        fixed_fields_cannot_change,
        the_shipped_manifests_are_valid,
    }
}

#[test]
fn every_case_holds_on_a_real_kube_apiserver() {
    // On etcd 3.4.16, the newest in conda-forge, the watch cache cannot serve `sendInitialEvents`.
    let cluster = Cluster::start_with(&["--watch-cache=false"]).with_garbage_collection();
    let failed: Vec<_> = std::thread::scope(|scope| {
        let start = |(name, case): &'static (&str, fn(&Space))| {
            let thread = std::thread::Builder::new().name(name.to_string());
            (name, thread.spawn_scoped(scope, || case(&Space::new(&cluster.api))).unwrap())
        };
        let running: Vec<_> = CASES.iter().map(start).collect();
        running.into_iter().filter_map(|(name, thread)| thread.join().err().map(|_| name)).collect()
    });
    assert!(failed.is_empty(), "these cases fail on kube-apiserver: {failed:#?}");
}
