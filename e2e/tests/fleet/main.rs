//! Three daemons with real guests, on a real API server, under the shipped RBAC.
//!
//! A cluster takes seconds to start, so the scenarios share one, and run in turn as one test.

mod access;
mod failures;
mod fleet;
mod placement;
mod reaching;

use std::time::Instant;

use fleet::Fleet;

macro_rules! in_turn {
    ($fleet:ident: $($scenario:path),+ $(,)?) => {$(
        let began = Instant::now();
        $scenario(&mut $fleet);
        $fleet.assert_no_rig_ran_twice();
        println!("{:4.1} s {}", began.elapsed().as_secs_f64(), stringify!($scenario));
    )+};
}

#[test]
fn three_hosts_share_a_cluster() {
    let mut fleet = Fleet::start();
    in_turn!(fleet:
        placement::rigs_spread_and_one_that_fits_nowhere_says_why,
        placement::shipped_manifests_apply_unchanged,
        placement::each_host_builds_its_own_copy_of_an_image,
        reaching::commands_work_through_a_host_that_does_not_own_the_rig,
        reaching::the_pages_shell_and_drops_work_through_it_too,
        reaching::a_run_on_another_host_closes_when_its_command_is_killed,
        access::an_agent_is_held_to_its_role_by_the_owning_host_at_no_cost_to_the_cluster,
        access::a_daemon_passes_on_only_our_kinds_and_hears_only_hosts,
        access::kubectl_cannot_forge_an_opener,
        failures::a_killed_leader_is_replaced_and_takes_up_its_rigs_again,
        failures::a_host_that_is_cut_off_keeps_its_rigs_and_their_rules,
        failures::a_deleted_host_fails_its_rigs_and_rescues_their_work_when_it_returns,
        failures::rigs_outlast_a_restart_of_the_api_server,
        failures::nothing_is_left_once_the_rigs_are_deleted,
    );
}
