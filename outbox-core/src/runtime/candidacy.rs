//! When a standby may take a lease that has come free.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    Fault, Scope,
    ports::{Profile, Sighting},
};

/// Enough for a standby that is ready to get there first.
const HEAD_START: Duration = Duration::from_secs(2);
/// Enough for an owner that is only being restarted to come back.
const RESTART: Duration = Duration::from_secs(20);
/// A lease can look live for less than this after its holder has died.
const SURELY_ALIVE: Duration = Duration::from_secs(10);

/// What a standby knows of the owner that it stands by. It lasts through quiet hours.
#[derive(Default)]
pub(super) struct Candidacy {
    owner: Option<Owner>,
    /// Since when the lease is free, and whether it was given up and did not run out.
    vacancy: Option<(Instant, bool)>,
}

struct Owner {
    name: String,
    profile: Option<Profile>,
    first_seen: Instant,
    last_seen: Instant,
}

/// What a standby does next.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    Claim,
    Watch,
    /// It leaves a free lease alone, because its routing differs.
    Refrain(Fault),
}

impl Candidacy {
    pub fn owner(&self) -> Option<&str> {
        self.owner.as_ref().filter(|_| self.vacancy.is_none()).map(|owner| &*owner.name)
    }

    pub fn see(&mut self, sighting: Sighting, now: Instant) {
        let Sighting { holder, is_live, profile } = sighting;
        let is_released = holder.is_none();
        match holder.filter(|_| is_live) {
            Some(name) => {
                let known = self.owner.take().filter(|owner| owner.name == name);
                let first_seen = known.map_or(now, |owner| owner.first_seen);
                self.owner = Some(Owner { name, profile, first_seen, last_seen: now });
                self.vacancy = None;
            }
            None => self.vacancy = Some((self.vacancy.map_or(now, |(at, _)| at), is_released)),
        }
    }

    /// After quiet hours the owner gets its time to come back afresh.
    pub fn restart_wait(&mut self) {
        self.vacancy = None;
    }

    pub fn differences(&self, own: &Profile) -> Vec<String> {
        let theirs = self.owner.as_ref().and_then(|owner| owner.profile.as_ref());
        theirs.map(|theirs| own.differences(theirs)).unwrap_or_default()
    }

    pub fn next_step(&self, own: &Profile, is_fit: bool, now: Instant) -> Step {
        // A relay that has met no owner is the operator's latest word.
        let Some(owner) = &self.owner else { return Step::Claim };
        let routing = owner.profile.as_ref().map(|theirs| own.routing_differences(theirs));
        let differing = routing.as_deref().filter(|names| !names.is_empty());
        if is_fit && differing.is_none() {
            return Step::Claim;
        }
        let Some((since, is_released)) = self.vacancy else { return Step::Watch };
        let Some(names) = differing else {
            // With the owner's own routing it does no harm, and some topics may flow.
            let wait = if routing.is_some() { HEAD_START } else { RESTART };
            return if now - since >= wait { Step::Claim } else { Step::Watch };
        };
        // A rollout stops the owner cleanly, or starts this replica once the owner is dead.
        let is_rollout = is_released || owner.last_seen - owner.first_seen < SURELY_ALIVE;
        if is_fit && is_rollout && now - since >= RESTART {
            return Step::Claim;
        }
        let cause = format!(
            "the outbox has no owner, and this replica differs from the last one, {}, in {}",
            owner.name,
            names.join(", ")
        );
        let remedy = if is_rollout {
            format!("correct the setting; if the change is meant, it takes over after {RESTART:?}")
        } else {
            "correct the setting; if the change is meant, restart this replica".into()
        };
        Step::Refrain(Fault::new(Scope::Configuration, cause, remedy))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn profile(topic: &str) -> Profile {
        Profile::new([("topic", topic.to_owned())])
    }

    /// The first second of the vacancy at which a standby for `orders` claims, within an hour.
    fn takes_over(
        owners: Option<&str>,
        beside: u64,
        is_released: bool,
        is_fit: bool,
    ) -> Option<u64> {
        let (start, mut candidacy) = (Instant::now(), Candidacy::default());
        let at = |seconds| start + Duration::from_secs(seconds);
        let live =
            Sighting { holder: Some("a".into()), is_live: true, profile: owners.map(profile) };
        candidacy.see(live.clone(), at(0));
        candidacy.see(live.clone(), at(beside));
        let free = Sighting { holder: live.holder.filter(|_| !is_released), ..Sighting::default() };
        (0..3_600).find(|second| {
            candidacy.see(free.clone(), at(beside + second));
            candidacy.next_step(&profile("orders"), is_fit, at(beside + second)) == Step::Claim
        })
    }

    #[test]
    fn standby_that_is_ready_and_routes_alike_takes_over_at_once() {
        assert_eq!(takes_over(Some("orders"), 60, false, true), Some(0));
        assert_eq!(takes_over(None, 60, false, true), Some(0));
    }

    #[test]
    fn standby_that_is_not_ready_lets_others_go_first_and_never_brings_other_routing() {
        assert_eq!(takes_over(Some("orders"), 60, false, false), Some(2));
        assert_eq!(takes_over(None, 60, false, false), Some(20));
        assert_eq!(takes_over(Some("other"), 60, true, false), None);
    }

    #[test]
    fn other_routing_takes_over_in_a_rollout_and_not_after_a_crash() {
        assert_eq!(takes_over(Some("other"), 60, true, true), Some(20));
        assert_eq!(takes_over(Some("other"), 5, false, true), Some(20));
        assert_eq!(takes_over(Some("other"), 60, false, true), None);
    }
}
