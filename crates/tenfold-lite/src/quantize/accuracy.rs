//! Measures how far a quantized model is from the float one, and which layers are to blame.

use tenfold_ir::func::Function;
use tenfold_ir::{DType, Location, LocationKind, Module, Op, Result, Tensor, ensure};
use tenfold_quant::squared_distance;

use super::running::{self, Loader, Sample};

/// Adds up how far one output is from what it should be.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tally {
    /// The two sums whose quotient is the error, or its square.
    sums: [f64; 2],
    is_float: bool,
    /// The largest difference of two elements.
    pub largest: f64,
}

impl Tally {
    pub fn add(&mut self, expected: &Tensor, found: &Tensor) {
        self.is_float = expected.dtype().is_float();
        let (count, is_alike) = (expected.len() as f64, expected.shape() == found.shape());
        let floats = |it: &Tensor| it.cast(DType::F32).ok().filter(|_| is_alike);
        let floats = floats(expected).zip(floats(found));
        let floats = floats.as_ref().map(|(a, b)| (a.words::<f32>(), b.words::<f32>()));
        let sums = match &floats {
            Some((expected, found)) if self.is_float => squared_distance(expected, found),
            Some(_) => {
                let differs = |&at: &usize| expected.bits_at(at) != found.bits_at(at);
                [(0..expected.len()).filter(differs).count() as f64, count]
            }
            None if expected == found => [0.0, count],
            None => [count.max(1.0); 2],
        };
        self.sums = [self.sums[0] + sums[0], self.sums[1] + sums[1]];
        if let Some((expected, found)) = floats {
            let gaps = expected.iter().zip(&*found).map(|(a, b)| f64::from((a - b).abs()));
            self.largest = gaps.fold(self.largest, f64::max);
        }
    }

    /// The size of the differences over that of the expected values, both as root mean squares. For
    /// an output that is not of floats, the share of elements that differ.
    pub fn error(&self) -> f64 {
        let [distance, size] = self.sums;
        let share = if distance == 0.0 { 0.0 } else { distance / size };
        let error = if self.is_float { share.sqrt() } else { share };
        if error.is_nan() { f64::INFINITY } else { error }
    }
}

/// A layer, and the error that it adds.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Layer {
    /// The name of its node in the source, or else its place there.
    pub name: String,
    /// Its op, such as `tfl.conv_2d`.
    pub op: String,
    /// The error of the model's worst output, when only this layer is quantized.
    pub error: f64,
    /// Whether the model has it in floats.
    pub is_kept_in_float: bool,
}

impl Layer {
    pub(super) fn new(module: &Module, op: Op, error: f64) -> Layer {
        let name = node_name(module.location(op));
        Layer { name, op: module.name(op).into(), error, is_kept_in_float: false }
    }

    /// Whether `pattern` is its name or its op. A `*` at the end stands for any text.
    pub(super) fn answers_to(&self, pattern: &str) -> bool {
        [&self.name, &self.op, self.op.trim_start_matches("tfl.")].iter().any(|&own| {
            own == pattern || pattern.strip_suffix('*').is_some_and(|it| own.starts_with(it))
        })
    }
}

fn node_name(mut location: &Location) -> String {
    loop {
        location = match location.kind() {
            Some(LocationKind::Node { node, .. }) if !node.is_empty() => return node.to_string(),
            Some(LocationKind::Named { name, .. }) => return name.to_string(),
            Some(LocationKind::CallSite { callee, .. }) => callee,
            Some(LocationKind::Fused { locations, .. }) if !locations.is_empty() => &locations[0],
            _ => return location.to_string(),
        };
    }
}

/// What the float model gives for some of the samples.
pub(super) struct Reference<'a> {
    loader: Loader<'a>,
    signatures: Vec<(Function, Vec<&'a Sample>)>,
    /// For each signature and sample, the outputs.
    expected: Vec<Vec<Vec<Tensor>>>,
}

impl<'a> Reference<'a> {
    /// For up to `most` samples of each signature, evenly spread.
    pub fn new(
        loader: Loader<'a>,
        module: &Module,
        data: &[(Function, &'a [Sample])],
        most: usize,
    ) -> Result<Reference<'a>> {
        let signatures = data.iter().map(|it| (it.0, Sample::spread(it.1, most))).collect();
        let reference = Reference { loader, signatures, expected: Vec::new() };
        Ok(Reference { expected: reference.run(module)?, ..reference })
    }

    fn run(&self, module: &Module) -> Result<Vec<Vec<Vec<Tensor>>>> {
        let run = |(function, samples): &(Function, Vec<&Sample>)| {
            let returned = function.body(module).map(|body| module.returned(body));
            let returned = returned.unwrap_or_default();
            let call = running::load(self.loader, module.clone(), *function, returned)?;
            samples.iter().map(|it| call(&it.inputs).map_err(|error| it.blame(error))).collect()
        };
        self.signatures.iter().map(run).collect()
    }

    /// The error of the worst output of `module`.
    pub fn error_of(&self, module: &Module) -> Result<f64> {
        let mut worst = 0.0;
        for (expected, found) in self.expected.iter().zip(self.run(module)?) {
            let mut tallies = vec![Tally::default(); expected.first().map_or(0, Vec::len)];
            for (expected, found) in expected.iter().zip(found) {
                ensure!(expected.len() == found.len(), "the quantized model has other outputs");
                let pairs = expected.iter().zip(&found);
                tallies.iter_mut().zip(pairs).for_each(|(tally, (a, b))| tally.add(a, b));
            }
            worst = tallies.iter().map(Tally::error).fold(worst, f64::max);
        }
        Ok(worst)
    }
}

/// The fewest of `all` layers that a search by halves finds must stay in floats, for `holds` to be
/// true. It is false for none, and true for all.
pub(super) fn fewest_kept(all: usize, holds: impl Fn(usize) -> Result<bool>) -> Result<usize> {
    // Often a few will do, so the search doubles before it halves.
    let (mut fails, mut enough) = (0, 1);
    while enough < all && !holds(enough)? {
        (fails, enough) = (enough, 2 * enough);
    }
    enough = enough.min(all);
    while fails + 1 < enough {
        let middle = fails.midpoint(enough);
        *if holds(middle)? { &mut enough } else { &mut fails } = middle;
    }
    Ok(enough)
}
