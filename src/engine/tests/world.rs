//! A provider, agents and a two-node balancer in virtual time. It checks the invariants on every step it is given.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

use jiff::tz::TimeZone;

use crate::engine::*;
use crate::planner::Pin;
use crate::pool::*;
use crate::testing::{MONDAY, policy};
use crate::units::Instances;
use crate::units::span::{DAY, MINUTE};

pub const STEP: Duration = Duration::from_millis(100);
const LAG: Duration = Duration::from_millis(500);

pub struct Host {
    pub machine: Machine,
    pub ready_at: Time,
    pub live: bool,
    /// Overrides what it reports.
    pub condition: Option<Condition>,
    pub refuses: bool,
    pub connections: u64,
    pub on_node: [bool; 2],
    routed_at: Option<Time>,
    switched: Serial,
}

#[derive(Clone, Debug, Default)]
pub struct Faults {
    pub launches_refused: bool,
    pub launch_replies_lost: bool,
    pub boots_hang: bool,
    pub terminations_refused: bool,
    pub provider_silent: bool,
    pub second_node_silent: bool,
    pub agents_unreachable: bool,
    pub signal_silent: bool,
}

pub struct World {
    pub engine: Engine,
    pub settings: Settings,
    pub now: Time,
    pub demand: f64,
    pub boot: Duration,
    /// How long every report takes to reach the engine.
    pub report_delay: Duration,
    pub faults: Faults,
    pub hosts: BTreeMap<InstanceId, Host>,
    pub launch_calls: u32,
    pub launched: u32,
    pub terminated: Vec<(Time, InstanceId)>,
    pub last: Decision,
    pub moves: Vec<Move>,
    membership: Option<Membership>,
    reports: VecDeque<(Time, Observation)>,
}

impl World {
    pub fn new(max: u32) -> Self {
        let policy = Policy { max: Instances(max), ..policy() };
        let limits = Limits {
            max: policy.max,
            max_booting: Instances(20),
            boot_timeout: 2 * MINUTE,
            drain: policy.delays.drain,
            lag: LAG,
            cut_every: 10 * SECOND,
        };
        let settings = Settings { policy, limits, calendar: Arc::new(Calendar::empty(TimeZone::UTC)) };
        Self {
            engine: Engine::new(settings.clone(), Mode::Live, Memory::default()),
            settings,
            now: MONDAY,
            demand: 0.0,
            boot: 5 * SECOND,
            report_delay: Duration::ZERO,
            faults: Faults::default(),
            hosts: BTreeMap::new(),
            launch_calls: 0,
            launched: 0,
            terminated: Vec::new(),
            last: Decision::default(),
            moves: Vec::new(),
            membership: None,
            reports: VecDeque::new(),
        }
    }

    pub fn holding(serving: u32, warm: u32) -> Self {
        let mut world = Self::new(100);
        world.pin(serving, warm).run(30);
        assert_eq!(world.counts(), (serving, warm));
        world
    }

    pub fn pin(&mut self, serving: u32, warm: u32) -> &mut Self {
        let pin = Pin { serving: Instances(serving), warm: Instances(warm), exact: true, until: self.now + DAY };
        self.engine.overrides().pin = Some(pin);
        self
    }

    pub fn restart_controller(&mut self, memory: Memory) {
        self.engine = Engine::new(self.settings.clone(), Mode::Live, memory);
        self.membership = None;
        self.reports.clear();
        self.hosts.values_mut().for_each(|it| it.switched = Serial::default());
    }

    /// Instances in rotation on both nodes, and booted ones in rotation on neither.
    pub fn counts(&self) -> (u32, u32) {
        let count =
            |nodes| self.hosts.values().filter(|it| it.on_node == nodes && it.ready_at <= self.now).count() as u32;
        (count([true; 2]), count([false; 2]))
    }

    pub fn serving(&mut self) -> impl Iterator<Item = &mut Host> {
        self.hosts.values_mut().filter(|it| it.on_node[0])
    }

    pub fn says(&self, test: impl Fn(&Reason) -> bool) -> bool {
        self.last.reasons.iter().any(test)
    }

    pub fn run(&mut self, seconds: u32) -> &mut Self {
        (0..seconds * 10).for_each(|_| self.step());
        self
    }

    pub fn step(&mut self) {
        self.now = self.now + STEP;
        self.report();
        let tally = Tally { span: STEP, offered: self.demand * STEP.as_secs_f64(), ..Tally::default() };
        let mut wake = !self.faults.signal_silent && self.engine.count(self.now, tally);
        while let Some((_, observation)) = self.reports.pop_front_if(|(due, _)| *due <= self.now) {
            wake |= self.engine.observe(self.now, observation);
        }
        if self.now == self.now.floor(SECOND) {
            self.engine.tick(self.now);
            wake = true;
        }
        if wake {
            self.last = self.engine.decide(self.now);
            self.moves.extend(self.last.moves.clone());
            self.last.steps.clone().into_iter().for_each(|step| self.obey(step));
        }
    }

