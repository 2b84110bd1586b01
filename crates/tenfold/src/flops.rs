//! Counts the arithmetic in static StableHLO.

use tenfold_hlo::is_elementwise;
use tenfold_hlo::ops::{Convolution, DotGeneral, Reduce, ReduceWindow};
use tenfold_ir::{Dim, Module, Op, Value};

/// The floating-point operations in `module`, counting each region of a loop or branch once.
pub(crate) fn count(module: &Module) -> u64 {
    let ops = module.walk(module.root()).into_iter();
    ops.filter_map(|op| of_op(module, op)?.get())
        .fold(0, |sum, flops| sum.saturating_add(flops as u64))
}

fn of_op(module: &Module, op: Op) -> Option<Dim> {
    let elements = |value: &Value| module.ty(*value).shape().element_count();
    let (operand, results) = (module.operands(op).first()?, elements(module.results(op).first()?));
    if let Some(dot) = module.view::<DotGeneral>(op) {
        let summed = dot.dot_dimension_numbers.lhs_contracting_dimensions.iter();
        return Some(results * summed.map(|&axis| dot.lhs.dim(axis)).product::<Dim>() * 2_usize);
    }
    if let Some(convolution) = module.view::<Convolution>(op) {
        let features = convolution.dimension_numbers.kernel_output_feature_dimension;
        let summed = (0..convolution.rhs.rank()?).filter(|&axis| axis != features);
        return Some(
            results * summed.map(|axis| convolution.rhs.dim(axis)).product::<Dim>() * 2_usize,
        );
    }
    // A reduction's body is counted with the reduction.
    let is_in_reduction = module
        .parent_op(op)
        .is_some_and(|parent| module.is::<Reduce>(parent) || module.is::<ReduceWindow>(parent));
    let is_inexact =
        module.ty(*operand).dtype().is_some_and(|dtype| dtype.is_float() || dtype.is_complex());
    if is_in_reduction || !is_inexact {
        None
    } else if module.is::<Reduce>(op) {
        Some(elements(operand))
    } else if module.is::<ReduceWindow>(op) {
        let window: Vec<usize> = module.attributes(op).value("window_dimensions")?;
        Some(results * window.into_iter().map(Dim::from).product::<Dim>())
    } else {
        is_elementwise(module.def(op)?).then_some(results)
    }
}
