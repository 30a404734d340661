//! Random demand, delays and faults. The world asserts the safety rules at every step; this adds that the fleet
//! comes to match its targets once the faults end.

use std::time::Duration;

use proptest::prelude::*;

use crate::engine::Memory;
use crate::pool::Condition;
use crate::sim::world::{Faults, World};
use crate::testing::seeded;

#[derive(Clone, Debug)]
enum Happening {
    Demand(f64),
    Pin(u32, u32),
    Faults(Faults),
    Dies(usize),
    Sickens(usize, Condition),
    Connects(usize, u64),
    Deploy,
    ControllerRestarts { remembers: bool },
}

fn happening() -> impl Strategy<Value = Happening> {
    let faults = prop::array::uniform8(prop::bool::weighted(0.2)).prop_map(|on| Faults {
        launches_refused: on[0],
        launch_replies_lost: on[1],
        boots_hang: on[2],
        terminations_refused: on[3],
        provider_silent: on[4],
        second_node_silent: on[5],
        agents_unreachable: on[6],
        signal_silent: on[7],
        answers_lost: 0.0,
    });
    let sickness = prop::sample::select(vec![Condition::Failing, Condition::Unreachable, Condition::Leaving]);
    prop_oneof![
        3 => (0.0..1500.0).prop_map(Happening::Demand),
        3 => (1..10_u32, 0..4_u32).prop_map(|(serving, warm)| Happening::Pin(serving, warm)),
        3 => faults.prop_map(Happening::Faults),
        1 => any::<usize>().prop_map(Happening::Dies),
        1 => (any::<usize>(), sickness).prop_map(|(which, condition)| Happening::Sickens(which, condition)),
        2 => (any::<usize>(), 0..3_u64).prop_map(|(which, count)| Happening::Connects(which, count)),
        1 => Just(Happening::Deploy),
        1 => any::<bool>().prop_map(|remembers| Happening::ControllerRestarts { remembers }),
    ]
}

fn apply(world: &mut World, happening: Happening) {
    let count = world.hosts.len().max(1);
    match happening {
        Happening::Demand(demand) => (world.demand, world.engine.overrides().pin) = (demand, None),
        Happening::Pin(serving, warm) => _ = world.pin(serving, warm),
        Happening::Faults(faults) => world.faults = faults,
        Happening::Dies(which) => _ = world.hosts.keys().nth(which % count).cloned().map(|id| world.hosts.remove(&id)),
        Happening::Sickens(which, condition) => {
            world.hosts.values_mut().skip(which % count).take(1).for_each(|host| host.condition = Some(condition));
        }
        Happening::Connects(which, open) => {
            world.serving().skip(which % count).for_each(|host| host.connections = open)
        }
        Happening::Deploy => world.hosts.values_mut().for_each(|host| host.machine.outdated = true),
        Happening::ControllerRestarts { remembers } => {
            world.restart_controller(if remembers { world.engine.memory() } else { Memory::default() });
        }
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn the_fleet_stays_safe_through_faults_and_settles_after_them(
        boot in 0..20_000_u64,
        report_delay in 0..900_u64,
        story in prop::collection::vec((happening(), 1..250_u32), 1..25),
    ) {
        let mut world = World::up_to(12);
        (world.boot, world.report_delay) = (Duration::from_millis(boot), Duration::from_millis(report_delay));
        for (happening, steps) in story {
            apply(&mut world, happening);
            (0..steps).for_each(|_| world.step());
        }
        world.faults = Faults::default();
        world.hosts.values_mut().for_each(|host| host.connections = 0);
        world.pin(4, 2).run(300);
        prop_assert_eq!((world.counts(), world.hosts.len()), ((4, 2), 6), "{:?}", world.last);
        prop_assert!(world.hosts.values().all(|host| host.condition.is_none() && host.live == host.on_node[0]));
    }
}
