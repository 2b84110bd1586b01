//! Translates StableHLO into the graph. An op, element type or attribute that no kernel serves
//! becomes a node that runs the op's reference loop, so every verified program has a plan.

mod backward;
mod control_flow;
mod elementwise;
mod integer;
mod movement;
mod product;
mod quantized;
mod reduce;
mod scatter;
mod selection;
mod window;

use cranelift_entity::SecondaryMap;
use tenfold_hlo::interpreter::captured_values;
use tenfold_ir::func::Function;
use tenfold_ir::{
    AttributeValue, Block, Context, MAX_DEPTH, MAX_OPS, Module, Op, OpKind, Result, SymbolTable,
    Type, Value,
};
use tenfold_ir::{ensure, error};
use tenfold_kernels::Isa;
use tenfold_tensor::{DType, Dims, Tensor};

use crate::graph::{Graph, Interpreted, NodeOp};
use crate::view::View;

/// The graph of `function`, and its results.
pub fn function(isa: Isa, module: &Module, function: Function) -> Result<(Graph, Vec<View>)> {
    let body =
        function.body(module).ok_or_else(|| error!("@{} has no body", function.name(module)))?;
    let scope = module.parent_op(function.0).unwrap_or(module.root());
    let mut translator = Translator {
        module,
        symbols: SymbolTable::new(module, scope),
        graph: Graph::new(isa),
        views: SecondaryMap::new(),
        open_blocks: Vec::new(),
        ops_seen: 0,
    };
    let types = function.argument_types(module);
    let arguments: Vec<View> = types
        .iter()
        .enumerate()
        .map(|(index, ty)| translator.node_of_type(NodeOp::Argument(index), None, ty))
        .collect();
    let results = translator.block(body, &arguments)?;
    Ok((translator.graph, results))
}

struct Translator<'a> {
    module: &'a Module,
    symbols: SymbolTable,
    graph: Graph,
    views: SecondaryMap<Value, Option<View>>,
    /// The blocks being translated, from the function's own inwards.
    open_blocks: Vec<Block>,
    ops_seen: usize,
}

/// An op with one result, whose operands and result are plain tensors that are not empty.
struct Plain<'a> {
    module: &'a Module,
    op: Op,
    inputs: &'a [View],
    dtype: DType,
    dims: Dims,
}

impl Plain<'_> {
    fn attribute<T: AttributeValue>(&self, name: &str) -> Option<T> {
        self.module.attributes(self.op).value(name)
    }
}

/// The element type and sizes of a value that the arena can hold.
fn dense_form(ty: &Type) -> Option<(DType, Dims)> {
    let dtype = ty.storage().filter(|&dtype| ty.is_tensor() && dtype != DType::String)?;
    Some((dtype, ty.shape().to_static()?))
}

impl Translator<'_> {
    /// Translates the ops of `block`, and gives what it returns.
    fn block(&mut self, block: Block, arguments: &[View]) -> Result<Vec<View>> {
        let module = self.module;
        ensure!(
            self.open_blocks.len() < MAX_DEPTH,
            "calls and regions nest more than {MAX_DEPTH} deep"
        );
        self.open_blocks.push(block);
        self.define(module.arguments(block), arguments.iter().cloned());
        for op in module.ops(block).filter(|&op| module.kind(op) != OpKind::Terminator) {
            self.graph.location = module.location(op).clone();
            let results = self.op(op).at(module.location(op))?;
            self.define(module.results(op), results);
        }
        self.open_blocks.pop();
        self.views_of(module.returned(block))
    }

    fn define(&mut self, values: &[Value], views: impl IntoIterator<Item = View>) {
        values.iter().zip(views).for_each(|(&value, view)| self.views[value] = Some(view));
    }

    fn views_of(&self, values: &[Value]) -> Result<Vec<View>> {
        values
            .iter()
            .map(|&value| {
                self.views[value]
                    .clone()
                    .ok_or_else(|| error!("a value is used before its definition"))
            })
            .collect()
    }

    fn op(&mut self, op: Op) -> Result<Vec<View>> {
        self.ops_seen += 1;
        ensure!(
            self.ops_seen <= MAX_OPS,
            "the program has more than {MAX_OPS} ops once its calls are expanded"
        );
        ensure!(self.module.def(op).is_some(), "{} is not a supported op", self.module.name(op));
        let inputs = self.views_of(self.module.operands(op))?;
        if self.module.name(op) == "tenfold.check" && self.graph.always_holds(&inputs[0]) {
            return Ok(Vec::new());
        }
        if let Some(results) = self
            .control_flow(op, &inputs)?
            .or_else(|| self.selection(op, &inputs))
            .or_else(|| self.top_k(op, &inputs))
        {
            return Ok(results);
        }
        match self.single_result(op, &inputs) {
            Some(result) => Ok(vec![result]),
            None => self.interpret(op),
        }
    }

    fn single_result(&mut self, op: Op, inputs: &[View]) -> Option<View> {
        let (module, graph) = (self.module, &mut self.graph);
        let &[result] = module.results(op) else { return None };
        let (dtype, dims) = dense_form(module.ty(result))?;
        if dims.contains(&0) && !module.has_effects(op) {
            return Some(graph.constant(Tensor::filled(dtype, &dims, |_| {}).ok()?));
        }
        if let Some(elements) = module.constant(result) {
            let stored = graph.constant(elements.stored().clone());
            return Some(if elements.is_splat() {
                stored.with_axes([]).broadcast(&dims, [])
            } else {
                stored
            });
        }
        let is_plain = |&value: &Value| module.ty(value).dtype().is_some();
        let name = module.name(op);
        let has_elements = |input: &View| {
            graph.node(input).dtype.is_some()
                && (input.len() > 0 || name == "stablehlo.concatenate")
        };
        inputs.iter().all(has_elements).then_some(())?;
        let plain = Plain { module, op, inputs, dtype, dims };
        if !module.operands(op).iter().chain([&result]).all(is_plain) {
            return quantized::translate(graph, name, &plain)
                .filter(|view| view.dims() == plain.dims);
        }
        let families = [
            elementwise::translate,
            backward::translate,
            integer::translate,
            movement::translate,
            product::translate,
            reduce::translate,
            scatter::translate,
        ];
        families
            .iter()
            .find_map(|translate| translate(graph, name, &plain))
            .filter(|view| view.dims() == plain.dims)
    }

    fn interpret(&mut self, op: Op) -> Result<Vec<View>> {
        let module = self.module;
        let values = [module.operands(op), &captured_values(module, op)].concat();
        let is_check = module.name(op) == "tenfold.check";
        let mut inputs = self.views_of(&values)?;
        if is_check && self.graph.node(&inputs[0]).dtype.is_some() {
            inputs[0] = self.graph.make_dense(&inputs[0]);
        }
        let mut interpreted = Interpreted {
            op,
            values,
            results: Vec::new(),
            has_effects: module.has_effects(op),
            is_check,
        };
        let node = self.graph.add_opaque(NodeOp::Result, inputs);
        let results = module.results(op).iter();
        let results: Vec<View> = results
            .map(|&value| self.node_of_type(NodeOp::Result, Some(node.clone()), module.ty(value)))
            .collect();
        interpreted.results = results.clone();
        self.graph.nodes[node.node].op = NodeOp::Interpreted(Box::new(interpreted));
        Ok(results)
    }

    fn node_of_type(&mut self, op: NodeOp, input: Option<View>, ty: &Type) -> View {
        match dense_form(ty) {
            Some((dtype, dims)) => self.graph.add(op, input, dtype, &dims),
            None => self.graph.add_opaque(op, input),
        }
    }
}
