//! Makes a loop over the steps of an LSTM one `UNIDIRECTIONAL_SEQUENCE_LSTM`. The loop is known by
//! what it computes. It must start from zeros, have no mask, and not give its last cell.
//!
//! The builtin keeps its state in variable tensors, which would carry over to the next call. So an
//! op in front of it fills them with zeros.

use tenfold_ir::{Attributes, Builder, DType, List, NewOp, Symbol, Type, Value, Values, func};

use super::axes::{packed, transposed};
use super::idioms::operand_of;
use super::node::{Node, number};
use super::sizes::is_length;
use crate::file::TENSORS;
use crate::raise::formulas::{Formulas, Term, Terms, attributes, finish_all};
use crate::{no_value, ops};

const SUMS: &[&str] = &["Add", "AddV2", "BiasAdd"];
/// How many ops back a gate is followed.
const DEEPEST: usize = 6;

/// A function of the loop.
struct Part {
    arguments: Values,
    results: Values,
}

struct Loop<'a, 'b> {
    n: &'a Node<'b>,
    test: Part,
    body: Part,
}

/// The terms whose sum a gate is. Each matrix has a column for each cell.
#[derive(Default)]
struct Gate<'b> {
    /// The place of the sequence among the loop's values, and the weights of its steps.
    input: Option<(usize, Term<'b>)>,
    recurrent: Option<Term<'b>>,
    bias: Option<Term<'b>>,
}

pub(super) fn fused(n: &Node) -> Option<Values> {
    matches!(n.name, "While" | "StatelessWhile").then_some(())?;
    let part = |role| {
        let (Symbol(name), module) = (n.attr(role)?, n.b.module());
        let body = func::find(&module, &name)?.body(&module)?;
        let is_pure = module.ops(body).all(|op| module.kind(op) != tenfold_ir::OpKind::Effectful);
        let (arguments, results) = (module.arguments(body).into(), module.returned(body).into());
        is_pure.then_some(Part { arguments, results })
    };
    let cycle = Loop { n, test: part("cond")?, body: part("body")? };
    (0..n.operands.len()).find_map(|output| cycle.lstm(output))
}

/// The operands of a commutative op with one of these names, in both orders.
fn sides(b: &Builder, value: Value, names: &[&str]) -> impl Iterator<Item = (Value, Value)> {
    let n = Node::of(b, value).filter(|n| names.contains(&n.name));
    n.into_iter().flat_map(|n| [(n.operands[0], n.operands[1]), (n.operands[1], n.operands[0])])
}

/// The `gate` and the `x` for which `value` is `sigmoid(gate) * x`.
fn gated(b: &Builder, value: Value) -> Option<(Value, Value)> {
    sides(b, value, &["Mul"]).find_map(|(gate, x)| Some((operand_of(b, gate, "Sigmoid")?, x)))
}

