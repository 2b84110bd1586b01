//! LSTMs on integers. Each matrix has one scale, the last output has the integers of the result, and
//! the cell has 16 bits.

use tenfold_ir::{Attributes, Builder, DType, List, Module, Op, Result, Tensor, Type, Value};
use tenfold_quant::{Affine, Width};

use super::edit::{contents, element, element_of};
use super::kernels::{is_float, name};
use super::weights::round_rows;
use crate::file::INTERMEDIATES;
use crate::is_absent;
use crate::ops::{self, Activation};

const GATES: usize = 4;
/// Where the first gate's operands are.
const WEIGHTS: usize = 1;
const RECURRENT: usize = 5;
const BIASES: usize = 12;
/// Where the last output is. The cell follows it.
const STATE: usize = 18;
/// The kernel's cell reaches no further than 2 to this power.
const MOST_CELL_BITS: u32 = 6;

pub(super) struct Lstm {
    op: Op,
    pub last_output: Value,
    pub cell: Value,
    pub cell_type: Affine,
    /// Each gate that has weights, with its two matrices and its bias.
    gates: Vec<(usize, [Tensor; 3])>,
}

impl Lstm {
    /// `op`, if it has constant floats for weights, a state of its own, and no peepholes, projection
    /// or normalisation.
    pub fn of(module: &Module, op: Op) -> Option<Lstm> {
        let (lstm, operands) =
            (module.view::<ops::UnidirectionalSequenceLstm>(op)?, module.operands(op));
        let has = |place: usize| operands.get(place).is_some_and(|&it| !is_absent(module.ty(it)));
        let &[last_output, cell] = operands.get(STATE..STATE + 2)? else { return None };
        let maker = |state| module.defining_op(state).map(|op| name(module, op));
        let is_own =
            |state| matches!(maker(state), Some("state" | "fill")) && module.uses(state).len() == 1;
        let is_plain = lstm.fused_activation_function == Activation::Tanh
            && !lstm.diagonal_recurrent_tensors
            && !(9..BIASES).chain(BIASES + GATES..STATE).chain(STATE + 2..STATE + 6).any(has);
        (is_plain && is_float(module, operands[0]) && is_own(last_output) && is_own(cell))
            .then_some(())?;
        let floats = |place: usize| {
            let value = Some(operands[place]).filter(|&value| is_float(module, value))?;
            contents(module, value).ok().filter(|floats| !floats.is_empty())
        };
        let gate = |at: usize| {
            Some((at, [floats(WEIGHTS + at)?, floats(RECURRENT + at)?, floats(BIASES + at)?]))
        };
        let gates =
            (0..GATES).filter(|gate| has(WEIGHTS + gate)).map(gate).collect::<Option<_>>()?;
        // A cell that starts from zeros grows by at most 1 in a step.
        let steps = module.ty(operands[0]).shape().dim(usize::from(!lstm.time_major)).get();
        let steps = steps.filter(|_| maker(cell) == Some("fill")).unwrap_or(usize::MAX);
        let bits = steps.clamp(2, 1 << MOST_CELL_BITS).next_power_of_two().ilog2();
        let scale = 0.5_f32.powi(15 - bits as i32);
        let cell_type = Affine { scale, zero: 0, width: Width::Bits16 };
        Some(Lstm { op, last_output, cell, cell_type, gates })
    }

    /// Makes the weights and the state integers, for an input and an output of these types.
    pub fn quantize(&self, b: &Builder, [from, to]: [Affine; 2]) -> Result<()> {
        let set = |place: usize, stored: Tensor, scale: f32| -> Result<()> {
            let element = element(stored.dtype(), &[scale], 0, 0);
            let constant = crate::constant(b, stored, element)?;
            b.module_mut().set_operand(self.op, place, constant);
            Ok(())
        };
        for (gate, [weights, recurrent, bias]) in &self.gates {
            let (stored, scales) = round_rows(recurrent, recurrent.len())?;
            set(RECURRENT + gate, stored, scales[0])?;
            let (stored, scales) = round_rows(weights, weights.len())?;
            set(WEIGHTS + gate, stored, scales[0])?;
            let (step, floats) = (scales[0] * from.scale, bias.words::<f32>());
            let steps = floats.iter().map(|bias| (bias / step).round() as i32);
            set(BIASES + gate, Tensor::from_vec(bias.shape(), steps.collect())?, step)?;
        }
        let mut module = b.module_mut();
        for (state, affine) in [(self.last_output, to), (self.cell, self.cell_type)] {
            let ty = module.ty(state).with_element(element_of(affine));
            module.set_type(state, ty);
        }
        // The kernel reads only the last of these, which is the output before any projection.
        let inner = |element: Type| Attributes::new().with("type", Type::ranked(&[0], element));
        let elements = std::iter::repeat_n(DType::F32.into(), GATES).chain([element_of(to)]);
        let attributes = module.attributes_mut(self.op);
        attributes.set(INTERMEDIATES, List(elements.map(inner).collect()));
        attributes.set("asymmetric_quantize_inputs", false);
        Ok(())
    }
}
