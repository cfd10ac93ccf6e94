use std::collections::BTreeMap;

use rigs_crds::is_ready;

use super::plan::{Job, Outcome};
use super::*;

/// The loop, with jobs that end when the test says.
struct World {
    image: RigImage,
    job: Option<Job>,
    stored: BTreeMap<String, u64>,
    waiting: Vec<String>,
}

impl World {
    fn new(from: &str) -> Self {
        let mut image = image_from(from, rigs_crds::Surface::Terminal);
        image.metadata.generation = Some(1);
        Self { image, job: None, stored: BTreeMap::new(), waiting: Vec::new() }
    }

    /// Returns the work that is running at rest.
    fn settle(&mut self) -> Option<Work> {
        for _ in 0..8 {
            let Self { image, job, stored, waiting } = self;
            match plan(&Situation { image, job: job.as_ref(), stored, waiting }) {
                Move::Record(status) => image.status = Some(*status),
                Move::Start(work) => *job = Some(Job { progress: work.first_step().into(), work, outcome: None }),
                Move::Abandon => *job = None,
                Move::Rest => {
                    job.take_if(|job| job.outcome.is_some());
                    return job.as_ref().map(|job| job.work.clone());
                }
            }
        }
        panic!("it never rests");
    }

    fn finish(&mut self, outcome: Outcome) -> Option<Work> {
        let job = self.job.as_mut().unwrap();
        if let (Work::Build { id, .. }, Ok(_)) = (&job.work, &outcome) {
            self.stored.insert(id.clone(), 1);
        }
        job.outcome = Some(outcome);
        self.settle()
    }

    fn edit(&mut self, change: impl FnOnce(&mut rigs_crds::RigImageSpec)) -> Option<Work> {
        change(&mut self.image.spec);
        self.image.metadata.generation = self.image.metadata.generation.map(|it| it + 1);
        self.settle()
    }
}

fn builds(work: Option<Work>, wanted: &str) -> bool {
    matches!(work, Some(Work::Build { digest, .. }) if digest == wanted)
}

#[test]
fn a_tag_is_resolved_once_and_again_only_when_the_reference_changes() {
    let mut world = World::new("app:1");
    assert_eq!(world.settle(), Some(Work::Resolve("app:1".into())));
    assert!(builds(world.finish(Ok(Some("first".into()))), "first"));
    world.job = None;
    assert!(builds(world.settle(), "first"), "after a crash");
    assert_eq!(world.finish(Ok(None)), None);
    assert!(is_ready(&world.image.status.as_ref().unwrap().conditions));

    world.stored.clear();
    assert!(builds(world.settle(), "first"), "after its file is lost");
    assert!(builds(world.edit(|spec| spec.run.push("make".into())), "first"));
    assert_eq!(world.edit(|spec| spec.from = "app:2".into()), Some(Work::Resolve("app:2".into())));
    assert!(builds(world.edit(|spec| spec.from = "app@given".into()), "given"));
}

#[test]
fn a_failure_is_tried_again_for_a_new_rig_or_a_new_spec_and_never_by_itself() {
    let mut world = World::new("app@given");
    world.waiting.push("one".into());
    world.settle();
    assert_eq!(world.finish(Err("no".into())), None);
    assert_eq!((world.settle(), world.image.failure()), (None, Some("no")));

    world.waiting.push("two".into());
    assert!(builds(world.settle(), "given") && world.image.failure().is_none());
    assert_eq!(world.finish(Err("no".into())), None);
    assert_eq!(world.image.status.as_ref().unwrap().failed_rigs, ["one", "two"]);
    assert!(builds(world.edit(|spec| spec.baseline = Some(false)), "given"));
}

#[test]
fn any_reference_gives_a_name_of_its_own() {
    let long = format!("registry.example/{}:_V1..2", "a".repeat(300));
    let names =
        ["a/app:1", "b/app:1", "app:_", &long].map(|from| image_from(from, rigs_crds::Surface::Terminal).name_any());
    assert!(names.iter().all(|name| rigs_crds::is_name(name)) && names[0] != names[1], "{names:?}");
    assert!(names[0].starts_with("app-1-"));
}
