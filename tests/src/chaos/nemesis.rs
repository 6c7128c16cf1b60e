//! Carries out the faults of a plan, and heals each one.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, ScopedJoinHandle, sleep};
use std::time::{Duration, Instant};

use super::BROKERS;
use super::lane::Lane;
use super::pace::Pace;
use super::plan::{Cue, Fault, Kind};
use super::server::Server;
use crate::rigs::{Kafka, PATIENCE, Proxy, wait_until};

/// On a slow link a cut often takes the reply to a commit or a mark, and leaves it in doubt.
const SLOW_ROUND_TRIP: Duration = Duration::from_millis(60);

pub(super) struct Nemesis<'a> {
    pub lanes: &'a [Lane],
    pub kafka: &'a Kafka,
    pub server: &'a Server,
    pub pace: &'a Pace,
}

impl Nemesis<'_> {
    /// Returns when every fault is healed.
    pub fn carry_out(&self, plan: &[Fault]) {
        let started_at = Instant::now();
        let await_end = |fault: ScopedJoinHandle<'_, ()>| fault.join().expect("a fault to heal");
        thread::scope(|scope| {
            let mut under_way = HashMap::new();
            for (number, fault) in (1..).zip(plan) {
                under_way.remove(&fault.kind.target()).into_iter().for_each(await_end);
                if fault.cue == Cue::Alone {
                    under_way.drain().map(|(_, fault)| fault).for_each(await_end);
                }
                self.await_cue(fault.cue);
                sleep(fault.delay);

                let (seconds, name) = (started_at.elapsed().as_secs_f64(), fault.kind.name());
                eprintln!("{seconds:6.1} s  fault {number} of {}: {name}", plan.len());
                self.pace.begin_fault();
                if fault.cue == Cue::Alone {
                    self.inflict(fault);
                } else {
                    under_way.insert(fault.kind.target(), scope.spawn(|| self.inflict(fault)));
                }
            }
        });
        self.pace.end_faults();
    }

    fn await_cue(&self, cue: Cue) {
        if cue == Cue::AtOnce {
            return;
        }
        let marks = Vec::from_iter(self.lanes.iter().map(|lane| lane.watch.sight().marks));
        for (lane, marks) in self.lanes.iter().zip(marks) {
            let (mode, committed) = (lane.mode.name(), || lane.committed.load(Relaxed));
            while let before = committed()
                && before < self.pace.events_due()
            {
                wait_until(&format!("the writers of {mode}"), PATIENCE, || committed() > before);
            }
            // A mark or two may have been on their way when the last fault began.
            wait_until(&format!("rows to flow in {mode}"), PATIENCE, || {
                lane.watch.sight().marks > marks + 2
            });
            if cue == Cue::Alone {
                wait_until(&format!("an owner and a standby in {mode}"), PATIENCE, || {
                    let [owner, standby] = lane.owner_and_standby();
                    lane.watch.sight().owner == Some(owner.id()) && standby.is_standing_by()
                });
            }
        }
    }

    fn inflict(&self, fault: &Fault) {
        let brokers = (0..BROKERS).filter(|id| fault.is_total || *id == fault.broker);
        let kafka_links = brokers.map(|id| self.kafka.proxy(id));
        let lanes = self.lanes.iter();
        match fault.kind {
            Kind::KillOwner => self.in_each_lane(|lane| end_owner(lane, fault, "KILL")),
            Kind::StopOwner => self.in_each_lane(|lane| end_owner(lane, fault, "TERM")),
            Kind::PauseOwner => self.in_each_lane(|lane| {
                let [owner, _] = lane.owner_and_standby();
                owner.signal("STOP");
                sleep(fault.duration);
                owner.signal("CONT");
            }),
            Kind::KillBroker => {
                self.kafka.kill_broker(fault.broker);
                sleep(fault.duration);
                self.kafka.start_broker(fault.broker);
                self.kafka.wait_until_in_sync();
            }
            Kind::CrashDatabase => {
                self.server.kill();
                sleep(fault.duration);
                self.server.restart();
            }
            Kind::CutDatabase => {
                let links = lanes.flat_map(|lane| {
                    lane.replicas.iter().map(|replica| &replica.link).chain([&lane.writers_link])
                });
                links.clone().for_each(|link| link.set_delay(SLOW_ROUND_TRIP));
                sleep(SLOW_ROUND_TRIP * 8);
                disturb(links, cut_and_speed_up, fault);
            }
            // Only the owners, so that their statements arrive after a standby has taken over.
            Kind::SilenceDatabase => {
                disturb(lanes.map(|lane| &lane.owner_and_standby()[0].link), Proxy::swallow, fault);
            }
            Kind::CutKafka => disturb(kafka_links, Proxy::cut, fault),
            Kind::SilenceKafka => disturb(kafka_links, Proxy::swallow, fault),
        }
    }

    fn in_each_lane(&self, act: impl Fn(&Lane) + Sync) {
        thread::scope(|scope| {
            for lane in self.lanes {
                scope.spawn(|| act(lane));
            }
        });
    }
}

fn end_owner(lane: &Lane, fault: &Fault, signal: &str) {
    let [owner, standby] = lane.owner_and_standby();
    let signalled_at = Instant::now();
    owner.signal(signal);
    if fault.cue == Cue::Alone {
        wait_until("the standby to take over", PATIENCE, || {
            lane.watch.sight().owner == Some(standby.id())
        });
        let took = signalled_at.elapsed();
        eprintln!("{:10}{}: taken over in {:.2} s", "", lane.mode.name(), took.as_secs_f64());
        lane.failovers.lock().unwrap().push((fault.kind, took));
    }
    let code = owner.exit_code();
    // Status 1 says that another fault kept it from marking its last batch.
    assert!(signal == "KILL" || matches!(code, Some(0 | 1)), "SIG{signal} ended it with {code:?}");
    sleep(fault.duration);
    owner.restart();
}

fn cut_and_speed_up(link: &Proxy) {
    link.cut();
    link.set_delay(Duration::ZERO);
}

fn disturb<'a>(links: impl Iterator<Item = &'a Proxy>, begin: fn(&Proxy), fault: &Fault) {
    let links = Vec::from_iter(links);
    links.iter().copied().for_each(begin);
    sleep(fault.duration);
    for link in links {
        if fault.loses_traffic {
            link.cut();
        }
        link.pass();
    }
}
