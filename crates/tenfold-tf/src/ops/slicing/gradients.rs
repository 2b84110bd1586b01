//! The gradients of slices. One whose place moves, as in a loop, is added to its sum in place.

use tenfold_ir::reverse::Contribution;

use crate::gradient::Part;
use crate::ops::prelude::*;

gradients! { |op, g|
    Slice(x, begin) -> y => {
        let before = begin.cast(DType::I32);
        let after = x.shape() - y.shape() - before;
        g.call("Pad", &[before.named("Pack", &[after], |new| new.attribute("axis", 1_i64))])
    };
    StridedSlice(x, begin, end, strides) => match begin.known_ints() {
        Some(_) => {
            let operands = [x.shape().cast_like(begin), begin, end, strides, g];
            Contribution::Whole(op.like("StridedSliceGrad", &operands).finish()?)
        }
        None => Contribution::Part(Part::Slice {
            bounds: [begin.finish()?, end.finish()?, strides.finish()?],
            masks: op.shared_with(<super::StridedSlice as tenfold_ir::Declared>::def()),
            values: g.finish()?,
        }),
    };
    TensorStridedSliceUpdate(_, begin, end, strides, value) => {
        let part = op.like("StridedSlice", &[g, begin, end, strides]);
        let rest = op.like(op.name, &[g, begin, end, strides, value.zeros()]);
        (rest, [(); 3], part.sum_to(value, part.ty().shape()).reshape_like(value))
    };
    XlaDynamicSlice(x, starts) => x.zeros().call("XlaDynamicUpdateSlice", &[g, starts]);
    XlaDynamicUpdateSlice(_, update, starts) => (
        g.call(op.name, &[update.zeros(), starts]),
        g.call("XlaDynamicSlice", &[starts, update.shape().cast_like(starts)]),
    );
}
