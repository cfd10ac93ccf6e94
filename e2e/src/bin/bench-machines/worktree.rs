//! Copying a repository in beside a plain tar, and a sync beside the host's own `git status`.

use std::time::Duration;

use rigs_e2e::bench::{Figure, Report, Samples, timed};
use rigs_e2e::{Home, Run};

use crate::{rigctl, warm_home};

const WITHIN_HALF_AGAIN: Option<f64> = Some(0.67);
const SYNC_ALLOWANCE: Duration = Duration::from_millis(200);

pub fn run() {
    let (home, mut report) = (warm_home(), Report::beside("Peer"));
    for (files, runs) in [(1_000, 9), (50_000, 3)] {
        let folder = format!("repository-{files}");
        make_repository(&home, &folder, files);
        measure(&home, &folder, &format!("{files} files"), runs, &mut report);
    }
    report.print();
    println!();
}

#[track_caller]
fn sh(home: &Home, script: &str) {
    home.program("sh").args(["-ec", script]).run().ok();
}

/// Source-like files of 0.2 to 8 KB, 25 to a folder, in three commits, and packed as after a clone.
fn make_repository(home: &Home, folder: &str, files: usize) {
    let mut random = fastrand::Rng::with_seed(1);
    let commit = "git add -A; git -c user.name=a -c user.email=a@example.com -c gc.auto=0 commit -qm change";
    for every in [1, 10, 50] {
        for number in (0..files).step_by(every) {
            let lines = (0..random.usize(5..200))
                .map(|_| format!("    let value_{} = compute({}, input);\n", random.u16(..), random.u8(..)));
            let path = format!("{folder}/part{}/module{}/file{number}.rs", number / 1000, number / 25);
            home.write(&path, lines.collect::<String>());
        }
        sh(home, &format!("cd {folder}; git init -q; {commit}"));
    }
    sh(home, &format!("cd {folder}; git gc -q; git status"));
}

fn measure(home: &Home, folder: &str, size: &str, runs: usize, report: &mut Report) {
    let [mut copy, mut tar, mut sync, mut status, mut fetch, mut close] = std::array::from_fn(|_| Samples::default());
    for run in 0..runs {
        home.await_spare();
        tar.0.push(timed(|| {
            sh(
                home,
                &format!("\"$RIGCTL\" open terminal --name tar; tar c {folder} | \"$RIGCTL\" exec -i tar -- tar x"),
            )
        }));
        rigctl(home, "close tar");
        home.await_spare();
        copy.0.push(timed(|| sh(home, &format!("\"$RIGCTL\" open terminal --name dev --worktree {folder}"))));
        home.sh("dev", "sync").ok();
        home.await_spare();
        for edit in 0..5 {
            home.write(&format!("{folder}/part0/module0/file1.rs"), format!("// {run} {edit}\n"));
            status.0.push(timed(|| _ = home.program("git").args(["-C", folder, "status"]).run().ok()));
            sync.0.push(timed(|| _ = rigctl(home, "sync dev")));
        }
        assert_eq!(home.sh("dev", "cat part0/module0/file1.rs").ok(), format!("// {run} 4\n"));
        fetch.0.push(timed(|| _ = rigctl(home, "fetch dev")));
        close.0.push(timed(|| _ = rigctl(home, "close dev")));
    }
    report.compare(&format!("Open with {size}, beside an open and a tar"), &copy, &tar, WITHIN_HALF_AGAIN);
    let bound = 2 * status.median() + SYNC_ALLOWANCE;
    let shown = format!("{} (`git status` takes {})", Figure::from(bound).shown, Figure::from(status.median()).shown);
    report.compare(
        "Sync one edit, beside twice `git status` and 200 ms",
        &sync,
        Figure { shown, ..bound.into() },
        Some(1.0),
    );
    report.note("Fetch", &fetch);
    report.note("Close, with the rescue", &close);
}
