//! Pins, checks and interruptions.

use std::fs;
use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;

use rigs_e2e::network::{Log, header, listen, read_head};
use rigs_e2e::registry::{Image, Layer, Registry};
use rigs_e2e::{Home, Run, Signal, assert_mentions, eventually, kill};
use serde_json::json;

use crate::{custom_images, read_in, registry, versioned};

#[test]
fn a_tag_stays_at_its_first_digest_until_the_record_is_deleted() {
    let (home, registry) = (Home::with_own_cache(), Registry::start());
    let (from, first) = (registry.name("app:1"), registry.push(&versioned("one"), "app:1"));
    home.build_image("app", json!({"from": from})).ok();
    registry.push(&versioned("two"), "app:1");

    home.rigctl("stop").ok();
    fs::remove_dir_all(home.data.join("images")).unwrap();
    home.rigctl("image prune").ok();
    home.build_image("app", json!({"from": from, "baseline": false})).ok();
    assert_eq!(home.get("image app")["status"]["digest"], first["digest"]);
    assert_eq!(read_in(&home, "app", "version"), "one");

    home.rigctl("delete image app").ok();
    eventually("its file is gone", || custom_images(&home).is_empty().then_some(()));
    home.build_image("app", json!({"from": from})).ok();
    assert_eq!(read_in(&home, "app", "version"), "two");
    home.build_image("app", json!({"from": format!("{from}@{}", first["digest"].as_str().unwrap())})).ok();
    assert_eq!(read_in(&home, "app", "version"), "one");
}

#[test]
fn what_does_not_match_its_digest_is_refused_and_a_later_try_starts_clean() {
    let (home, registry, image) = (Home::with_own_cache(), registry(), versioned("two"));
    registry.push(&image, "app:2");
    let (spec, manifest) = (json!({"from": registry.name("app:2")}), image.manifest());
    for part in [&manifest["config"], &manifest["layers"][1]] {
        let (path, digest) = (registry.stored(part), part["digest"].as_str().unwrap());
        let sound = fs::read(&path).unwrap();
        fs::write(&path, [b"?", &sound[1..]].concat()).unwrap();
        assert_mentions(&home.build_image("app", spec.clone()).fails_with(1), &[digest, "does not have that digest"]);
        assert_mentions(&home.rigctl("image ls").ok(), &["failed: cannot pull"]);
        fs::write(&path, sound).unwrap();
    }
    assert_mentions(&home.build_image("app", spec).ok(), &["replaced, since it had failed"]);
    assert_eq!(read_in(&home, "app", "version"), "two");
}

const MEGABYTE: u64 = 1_000_000;

/// Hangs up after the first megabyte of the blob, falls silent after the second, and lets the third request through.
fn unreliable_relay(port: u16, blob: String, ranges: Log) -> u16 {
    listen("127.0.0.1:0", move |mut client| {
        let Some(head) = read_head(&mut BufReader::new(&client)) else { return Ok(()) };
        let mut server = TcpStream::connect(("127.0.0.1", port))?;
        server.write_all(head.replacen("\r\n", "\r\nConnection: close\r\n", 1).as_bytes())?;
        let mut server = BufReader::new(server);
        client.write_all(read_head(&mut server).unwrap().as_bytes())?;
        let attempt =
            head.contains(&blob).then(|| (ranges.add(header(&head, "range").unwrap()), ranges.lines().len()).1);
        io::copy(&mut server.take(if matches!(attempt, Some(1 | 2)) { MEGABYTE } else { u64::MAX }), &mut client)?;
        if attempt == Some(2) { client.read(&mut [0]).map(drop) } else { Ok(()) }
    })
}

#[test]
fn a_download_shows_its_progress_and_goes_on_after_a_cut_and_after_a_crash() {
    let (home, registry, ranges) = (Home::with_own_cache(), Registry::start(), Log::default());
    let noise: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(3 * MEGABYTE as usize).collect();
    let image = Image::of([Layer::busybox().file("noise", 0o644, &noise).file("version", 0o644, "whole")]);
    registry.push(&image, "app:1");
    let layer = image.manifest()["layers"][0].take();
    let relay = unreliable_relay(registry.port, layer["digest"].as_str().unwrap().to_owned(), ranges.clone());

    let mut opening = home.command(&["open", "terminal", "--name", "dev", "--image"]);
    let opening = opening.arg(format!("127.0.0.1:{relay}/app:1")).start();
    let size = layer["size"].as_u64().unwrap();
    opening.wait_for_output(&format!("{}% image app-1-", 100 * 2 * MEGABYTE / size));
    assert_mentions(&opening.output(), &[&format!("pulling {} MB", size.div_ceil(MEGABYTE))]);
    let partial = home.folder().join(format!("cache/v1/.layer-{}.download", &layer["digest"].as_str().unwrap()[7..]));
    eventually("all that was sent is written", || (partial.metadata().ok()?.len() == 2 * MEGABYTE).then_some(()));
    drop(opening);
    let daemon = home.daemon_pid();
    kill(daemon, Signal::KILL);
    eventually("the daemon is gone", || (!rigs_e2e::is_alive(daemon)).then_some(()));

    home.rigctl("wait dev --timeout 5m").ok();
    assert_eq!(home.sh("dev", "cat /version").ok(), "whole");
    assert_eq!(ranges.lines(), ["bytes=0-", "bytes=1000000-", "bytes=2000000-"]);
}
