//! Moves marked ops to a launch before their cluster if they follow no compiled op, and to one
//! after it if no compiled op follows them. These need no channel.
//!
//! Before:  cluster { %a = A(%x) {marked}  %b = B(%a)  %c = C(%b) {marked} }
//!
//! After:   launch { %a = A(%x) }  cluster { %b = B(%a) }  launch { %c = C(%b) }

use tenfold_ir::{Module, Op, Position, Result, Values};

use super::{is_marked, on_host, unmark};
use crate::cluster::dependencies::Dependencies;
use crate::cluster::regions::{body, every, fit_results, wrap};
use crate::device::ops::{Cluster, Launch};
use crate::state::Effects;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Head,
    Cluster,
    Tail,
}

pub(in crate::cluster) fn extract_heads_and_tails(module: &mut Module) -> Result<()> {
    let effects = Effects::new(module);
    for cluster in every::<Cluster>(module) {
        if !module.walk(cluster).into_iter().any(|op| is_marked(module, op)) {
            continue;
        }
        fit_results(module, cluster)?;
        let (block, end) = body(module, cluster);
        let dependencies = Dependencies::of_block(module, &effects, block);
        let places = places(module, &dependencies);
        if places.iter().all(|&place| place == Place::Cluster) {
            continue;
        }
        let groups = [Place::Head, Place::Cluster, Place::Tail].map(|place| {
            let ops = dependencies.ops.iter().zip(&places).filter(|(_, own)| **own == place);
            (place, ops.map(|(&op, _)| op).collect::<Vec<Op>>())
        });
        dependencies.ops.iter().for_each(|&op| module.insert(op, Position::Before(cluster)));
        for (index, value) in Values::from(module.operands(end)).into_iter().enumerate() {
            module.replace_uses(module.results(cluster)[index], value);
        }
        module.set_operands(end, &[]);
        for (place, ops) in groups {
            if place == Place::Cluster {
                wrap::<Cluster>(module, &ops, module.attributes(cluster).clone(), cluster);
            } else if !ops.is_empty() {
                let launch = wrap::<Launch>(module, &ops, on_host(module), cluster);
                unmark(module, launch);
            }
        }
        module.erase(cluster);
    }
    Ok(())
}

fn places(module: &Module, Dependencies { ops, after }: &Dependencies) -> Vec<Place> {
    let mut places = Vec::with_capacity(ops.len());
    for (&op, after) in ops.iter().zip(after) {
        places.push(match is_marked(module, op) {
            false => Place::Cluster,
            true if after.iter().all(|&earlier| places[earlier] == Place::Head) => Place::Head,
            true => Place::Tail,
        });
    }
    for (position, after) in after.iter().enumerate().rev() {
        for &earlier in after {
            if places[position] == Place::Cluster && places[earlier] == Place::Tail {
                places[earlier] = Place::Cluster;
            }
        }
    }
    places
}