    pub fn add_host(&mut self) {
        self.launched += 1;
        let id = InstanceId::from(format!("i-{:04}", self.launched).as_str());
        let machine = Machine {
            id: id.clone(),
            address: ([127, 0, 0, 1], self.launched as u16).into(),
            agent: None,
            zone: Some(["a", "b", "c"][self.launched as usize % 3].into()),
            outdated: false,
            parked: false,
        };
        let ready_at = self.now + if self.faults.boots_hang { DAY } else { self.boot };
        let (on_node, routed_at, switched) = Default::default();
        let it = Host {
            machine,
            ready_at,
            live: false,
            condition: None,
            refuses: false,
            connections: 0,
            on_node,
            routed_at,
            switched,
        };
        self.hosts.insert(id, it);
    }

    fn send(&mut self, observation: Observation) {
        self.reports.push_back((self.now + self.report_delay, observation));
    }

    fn report(&mut self) {
        let (now, answering) = (self.now, if self.faults.second_node_silent { 1 } else { 2 });
        let mut routes = HashMap::new();
        for (id, it) in &mut self.hosts {
            if let Some(membership) = &self.membership {
                let wanted = membership.members.iter().any(|member| member.id == *id && member.in_rotation);
                it.on_node[..answering].fill(wanted);
            }
            if it.on_node.contains(&true) {
                assert!(it.ready_at <= now, "rule 15: {id} is routed to before its checks pass");
                it.routed_at = Some(now);
            }
            let seen = &it.on_node[..answering];
            let route = Route {
                on_any: seen.contains(&true),
                on_all: !seen.contains(&false),
                down: false,
                in_flight: it.connections,
            };
            routes.insert(id.clone(), route);
        }
        let after = self.membership.as_ref().map(|membership| membership.serial).unwrap_or_default();
        self.send(Observation::Routing(Routing { after, complete: answering == 2, restarted: false, routes }));
        if now == now.floor(5 * STEP) {
            if !self.faults.provider_silent {
                let machines = self.hosts.values().map(|it| it.machine.clone()).collect();
                self.send(Observation::Inventory(Inventory { machines, ..Inventory::default() }));
            }
            self.hosts.keys().cloned().collect::<Vec<_>>().iter().for_each(|id| self.probe(id));
        }
    }

    fn probe(&mut self, id: &InstanceId) {
        let it = &self.hosts[id];
        let condition = it.condition.unwrap_or(match it.live {
            _ if self.faults.agents_unreachable => Condition::Unreachable,
            _ if self.now < it.ready_at => Condition::Starting,
            true => Condition::Live,
            false => Condition::Warm,
        });
        self.send(Observation::Probed {
            id: id.clone(),
            probe: Probe { condition, vitals: Vitals::default(), after: it.switched },
        });
    }

    fn obey(&mut self, step: Step) {
        match step {
            Step::Route(membership) => self.membership = Some(membership),
            Step::Launch { token, count } => self.launch(token, count),
            Step::Switch { id, live, serial } => {
                let Some(it) = self.hosts.get_mut(&id) else { return };
                assert!(
                    live || !it.on_node.contains(&true) || !it.live,
                    "rule 6: {id} is made unready while routed to"
                );
                if !self.faults.agents_unreachable {
                    it.live = live && (it.live || !it.refuses);
                }
                it.switched = serial;
                self.probe(&id);
            }
            Step::Terminate(id) if self.faults.terminations_refused => {
                self.send(Observation::TerminationRefused { id, cause: "protected".into() });
            }
            Step::Terminate(id) => {
                let Some(it) = self.hosts.remove(&id) else { return };
                let out_for = it.routed_at.map_or(Duration::MAX, |routed| self.now.since(routed));
                let wait = if it.connections > 0 { self.settings.limits.drain } else { LAG };
                assert!(out_for >= wait, "rule 6: {id} is terminated {out_for:?} after it was last routed to");
                self.terminated.push((self.now, id));
            }
        }
    }

    fn launch(&mut self, token: Serial, count: Instances) {
        self.launch_calls += 1;
        let outcome = match self.faults {
            Faults { launches_refused: true, .. } => Err(CallError::Refused("no capacity".into())),
            Faults { launch_replies_lost: true, .. } => Err(CallError::OutcomeUnknown),
            _ => Ok(()),
        };
        if !self.faults.launches_refused {
            (0..count.0).for_each(|_| self.add_host());
            assert!(self.hosts.len() <= self.settings.limits.max.count(), "rule 11: {} instances", self.hosts.len());
        }
        self.send(Observation::LaunchEnded { token, outcome });
    }
}
