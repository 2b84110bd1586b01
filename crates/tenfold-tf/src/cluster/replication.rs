//! Forms a cluster of the ops that share a `_replication_info`, with the attributes of their
//! `tf.TPUReplicateMetadata`. A cluster of several replicas goes into a `tf_device.replicate`.
//!
//! Before:  %x = "tf.TPUReplicatedInput"(%a, %b)
//!          %y = "tf.Neg"(%x) {_replication_info = "step"}
//!          %r:2 = "tf.TPUReplicatedOutput"(%y)
//!
//! After:   %r:2 = tf_device.replicate([%a, %b] as %x) {n = 2} { "tf_device.cluster"() ... }

use rustc_hash::FxHashMap;
use tenfold_ir::{
    Attribute, Attributes, Block, Context, Declared, Module, Name, Op, Position, Result, Tensor,
    Type, Value, Values, ensure, error,
};

use super::dependencies::Dependencies;
use super::formation::{DEVICE_TYPE, scopes};
use super::regions::{all_attributes, ancestors, contents, inputs, make, replace, text, wrap};
use crate::device::ops::{Cluster, Replicate, Return, SEGMENT_SIZES};
use crate::state::Effects;

const REPLICATION: &str = "_replication_info";
/// The older spelling, which implies a TPU.
const TPU_REPLICATE: &str = "_tpu_replicate";
/// The cluster of the ops that ask to be compiled, but not to be replicated.
const UNREPLICATED: &str = "__no_replication_cluster";
const METADATA: &str = "tf.TPUReplicateMetadata";
const INPUT: &str = "tf.TPUReplicatedInput";
const OUTPUT: &str = "tf.TPUReplicatedOutput";
/// Far more than any machine has.
const MOST_REPLICAS: usize = 1 << 16;

pub(super) fn form_replicated_clusters(module: &mut Module) -> Result<()> {
    let effects = Effects::new(module);
    let blocks = scopes(module).into_iter().flat_map(|scope| module.child_blocks(scope));
    for block in blocks.collect::<Vec<_>>() {
        let Some(end) = module.last_op(block) else { continue };
        module.ops(block).try_for_each(|op| check_marks(module, op).at(module.location(op)))?;
        let metadata = take_metadata(module, block)?;
        let key_of = |module: &Module, op| {
            let name = replication(module, op);
            let name = name.or_else(|| text(module, op, DEVICE_TYPE).map(|_| UNREPLICATED.into()));
            let is_formed = module.is::<Cluster>(op) || [INPUT, OUTPUT].contains(&module.name(op));
            name.filter(|name| !is_formed && (name == UNREPLICATED || metadata.contains_key(name)))
        };
        let dependencies = Dependencies::of_block(module, &effects, block);
        for (name, ops) in dependencies.gather(module, end, key_of)? {
            let mut attributes = metadata.get(&name).cloned().unwrap_or_default();
            let replicas = attributes.remove("num_replicas").and_then(|count| count.to());
            let device_type = text(module, ops[0], DEVICE_TYPE).unwrap_or_else(|| "TPU".into());
            attributes.set(DEVICE_TYPE, device_type);
            attributes.set(REPLICATION, name);
            let cluster = wrap::<Cluster>(module, &ops, attributes, ops[0]);
            for op in module.walk(cluster).split_off(1) {
                let is_placed = module.def(op).is_some_and(|def| def.attribute("device").is_some());
                let marks = [REPLICATION, TPU_REPLICATE, DEVICE_TYPE, "device"];
                for mark in &marks[..marks.len() - usize::from(is_placed)] {
                    module.attributes_mut(op).remove(mark);
                }
            }
            connect(module, cluster, replicas.unwrap_or(1))?;
        }
    }
    Ok(())
}

fn replication(module: &Module, op: Op) -> Option<Name> {
    text(module, op, REPLICATION).or_else(|| text(module, op, TPU_REPLICATE))
}

fn check_marks(module: &Module, op: Op) -> Result<()> {
    let (name, has) = (module.name(op), |mark| module.attributes(op).get(mark).is_some());
    if has(REPLICATION) {
        let is_named = text(module, op, REPLICATION).is_some();
        ensure!(is_named, "{name} needs '{REPLICATION}' to be a string that is not empty");
        ensure!(has(DEVICE_TYPE), "{name} has '{REPLICATION}', but no '{DEVICE_TYPE}'");
    }
    if let Some(found) = module.attributes(op).get(DEVICE_TYPE) {
        let is_known = matches!(found.as_str(), Some("" | "CPU" | "GPU" | "TPU"));
        let found = found.describe();
        ensure!(is_known, "{name} needs '{DEVICE_TYPE}' to be CPU, GPU or TPU, but got {found}");
    }
    Ok(())
}

