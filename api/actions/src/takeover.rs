//! Taking and releasing control.

use std::time::Duration;

use rigs_access::Principal;
use rigs_controllers::id_of;
use rigs_crds::{Phase, Role};
use rigs_verbs::Effect;
use tokio::time::{sleep, timeout};

use crate::Chokepoint;
use crate::chokepoint::{Intent, check_live};
use crate::refusal::{Code, Refusal};
use crate::target::Named;

/// The lock is in force at once. Neither a guest that does not answer nor a slow status may hold up saying so.
const PATIENCE: Duration = Duration::from_secs(2);

impl Chokepoint {
    pub(crate) async fn set_control(&self, who: &Principal, named: &Named, held: bool) -> Result<(), Refusal> {
        let rig = self.get(named).await?;
        check_live(&rig)?;
        let (seat, intent) =
            (self.controllers.seat(&rig), Intent::plain(if held { "take" } else { "release" }, Effect::Mutates));
        let in_the_way = match held {
            true => seat.take(&who.name).await.err(),
            false => seat.held_against(Some(&who.name)).filter(|_| who.role != Role::Admin),
        };
        if let Some(holder) = in_the_way {
            let refusal = Code::ControlHeld
                .because(format!("{holder} holds control of this rig; they or an admin can release it"));
            return Err(self.record_refusal(who, &rig, &intent, refusal).await);
        }
        if held && rig.status.as_ref().is_some_and(|status| status.phase == Phase::Ready) {
            // What has been sent is started before the guest answers this.
            let _ =
                timeout(PATIENCE, async { self.driver.lease(&id_of(&rig)).await.ok()?.round_trip().await.ok() }).await;
        }
        if rig.spec.display().is_some() && rig.status.as_ref().is_some_and(|status| status.phase == Phase::Ready) {
            // It goes on if the guest is slow.
            let driver = self.driver.clone();
            let rig = rig.clone();
            let let_go = tokio::spawn(async move {
                if let Ok(lease) = driver.lease(&id_of(&rig)).await {
                    crate::screen::release_input(&lease, &rig.spec).await;
                }
            });
            let _ = timeout(PATIENCE, let_go).await;
        }
        // After a take and before a release, so that in the log nobody else mutates between the two.
        self.write_row(who, &rig, &intent, "ok").await?;
        if !held {
            seat.release(&who.name, who.role == Role::Admin).map_err(Refusal::control_held)?;
        }
        // The status is what the next daemon goes by.
        let recorded = async {
            while self
                .get(named)
                .await
                .is_ok_and(|rig| rig.status.and_then(|status| status.controlled_by) != seat.holder())
            {
                sleep(Duration::from_millis(2)).await;
            }
        };
        let _ = timeout(PATIENCE, recorded).await;
        Ok(())
    }
}