impl<'b> Loop<'_, 'b> {
    /// The builtin, if the loop's value at `output` is the output of an LSTM's cell.
    fn lstm(&self, output: usize) -> Option<Values> {
        let (b, Part { arguments, results }) = (self.n.b, &self.body);
        let (output_gate, squashed) = gated(b, results[output])?;
        let cell = operand_of(b, squashed, "Tanh")?;
        let place = results.iter().position(|&result| result == cell)?;
        let gates = sides(b, cell, SUMS).find_map(|(kept, added)| {
            let (forget, _) = gated(b, kept).filter(|&(_, old)| old == arguments[place])?;
            let (input, new) = gated(b, added)?;
            Some([input, forget, operand_of(b, new, "Tanh")?, output_gate])
        })?;
        let is_float = b.ty(cell).dtype() == Some(DType::F32);
        (is_float && self.starts_at_zero(output) && self.starts_at_zero(place)).then_some(())?;
        let width = i32::try_from(b.ty(cell).shape().dim(1).get()?).ok()?;

        let (mut sequence, mut operands) = (None, [vec![], vec![], vec![]]);
        for value in gates {
            let mut gate = Gate::default();
            self.collect(&mut gate, value, (0, width), output, DEEPEST)?;
            let (own, weights) = gate.input?;
            (*sequence.get_or_insert(own) == own).then_some(())?;
            operands[0].push(transposed(weights, &[1, 0]));
            operands[1].push(transposed(gate.recurrent?, &[1, 0]));
            operands[2]
                .push(gate.bias.unwrap_or_else(|| b.ints(&[width]).fill(b.term(cell).like(0))));
        }
        let sequence = sequence.filter(|&sequence| self.covers(sequence))?;
        let uses = (0..results.len()).map(|place| self.use_of(place, output, sequence));
        let uses: Vec<Use> = uses.collect::<Option<_>>()?;
        let outputs = builtin(self.n.x(sequence), operands, width)?;
        let last = |mask| {
            let bounds = [-1, 0, 1].map(|bound| b.ints(&[bound]));
            outputs.tf_with("StridedSlice", &bounds, attributes!().with(mask, 1_i64))
        };
        let result = |(place, kind): (usize, Use)| match kind {
            Use::Given => self.n.x(place),
            Use::Outputs => outputs,
            Use::LastOutput => last("shrink_axis_mask"),
            Use::ListOfLastOutput => last("end_mask"),
        };
        finish_all(uses.into_iter().enumerate().map(result).collect()).ok()
    }

    /// Adds to `gate` the terms of `value`, of which it has `width` columns from `first` on.
    fn collect(
        &self,
        gate: &mut Gate<'b>,
        value: Value,
        (first, width): (i32, i32),
        output: usize,
        depth: usize,
    ) -> Option<()> {
        let (b, depth) = (self.n.b, depth.checked_sub(1)?);
        let columns = |value| Some(b.literal(self.constant(value)?).columns(first, first + width));
        if let Some(bias) = columns(value) {
            (bias.ty().shape().to_static()?[..] == [width as usize]).then_some(())?;
            return gate.bias.replace(bias).is_none().then_some(());
        }
        let n = Node::of(b, value)?;
        match n.name {
            "Add" | "AddV2" | "BiasAdd" => n
                .operands
                .iter()
                .try_for_each(|&it| self.collect(gate, it, (first, width), output, depth)),
            "Split" if matches!(n.axis(0).ok()?, 1 | -1) && n.rank(1)? == 2 => {
                let place = n.results.iter().position(|&result| result == value)? as i32;
                let each = n.result().shape().dim(1).get()? as i32;
                self.collect(gate, n.operands[1], (first + place * each, width), output, depth)
            }
            "MatMul" if !n.is_set("transpose_a") && !n.is_set("transpose_b") => {
                let weights = columns(n.operands[1])?;
                (weights.ty().shape().dim(1) == width as usize).then_some(())?;
                if n.operands[0] == self.body.arguments[output] {
                    return gate.recurrent.replace(weights).is_none().then_some(());
                }
                let step = n.producer(0, &["GatherV2"]).filter(|it| it.rank(0) == Some(3))?;
                (step.axis(2).ok()? == 0 && self.counts(&self.body, step.operands[1]))
                    .then_some(())?;
                let sequence = self.unchanging(&self.body, step.operands[0])?;
                gate.input.replace((sequence, weights)).is_none().then_some(())
            }
            _ => None,
        }
    }

    /// The place of `value`, if it is an argument that the loop only hands on.
    fn unchanging(&self, part: &Part, value: Value) -> Option<usize> {
        let place = part.arguments.iter().position(|&argument| argument == value)?;
        (self.body.results[place] == self.body.arguments[place]).then_some(place)
    }

    /// A value of `part`, or what the loop was given for it.
    fn outside(&self, part: &Part, value: Value) -> Value {
        self.unchanging(part, value).map_or(value, |place| self.n.operands[place])
    }

    fn constant(&self, value: Value) -> Option<tenfold_ir::Elements> {
        self.n.b.constant(self.outside(&self.body, value))
    }

    /// Whether `value` is an argument that goes 0, 1, 2 and so on.
    fn counts(&self, part: &Part, value: Value) -> bool {
        let b = self.n.b;
        part.arguments.iter().position(|&argument| argument == value).is_some_and(|place| {
            let is_step =
                |(x, step)| x == self.body.arguments[place] && number(b, step) == Some(1.0);
            self.starts_at_zero(place) && sides(b, self.body.results[place], SUMS).any(is_step)
        })
    }

    fn starts_at_zero(&self, place: usize) -> bool {
        let fill = self.n.producer(place, &["Fill"]).map(|fill| fill.operands[1]);
        let value = self.n.b.constant(fill.unwrap_or(self.n.operands[place]));
        value.is_some_and(|value| value.stored().scalars().all(|it| it.is_zero()))
    }

    /// Whether the loop has just one round for each step of the sequence.
    fn covers(&self, sequence: usize) -> bool {
        let (b, test) = (self.n.b, self.test.results[0]);
        let both = Node::of(b, test).filter(|n| n.name == "LogicalAnd");
        both.map_or(vec![test], |both| both.operands.to_vec()).into_iter().all(|test| {
            Node::of(b, test).is_some_and(|test| {
                test.name == "Less"
                    && self.counts(&self.test, test.operands[0])
                    && is_length(
                        b,
                        self.outside(&self.test, test.operands[1]),
                        self.n.operands[sequence],
                    )
            })
        })
    }

    fn use_of(&self, place: usize, output: usize, sequence: usize) -> Option<Use> {
        let (n, Part { arguments, results }) = (self.n, &self.body);
        if n.b.module().uses(n.results[place]).is_empty() || results[place] == arguments[place] {
            return Some(Use::Given);
        }
        if results[place] == results[output] {
            return Some(Use::LastOutput);
        }
        let write =
            Node::of(n.b, results[place]).filter(|it| it.name == "XlaDynamicUpdateSlice")?;
        let buffer =
            operand_of(n.b, write.operands[0], "_ShapeBuffer").unwrap_or(write.operands[0]);
        let item = write
            .producer(1, &["ExpandDims", "Reshape"])
            .filter(|it| it.result().shape().dim(0) == 1)?;
        (buffer == arguments[place] && item.operands[0] == results[output]).then_some(())?;
        if n.ty(place).shape().dim(0) == 1 {
            return Some(Use::ListOfLastOutput);
        }
        let time = write.producer(2, &["ConcatV2"])?.producer(0, &["ExpandDims", "Reshape"])?;
        let is_as_long = match n.producer(place, &["_NewBuffer"]) {
            Some(new) => is_length(n.b, new.operands[0], n.operands[sequence]),
            None => {
                let length = n.ty(place).shape().dim(0);
                length.is_known() && length == n.ty(sequence).shape().dim(0)
            }
        };
        (is_as_long && self.counts(&self.body, time.operands[0])).then_some(Use::Outputs)
    }
}

