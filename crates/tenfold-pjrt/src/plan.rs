//! A compiled function: sends its inputs, runs it, and fetches and checks its results.

use std::sync::Arc;

use prost::Message;
use tenfold_hlo::interrupt;
use tenfold_ir::{DType, Dims, Result, Tensor, Type, ensure, error};

use crate::plugin::{DeviceBuffer, Executable};
use crate::program::{Checks, Program};
use crate::proto::{Optimized, Sharding, Shardings};
use crate::resident::{Parts, Residents, Weight};
use crate::sharding::Tiling;

/// A function compiled for inputs of fixed shapes. Several threads can run it at once.
pub struct Plan {
    executable: Executable,
    residents: Arc<Residents>,
    inputs: Vec<Tiling>,
    /// The arguments that follow the inputs.
    weights: Vec<Arc<Weight>>,
    /// The function's results, and then what the checks look at.
    results: Vec<Tiling>,
    checks: Checks,
}

impl Plan {
    pub(crate) fn new(
        executable: Executable,
        program: Program,
        residents: Arc<Residents>,
    ) -> Result<Plan> {
        let Program { module, main, weights, checks, .. } = program;
        let shardings = match executable.partitions() {
            1 => None,
            _ => {
                Optimized::decode(&executable.optimized()?[..])
                    .map_err(|cause| {
                        error!("cannot read the compiled program's shardings: {cause}")
                    })?
                    .module
            }
        };
        let Shardings { arguments, results } = shardings.unwrap_or_default();
        let results = match results {
            Some(tuple) if tuple.kind == Sharding::TUPLE => tuple.members,
            single => Vec::from_iter(single),
        };
        let mut inputs =
            tilings(&main.argument_types(&module), arguments, executable.partitions())?;
        let results = tilings(&main.result_types(&module), results, executable.partitions())?;
        let tiled = inputs.split_off(inputs.len() - weights.len());
        let weights = weights.iter().zip(&tiled);
        let weights = weights.map(|(weight, tiling)| residents.weight(&executable, weight, tiling));
        let weights = weights.collect::<Result<_>>()?;
        Ok(Plan { executable, residents, inputs, weights, results, checks })
    }

    pub fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (expected, count) = (self.inputs.len(), inputs.len());
        ensure!(expected == count, "expected {expected} inputs, but got {count}");
        interrupt::check()?;
        let send = |(position, (input, tiling)): (usize, (&Tensor, &Tiling))| {
            let (ty, given) = (Type::ranked(&tiling.whole, tiling.dtype), Type::of(input));
            ensure!(ty == given, "expected input {position} to be a {ty}, but got a {given}");
            self.residents.take(&self.executable, input, tiling)
        };
        let sent: Vec<Parts> =
            inputs.iter().zip(&self.inputs).enumerate().map(send).collect::<Result<_>>()?;
        let arguments = |partition: usize| -> Vec<&DeviceBuffer> {
            let all = sent.iter().chain(self.weights.iter().map(|weight| &weight.parts));
            all.map(|parts| &parts[partition]).collect()
        };
        let arguments = Vec::from_iter((0..self.executable.partitions()).map(arguments));
        let tiles: Vec<(DType, Dims)> =
            self.results.iter().map(|tiling| (tiling.dtype, tiling.tile.clone())).collect();
        let made = self.executable.run(&arguments, &tiles)?;
        interrupt::check()?;

        let mut made = Vec::from_iter(made.into_iter().map(Vec::into_iter));
        let parts = |_| -> Parts { made.iter_mut().flat_map(Iterator::next).collect() };
        let mut results = Vec::from_iter(self.results.iter().zip((0..tiles.len()).map(parts)));
        let fetch = |(tiling, parts): &(&Tiling, Parts)| tiling.join(|it| parts[it].download());
        let looked_at = results.split_off(results.len() - self.checks.result_count());
        self.checks.run(&|index| fetch(&looked_at[index]))?;
        let finish = |result: (&Tiling, Parts)| match fetch(&result)? {
            // Such a result is likely to come back as an input, as a variable does.
            tensor if self.inputs.contains(result.0) => {
                self.residents.keep(&self.executable, tensor, result.0, result.1)
            }
            tensor => Ok(tensor),
        };
        results.into_iter().map(finish).collect()
    }
}

fn tilings(types: &[Type], mut shardings: Vec<Sharding>, partitions: usize) -> Result<Vec<Tiling>> {
    if shardings.len() <= 1 {
        // One stands for all, and none for whole copies.
        shardings = vec![shardings.pop().unwrap_or_default(); types.len()];
    }
    ensure!(shardings.len() == types.len(), "the compiled program has other shardings than values");
    let tiling = |(ty, sharding): (&Type, &Sharding)| {
        let dtype = ty.storage().filter(|_| ty.is_tensor());
        let dtype = dtype.ok_or_else(|| error!("a {ty} cannot pass to or from a device"))?;
        Tiling::new(dtype, ty.static_dims()?, sharding, partitions)
    };
    types.iter().zip(&shardings).map(tiling).collect()
}