/// Erases each `tf.TPUReplicateMetadata`, and gives its attributes by the name of its cluster.
fn take_metadata(module: &mut Module, block: Block) -> Result<FxHashMap<Name, Attributes>> {
    let mut metadata = FxHashMap::default();
    for op in contents(module, block) {
        if module.name(op) != METADATA {
            continue;
        }
        let fault = |message: &str| error!("{METADATA} {message}").at(module.location(op));
        let name = replication(module, op).ok_or_else(|| fault("needs a '_replication_info'"))?;
        let mut attributes = all_attributes(module, op);
        let replicas = attributes.value::<usize>("num_replicas");
        if !replicas.is_some_and(|count| (1..=MOST_REPLICAS).contains(&count)) {
            return Err(fault(&format!("needs 'num_replicas' to be 1 to {MOST_REPLICAS}")));
        }
        ["name", TPU_REPLICATE].iter().for_each(|mark| drop(attributes.remove(mark)));
        if metadata.insert(name.clone(), attributes).is_some() {
            return Err(fault(&format!("describes the cluster '{name}' a second time")));
        }
        replace(module, op, &[])?;
    }
    Ok(metadata)
}

/// Replaces the replicated inputs and outputs of `cluster`.
fn connect(module: &mut Module, cluster: Op, replicas: usize) -> Result<()> {
    let producers = inputs(module, cluster).into_iter().filter_map(|it| module.defining_op(it));
    let mut sources: Vec<Op> = producers.filter(|&op| module.name(op) == INPUT).collect();
    let is_packed = |op| all_attributes(module, op).value("is_packed") == Some(true);
    sources.sort_by_key(|&op| is_packed(op));
    let fault =
        |op, message: String| error!("{} {message}", module.name(op)).at(module.location(op));
    for &source in &sources {
        let expected = if is_packed(source) { 1 } else { replicas };
        if (module.operands(source).len(), module.results(source).len()) != (expected, 1) {
            return Err(fault(source, format!("needs {expected} operands and one result")));
        }
    }
    let mut sinks = Vec::new();
    for (index, &result) in module.results(cluster).iter().enumerate() {
        for user in module.uses(result).iter().map(|user| user.op) {
            if module.name(user) != OUTPUT && replicas > 1 {
                return Err(fault(user, format!("uses a replicated value without a {OUTPUT}")));
            } else if module.name(user) == OUTPUT {
                if (module.operands(user).len(), module.results(user).len()) != (1, replicas) {
                    return Err(fault(user, format!("needs one operand and {replicas} results")));
                }
                sinks.push((user, index));
            }
        }
    }
    let results = if replicas == 1 {
        for source in sources {
            replace(module, source, &Values::from(module.operands(source)))?;
        }
        module.results(cluster).to_vec()
    } else {
        replicate(module, cluster, &sources, replicas)
    };
    let mut sinks = sinks.into_iter();
    sinks.try_for_each(|(sink, index)| {
        replace(module, sink, &results[index * replicas..][..replicas])
    })
}

/// Gives the results of the `tf_device.replicate` that it puts around `cluster`.
fn replicate(module: &mut Module, cluster: Op, sources: &[Op], replicas: usize) -> Vec<Value> {
    let replicated: Vec<Value> = sources.iter().map(|&op| module.results(op)[0]).collect();
    let (region, block) = module.create_body(&module.types::<Vec<_>>(&replicated));
    let operands: Vec<Value> =
        sources.iter().flat_map(|&op| module.operands(op)).copied().collect();
    let packed = sources.iter().filter(|&&op| module.operands(op).len() == 1).count();
    let sizes = Tensor::vector(vec![(operands.len() - packed) as i32, packed as i32]);
    let attributes = Attributes::new()
        .with("n", replicas as i32)
        .with(SEGMENT_SIZES, Attribute::DenseArray(sizes.into()));
    let returned = Values::from(module.results(cluster));
    let types: Vec<Type> =
        returned.iter().flat_map(|&value| vec![module.ty(value).clone(); replicas]).collect();
    let (name, location) = (Replicate::def().into(), module.location(cluster).clone());
    let op = module.create_op(name, &operands, &types, attributes, &[region], location.clone());
    module.insert(op, Position::Before(cluster));
    module.insert(cluster, Position::End(block));
    make(
        module,
        Return::def(),
        &returned,
        &[],
        Attributes::new(),
        (Position::End(block), &location),
    );
    for (index, (&source, value)) in sources.iter().zip(replicated).enumerate() {
        for user in module.uses(value).to_vec() {
            if ancestors(module, user.op).any(|outer| outer == cluster) {
                module.set_operand(user.op, user.operand as usize, module.arguments(block)[index]);
            }
        }
        if module.uses(value).is_empty() {
            module.erase(source);
        }
    }
    module.results(op).to_vec()
}