/// What one of the loop's results is.
enum Use {
    /// What the loop was given, or else unused.
    Given,
    Outputs,
    LastOutput,
    ListOfLastOutput,
}

/// `gates` holds the weights, the recurrent weights and the biases of the four gates.
fn builtin<'b>(sequence: Term<'b>, gates: [Vec<Term<'b>>; 3], width: i32) -> Option<Term<'b>> {
    let (b, ty) = (sequence.builder(), sequence.ty());
    let shape = [ty.shape().dim(0), ty.shape().dim(1), (width as usize).into()];
    let typed = |dims: &[tenfold_ir::Dim]| Type::tensor(dims.into(), DType::F32);
    let zeros =
        finish_all(vec![packed(b, &[sequence.length(1), b.int(width)]), sequence.like(0)]).ok()?;
    let state = || {
        // A name of its own also keeps it from being merged with another.
        let name = tenfold_ir::Name::from(format!("state_{}", b.module().ops_created()));
        let record = Attributes::new().with("is_variable", true).with("name", name);
        let fill = NewOp::new::<ops::Fill>(&zeros).attribute(TENSORS, List::from([record]));
        b.build_one(fill.result(typed(&shape[1..]))).ok().map(|state| b.term(state))
    };
    let (none, [weights, recurrent, biases]) = (b.term(no_value(b).ok()?), gates);
    let state = [state()?, state()?];
    let operands: [&[Term]; 8] =
        [&[sequence], &weights, &recurrent, &[none; 3], &biases, &[none; 2], &state, &[none; 4]];
    let op = NewOp::new::<ops::UnidirectionalSequenceLstm>(&finish_all(operands.concat()).ok()?)
        .attribute("fused_activation_function", ops::Activation::Tanh)
        .attribute("time_major", true);
    b.build_one(op.result(typed(&shape))).ok().map(|outputs| b.term(outputs))
}
