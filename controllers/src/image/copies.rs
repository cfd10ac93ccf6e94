//! In a fleet, one host builds a RigImage and reports on it. Any other builds the same digest for itself, once a rig
//! there needs it.

use std::sync::Arc;

use rigs_crds::Rig;
use rigs_driver::Driver;

use super::jobs::Jobs;
use super::plan::{Job, Work};
use super::{Choice, Readiness};

pub struct Copies {
    pub(super) jobs: Jobs,
}

impl Default for Copies {
    fn default() -> Self {
        Self { jobs: Jobs::new().0 }
    }
}

impl Copies {
    /// Has the chosen image built if it is ready but not here, and notes in the choice how far that is.
    pub fn provide(&self, choice: &mut Choice, rig: &Rig, driver: &Arc<dyn Driver>, allow_emulation: bool) {
        let (Readiness::Ready(Some(id)), Some(image)) = (choice.readiness(rig), &choice.record) else { return };
        if driver.stock().images().contains_key(&id) {
            return;
        }
        let digest = image.status.as_ref().and_then(|status| status.digest.clone()).unwrap_or_default();
        let work = Work::Build { id: id.clone(), digest: digest.clone() };
        choice.copy = Some(match self.jobs.observe(image).filter(|job| job.work == work) {
            Some(Job { outcome: None, progress, .. }) => Ok(progress),
            // The next rig has it tried again.
            Some(Job { outcome: Some(Err(cause)), .. }) => {
                self.jobs.forget(image);
                Err(cause)
            }
            _ => {
                self.jobs.build(image, id, digest, &**driver, allow_emulation);
                Ok(work.first_step().into())
            }
        });
    }
}
