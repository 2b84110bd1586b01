//! Ops that pick elements by their values, so that data decides the shapes of their results.

use super::prelude::*;

family![Where];

host_op! {
    /// The coordinates of the elements of `input` that are not zero, in row-major order.
    Pure "tf.Where" Where(input: Tensor) -> index
}

impl HostRules for Where {
    fn verify(&self) -> Result<()> {
        ensure!(self.input.dtype()? != DType::String, "needs numbers or booleans, but got strings");
        self.input.expect_rank_at_least("input", 1)?;
        Ok(())
    }

    fn infer(&self) -> Result<Type> {
        Ok(Type::tensor([Dim::UNKNOWN, self.input.rank().into()][..].into(), DType::I64))
    }

    fn run(&self, _: &Host) -> Result<Tensor> {
        let input = self.input.data()?.cast(DType::Bool)?;
        let (flags, shape) = (input.as_slice::<bool>()?, input.shape());
        let count = flags.iter().filter(|&&flag| flag).count();
        let length = tenfold_tensor::element_count(&[count, shape.len()])?;
        tenfold_tensor::limits::check_allocation(length, size_of::<i64>())?;
        let strides = tenfold_tensor::row_major_strides(shape);
        let mut coordinates = Vec::with_capacity(length);
        for position in (0..flags.len()).filter(|&position| flags[position]) {
            let along = |(stride, size): (&usize, &usize)| (position / stride % size) as i64;
            coordinates.extend(strides.iter().zip(shape).map(along));
        }
        Ok(Tensor::from_vec(&[count, shape.len()], coordinates)?)
    }
}
