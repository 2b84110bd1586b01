//! A loop over the slices of tensors.

use tenfold_ir::{Builder, DType, Dim, Op, Result, Type, Types, ValueMap, Values, ensure};
use tenfold_ir::{Tensor, error, family};

use crate::interpreter::{Data, Datum, Known, Run};
use crate::rules::{NEVER_FOLD, Rules, Style, op};
use crate::{Build, Expr};

family![Scan];

op! {
    /// Runs `body` on each slice of `inputs` along `dimension` and on the values that it carries,
    /// which start as `inits`. Gives the body's other results, stacked, and the last carried ones.
    Pure "chlo.scan" Scan(inputs: [Tensor], inits: [Tensor]) {
        dimension: usize,
        is_reverse: bool = false,
        is_associative: Option<bool>,
        scan_dim_size: Option<usize>,
    } regions(body) -> [results]
}

impl Scan {
    fn length(&self) -> Result<Dim> {
        let axis = self.dimension;
        self.inputs.iter().try_fold(Dim::from(self.scan_dim_size), |length, input| {
            ensure!(
                input.rank().is_some_and(|rank| axis < rank),
                "needs axis {axis} in each input"
            );
            length.merge(input.dim(axis)).ok_or_else(|| error!("needs inputs of one length"))
        })
    }

    /// The types of the slices that the body gives.
    fn output_slices(&self) -> Result<&[Type]> {
        let outputs = self.body.results.len().checked_sub(self.inits.len());
        Ok(&self.body.results
            [..outputs.ok_or_else(|| error!("needs a body that gives all it carries"))?])
    }

    fn inline_body<'b>(&self, b: &'b Builder, arguments: &[Expr<'b>]) -> Result<Vec<Expr<'b>>> {
        let (arguments, mut map) =
            (Expr::finish_all(arguments.iter().copied())?, ValueMap::default());
        let mut module = b.module_mut();
        let block = module.entry(self.body.region).ok_or_else(|| error!("needs a body"))?;
        map.insert_all(module.arguments(block), &arguments);
        let ops: Vec<Op> = module.ops(block).filter(|&op| module.next_op(op).is_some()).collect();
        for op in ops {
            module.clone_op(op, b.position(), &mut map);
        }
        Ok(map.get_all(module.returned(block)).iter().map(|value| b.expr(value)).collect())
    }
}

impl Rules for Scan {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        let (axis, length, outputs) = (self.dimension, self.length()?, self.output_slices()?);
        let slices = self.inputs.iter().map(|input| {
            let dims = input.shape().dims().unwrap_or_default();
            input.ty.with_shape(dims[..axis].iter().chain(&dims[axis + 1..]).copied().collect())
        });
        let carried: Vec<Type> = self.inits.iter().map(|init| init.ty.clone()).collect();
        let arguments: Vec<Type> = slices.chain(carried.iter().cloned()).collect();
        let returned = &self.body.results[outputs.len()..];
        for (found, expected) in [(&self.body.arguments[..], &arguments), (returned, &carried)] {
            ensure!(
                found.len() == expected.len()
                    && found.iter().zip(expected).all(|(a, b)| a.is_compatible(b)),
                "needs the types {expected:?} in its body, but got {found:?}"
            );
        }
        let stacked = outputs.iter().map(|slice| {
            let split = slice.shape().dims().and_then(|dims| dims.split_at_checked(axis));
            let (before, after) =
                split.ok_or_else(|| error!("cannot stack {slice} along axis {axis}"))?;
            Ok(slice.with_shape([before, &[length], after].concat()[..].into()))
        });
        stacked.chain(carried.into_iter().map(Ok)).collect()
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        let (axis, outputs) = (self.dimension, self.output_slices()?.len());
        let length = self.length()?.get().ok_or_else(|| error!("needs inputs of known length"))?;
        let inputs = self.inputs.data()?;
        let mut carried: Data = run.operands[inputs.len()..].into();
        let mut slices: Vec<Vec<Tensor>> = vec![Vec::new(); outputs];
        for step in 0..length {
            let index = if self.is_reverse { length - 1 - step } else { step };
            let arguments =
                inputs.iter().map(|input| slice_at(input, axis, index).map(Datum::from));
            let mut results = run.body(
                &self.body,
                arguments.chain(carried.into_iter().map(Ok)).collect::<Result<_>>()?,
            )?;
            for (slices, slice) in slices.iter_mut().zip(results.drain(..outputs)) {
                slices.push(slice.into_tensor()?);
            }
            carried = results;
        }
        let stacked = slices.iter().zip(self.declared.iter()).map(|(slices, ty)| {
            let (dims, dtype) =
                (ty.static_dims()?, ty.storage().ok_or_else(|| error!("cannot give a {ty}"))?);
            let inner: usize = dims[axis + 1..].iter().product();
            let element = |at: usize| {
                let (outer, index) = (at / inner / length, at / inner % length);
                slices[if self.is_reverse { length - 1 - index } else { index }]
                    .at(outer * inner + at % inner)
            };
            Ok(Tensor::from_fn(dtype, &dims, element)?.into())
        });
        stacked.chain(carried.into_iter().map(Ok)).collect()
    }

    fn cost(&self) -> usize {
        NEVER_FOLD
    }

    fn decompose(&self, b: &Builder) -> Result<Option<Values>> {
        let (axis, outputs) = (self.dimension, self.output_slices()?.len());
        let length = self.length()?.get().ok_or_else(|| error!("needs inputs of known length"))?;
        let mut state = vec![b.scalar(DType::I64, 0)];
        for ty in &self.declared[..outputs] {
            let dtype =
                ty.dtype().ok_or_else(|| error!("does not support results of type {ty}"))?;
            state.push(b.full(dtype, ty.static_dims()?, 0));
        }
        state.extend(self.inits.iter().map(|init| b.expr(init)));
        if length > 0 {
            state = b.while_loop(
                &state,
                |state| Ok(state[0].lt(length)),
                |state| {
                    let (step, (stacked, carried)) = (state[0], state[1..].split_at(outputs));
                    let index = if self.is_reverse { (length - 1) as i64 - step } else { step };
                    let starts = |x: Expr| -> Vec<Expr> {
                        (0..x.rank())
                            .map(|at| if at == axis { index } else { step.scalar_like(0) })
                            .collect()
                    };
                    let slices = self.inputs.iter().map(|input| {
                        let x = b.expr(input);
                        x.dynamic_slice(&starts(x), x.kept_dims(&[axis])).squeeze(axis)
                    });
                    let mut next = self.inline_body(
                        b,
                        &slices.chain(carried.iter().copied()).collect::<Vec<_>>(),
                    )?;
                    for (slice, &whole) in next.iter_mut().zip(stacked) {
                        *slice =
                            whole.dynamic_update_slice(slice.expand_dims(axis), &starts(whole));
                    }
                    next.insert(0, step + 1);
                    Ok(next)
                },
            )?;
        }
        Expr::finish_all(state[1..].iter().copied()).map(Some)
    }
}

fn slice_at(x: &Tensor, axis: usize, index: usize) -> Result<Tensor> {
    let (before, after) = (&x.shape()[..axis], &x.shape()[axis + 1..]);
    let (length, inner): (usize, usize) = (x.shape()[axis], after.iter().product());
    Ok(x.take(&[before, after].concat(), |at| (at / inner * length + index) * inner + at % inner)?)
}
