//! Moves ops into a graph of one island, and out of a graph of islands.
//!
//! Functional:  %y = "tf.Neg"(%x)
//!
//! Executor:    %y = tf_executor.graph {
//!                %n, %control = tf_executor.island wraps "tf.Neg"(%x)
//!                tf_executor.fetch %n
//!              }

use tenfold_ir::func::{FuncOp, Return};
use tenfold_ir::{
    Attributes, Block, Declared, Module, Op, Position, Result, Types, Value, Values, error,
};

use crate::executor::nodes::{
    body, contents, detached, graphs, is_control, island, split_controls,
};
use crate::executor::ops::{Fetch, Graph, Island};

/// Wraps the body of each function of one block, unless it is a graph already.
pub fn to_executor(module: &mut Module) {
    for function in module.walk(module.root()) {
        if module.is::<FuncOp>(function)
            && let [block] = module.child_blocks(function).collect::<Vec<_>>()[..]
        {
            wrap(module, block);
        }
    }
}

fn wrap(module: &mut Module, block: Block) {
    let mut ops: Vec<Op> = module.ops(block).collect();
    let Some(end) = ops.pop().filter(|&end| module.is::<Return>(end)) else { return };
    let returned = Values::from(module.operands(end));
    let is_graph = matches!(ops[..], [only] if module.is::<Graph>(only) && module.results(only) == &returned[..]);
    if is_graph || returned.iter().any(|&value| is_control(module, value)) {
        return;
    }
    let (location, types) = (module.location(end).clone(), module.types::<Types>(&returned));
    let (region, nodes) = module.create_body(&[]);
    let island = island(module, &ops, &returned, &[], &location, Position::End(nodes));
    // With no data to fetch, only the control token keeps the island from being pruned.
    let fetched = Values::from(&module.results(island)[..returned.len().max(1)]);
    let fetch = detached::<Fetch>(module, &fetched, &[], &location);
    module.insert(fetch, Position::End(nodes));
    let graph =
        module.create_op(Graph::def().into(), &[], &types, Attributes::new(), &[region], location);
    module.insert(graph, Position::Before(end));
    module.set_operands(end, &Values::from(module.results(graph)));
}

/// Replaces each graph with the ops of its islands, in order. Any other node is an error.
pub fn to_functional(module: &mut Module) -> Result<()> {
    graphs(module).into_iter().try_for_each(|graph| unwrap_graph(module, graph))
}

pub(super) fn unwrap_graph(module: &mut Module, graph: Op) -> Result<()> {
    let nodes = contents(module, graph);
    if let Some(&node) = nodes.iter().find(|&&node| !module.is::<Island>(node)) {
        let error = error!("{} has no functional form", module.name(node));
        return Err(error
            .help("run tf-functionalize-control-flow first")
            .at(module.location(node)));
    }
    for &node in &nodes {
        let control = module.results(node).last().map_or(&[][..], |&last| module.uses(last));
        let block = module.parent_block(node);
        if let Some(user) = control.iter().find(|user| module.parent_block(user.op) != block) {
            let error = error!("{} takes a control token where data belongs", module.name(user.op));
            return Err(error.at(module.location(user.op)));
        }
    }
    for node in nodes {
        for op in contents(module, node) {
            module.insert(op, Position::Before(graph));
        }
        let yielded = Values::from(module.operands(body(module, node).1));
        for (index, value) in yielded.into_iter().enumerate() {
            module.replace_uses(module.results(node)[index], value);
        }
    }
    let fetched = Values::from(split_controls(module, body(module, graph).1).0);
    let results: Values =
        (0..fetched.len()).map(|index| as_result(module, graph, index, fetched[index])).collect();
    module.replace_op(graph, &results);
    Ok(())
}

/// `value`, with the type that the users of the graph's result `index` know.
fn as_result(module: &mut Module, graph: Op, index: usize, value: Value) -> Value {
    let (ty, location) =
        (module.ty(module.results(graph)[index]).clone(), module.location(graph).clone());
    if *module.ty(value) == ty {
        return value;
    }
    let cast = detached::<crate::ops::Identity>(module, &[value], &[ty], &location);
    module.insert(cast, Position::Before(graph));
    module.results(cast)[0]
}
