//! Measures a custom image's opens beside the default image's, and the memory that converting an image takes.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::time::Duration;

use rigs_e2e::Home;
use rigs_e2e::bench::{Figure, Report, Samples, timed};
use rigs_e2e::machines::with_descendants;
use rigs_e2e::registry::{Image, Layer, Registry};
use serde_json::json;

const OPENS: usize = 20;
/// About 150 MB in all, like a slim image of a language.
const USUAL_FILES: usize = 5000;

fn main() {
    let registry = Registry::start();
    let mut report = Report::beside("Default image");
    opens(&registry, &mut report);
    for times in [1, 10] {
        conversion(&registry, times * USUAL_FILES, &mut report);
    }
    report.print();
    println!();
}

/// The custom image has the default one's files, so that only the way to them differs.
fn opens(registry: &Registry, report: &mut Report) {
    let (home, image) = (Home::with_guests(), Image::of([]));
    let export = "$RIGCTL run --user root -- tar -c --one-file-system --exclude etc/ssl -C / . >root.tar";
    assert!(home.program("sh").args(["-c", export]).status().unwrap().success());
    image.add(&home.folder().join("root.tar"));
    registry.push(&image.with("--config.user rig"), "copy:1");
    home.build_image("copy", json!({"from": registry.name("copy:1")})).ok();
    home.rigctl("run --image copy -- true").ok();

    for (spares, source) in [(1, "a spare"), (0, "the template")] {
        home.configure_host(json!({"spares": spares}));
        let mut samples = [Samples::default(), Samples::default()];
        for number in 0..2 * OPENS {
            await_quiet(&home);
            let (name, flags) = (format!("rig-{spares}-{number}"), ["--image copy", ""][number % 2]);
            let open_and_exec = || (home.open(&name, flags), home.rigctl(&format!("exec {name} -- true")).ok()).0;
            samples[number % 2].0.push(timed(open_and_exec));
            home.rigctl(&format!("close {name}")).ok();
        }
        // As fast, within what two runs of the same differ by.
        report.compare(&format!("Open and exec a custom image, from {source}"), &samples[0], &samples[1], Some(0.9));
    }
}

/// Until the spares are refilled and at rest.
fn await_quiet(home: &Home) {
    let used = || home.machine_processes().into_iter().map(rigs_e2e::machines::cpu_time).sum::<Duration>();
    rigs_e2e::eventually("the machines are at rest", || {
        let before = used();
        std::thread::sleep(Duration::from_millis(200));
        (used().abs_diff(before) < Duration::from_millis(10)).then_some(())
    });
}

/// Files of 1 to 60 kB that compress to about half.
fn sample_image(files: usize) -> Image {
    let (image, tar) = (Image::of([Layer::busybox()]), tempfile::NamedTempFile::new().unwrap());
    let (mut layer, mut random) =
        (tar::Builder::new(BufWriter::new(File::create(&tar).unwrap())), fastrand::Rng::with_seed(1));
    for number in 0..files {
        let mut content = vec![0; random.usize(1000..60_000)];
        let half = content.len() / 2;
        random.fill(&mut content[..half]);
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(content.len() as u64);
        layer
            .append_data(&mut header, format!("usr/lib/package-{}/module-{number}.js", number / 50), &*content)
            .unwrap();
    }
    layer.into_inner().unwrap().flush().unwrap();
    image.add(tar.path());
    image
}

fn peak_memory(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib = status.lines().find_map(|line| line.strip_circumfix("VmHWM:", "kB"))?;
    Some(kib.trim().parse::<u64>().ok()? << 10)
}

fn conversion(registry: &Registry, files: usize, report: &mut Report) {
    let (home, name) = (Home::with_own_cache(), format!("sample:{files}"));
    registry.push(&sample_image(files), &name);
    let (daemon, mut packer) = (home.daemon_pid(), 0);
    let idle = peak_memory(daemon).unwrap();
    let time = std::thread::scope(|scope| {
        let build =
            scope.spawn(|| timed(|| drop(home.build_image("sample", json!({"from": registry.name(&name)})).ok())));
        while !build.is_finished() {
            let is_packer = |pid: &u32| fs::read(format!("/proc/{pid}/comm")).is_ok_and(|it| it == b"sqfstar\n");
            packer =
                with_descendants(daemon).into_iter().filter(is_packer).filter_map(peak_memory).fold(packer, u64::max);
            std::thread::sleep(Duration::from_millis(5));
        }
        build.join().unwrap()
    });
    let size = Figure::bytes(home.get("image sample")["status"]["sizeBytes"].as_u64().unwrap()).shown;
    report.note(&format!("Pull and convert {size} in {files} files"), time);
    report.note("  Peak memory: the daemon's growth", Figure::bytes(peak_memory(daemon).unwrap() - idle));
    report.note("  Peak memory: sqfstar", Figure::bytes(packer));
}
