//! How cuDNN packs the weights of a recurrent network into one vector.
//!
//! For each layer and direction come a matrix for each gate's input, one for each gate's state and
//! perhaps a projection, all with a row for each output. The biases follow in the same order.

use tenfold_ir::attribute_enum;

use crate::ops::prelude::*;

attribute_enum! {
    /// The kind of cell.
    pub RnnMode { Relu = "rnn_relu", Tanh = "rnn_tanh", Lstm = "lstm", Gru = "gru" }
}

attribute_enum! {
    /// Whether the first layer multiplies its input by weights. `auto_select` does unless the
    /// input has as many features as there are units.
    pub RnnInputMode { Linear = "linear_input", Skip = "skip_input", Auto = "auto_select" }
}

attribute_enum! {
    /// Whether each layer also reads its input backwards.
    pub RnnDirection { Forward = "unidirectional", Both = "bidirectional" }
}

/// Declares an op with the attributes that describe a network, and `kind()` to gather them.
macro_rules! cudnn_op {
    ($(#[doc = $doc:literal])* $name:literal $view:ident($($operands:tt)*) { $($attributes:tt)* }
     $(projected by $projection:ident)? -> $($result:tt),+) => {
        op! {
            $(#[doc = $doc])*
            Pure $name $view($($operands)*) {
                rnn_mode: RnnMode = RnnMode::Lstm,
                input_mode: RnnInputMode = RnnInputMode::Linear,
                direction: RnnDirection = RnnDirection::Forward,
                dropout: f32 = 0.0,
                seed: i64 = 0,
                seed2: i64 = 0,
                $($projection: usize = 0,)?
                $($attributes)*
            } -> $($result),+
        }

        impl $view {
            fn kind(&self) -> Kind {
                let directions = if self.direction == RnnDirection::Both { 2 } else { 1 };
                let projection = [$(self.$projection,)? 0][0];
                Kind { mode: self.rnn_mode, input_mode: self.input_mode, directions, projection }
            }
        }
    };
}
pub(super) use cudnn_op;

#[derive(Clone, Copy)]
pub(super) struct Kind {
    pub mode: RnnMode,
    pub input_mode: RnnInputMode,
    pub directions: usize,
    /// The size to which an LSTM's output is projected, or 0.
    pub projection: usize,
}

impl Kind {
    pub fn gates(self) -> usize {
        match self.mode {
            RnnMode::Relu | RnnMode::Tanh => 1,
            RnnMode::Gru => 3,
            RnnMode::Lstm => 4,
        }
    }

    /// The packing for the sizes that operands hold, if they are constant.
    fn packing_of(self, [layers, units, inputs]: [&Operand; 3]) -> Result<Option<Packing>> {
        let size = |name, operand: &Operand| {
            operand.expect_one_element(name)?;
            operand.int().map(|size| to_size(name, size)).transpose()
        };
        match (size("num_layers", layers)?, size("num_units", units)?, size("input_size", inputs)?)
        {
            (Some(layers), Some(units), Some(inputs)) => {
                self.packing(layers, units, inputs).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn fixed_packing(self, sizes: [&Operand; 3]) -> Result<Packing> {
        let packing = self.packing_of(sizes)?;
        packing.ok_or_else(|| crate::ops::operands::depends_on_data("a network whose size"))
    }

    pub fn packing(self, layers: usize, units: usize, inputs: usize) -> Result<Packing> {
        // These keep every sum and product here from overflowing.
        const MOST_LAYERS: usize = 1 << 10;
        const MOST_UNITS: usize = 1 << 22;
        ensure!(
            (1..=MOST_LAYERS).contains(&layers)
                && [units, inputs].iter().all(|size| (1..=MOST_UNITS).contains(size)),
            "cannot make {layers} layers of {units} units for {inputs} inputs"
        );
        let projection = self.projection;
        let can_project = self.mode == RnnMode::Lstm && projection <= units;
        ensure!(
            projection == 0 || can_project,
            "cannot project {units} units of {} to {projection}",
            self.mode.name()
        );
        let skips_input = self.input_mode != RnnInputMode::Linear && inputs == units;
        ensure!(
            skips_input || self.input_mode != RnnInputMode::Skip,
            "can skip the input's weights only for {units} inputs, but got {inputs}"
        );
        let outputs = if projection > 0 { projection } else { units };
        let mut matrices = Vec::new();
        for layer in (0..layers * self.directions).map(|cell| cell / self.directions) {
            let first_inputs = if skips_input { 0 } else { inputs };
            let inputs = if layer == 0 { first_inputs } else { outputs * self.directions };
            matrices.extend(vec![[units, inputs]; self.gates()]);
            matrices.extend(vec![[units, outputs]; self.gates()]);
            matrices.extend((projection > 0).then_some([projection, units]));
        }
        Ok(Packing { matrices, biases: 2 * self.gates() * layers * self.directions, units })
    }
}

pub(super) struct Packing {
    pub matrices: Vec<[usize; 2]>,
    /// The number of bias vectors, each of `units`.
    pub biases: usize,
    pub units: usize,
}

impl Packing {
    pub fn len(&self) -> usize {
        self.shapes().map(|shape| shape.iter().product::<usize>()).sum()
    }

    fn shapes(&self) -> impl Iterator<Item = &[usize]> {
        let biases = std::iter::repeat_n(std::slice::from_ref(&self.units), self.biases);
        self.matrices.iter().map(|shape| &shape[..]).chain(biases)
    }

    /// As cuDNN does, this takes a vector that is longer than needed.
    pub fn expect_fits(&self, params: &Operand) -> Result<()> {
        params.expect_rank("params", 1)?;
        let (needed, found) = (self.len(), params.dim(0));
        ensure!(
            found.get().is_none_or(|found| found >= needed),
            "needs {needed} 'params', but got {found}"
        );
        Ok(())
    }

    fn expect_counts(&self, [weights, biases]: [usize; 2]) -> Result<()> {
        let needed = [self.matrices.len(), self.biases];
        ensure!(
            [weights, biases] == needed,
            "needs {} weights and {} biases, but got {weights} and {biases}",
            needed[0],
            needed[1]
        );
        Ok(())
    }

    /// The matrices, and then the biases.
    fn unpack<'b>(&self, params: Expr<'b>) -> Vec<Expr<'b>> {
        let mut end = 0;
        let part = |shape: &[usize]| {
            let start = end;
            end += shape.iter().product::<usize>();
            params.slice([start], [end]).reshape(shape)
        };
        self.shapes().map(part).collect()
    }
}

cudnn_op! {
    /// The length of the vector that holds all weights and biases of a network.
    "tf.CudnnRNNParamsSize" CudnnRNNParamsSize(num_layers: Index, num_units: Index, input_size: Index) {
        element "T": DType = DType::F32,
        size_type "S": DType => |op| derived::element_or(op, DType::I32),
    } projected by num_proj -> params_size
}

impl Rules for CudnnRNNParamsSize {
    fn infer(&self) -> Result<Type> {
        Ok(Type::ranked(&[1], self.size_type))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let packing =
            self.kind().fixed_packing([&self.num_layers, &self.num_units, &self.input_size])?;
        Ok(b.vector(self.size_type, [packing.len()]))
    }
}

macro_rules! conversions {
    ($($pack_name:literal $pack:ident, $unpack_name:literal $unpack:ident,
       { $($count:ident),+ } = [$weights:ident, $biases:ident] $($projection:ident)?;)*) => {$(
        cudnn_op! {
            /// Packs the weights and biases of a network into one vector.
            $pack_name $pack(num_layers: Index, num_units: Index, input_size: Index, weights: [T], biases: [T])
                { $($count: Option<usize>,)+ } $(projected by $projection)? -> params
        }

        impl Rules for $pack {
            fn infer(&self) -> Result<Type> {
                let packing = self.kind().packing_of([&self.num_layers, &self.num_units, &self.input_size])?;
                let parts: Vec<&Operand> = self.weights.iter().chain(&self.biases).collect();
                packed_type(packing, &parts)
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
                let parts = self.weights.iter().chain(&self.biases).map(|part| b.expr(part).flatten());
                Ok(b.concatenate(&parts.collect::<Vec<_>>(), 0))
            }
        }

        cudnn_op! {
            /// Unpacks the weights and biases of a network from one vector.
            $unpack_name $unpack(num_layers: Index, num_units: Index, input_size: Index, params: Float)
                { $($count: usize,)+ } $(projected by $projection)? -> [weights], [biases]
        }

        impl Rules for $unpack {
            fn infer(&self) -> Result<Vec<Type>> {
                let packing = self.kind().packing_of([&self.num_layers, &self.num_units, &self.input_size])?;
                unpacked_types(packing, &self.params, [self.$weights, self.$biases])
            }

            fn lower<'b>(&self, b: &'b Lowering) -> Result<Vec<Expr<'b>>> {
                let packing = self.kind().fixed_packing([&self.num_layers, &self.num_units, &self.input_size])?;
                Ok(packing.unpack(b.expr(&self.params)))
            }
        }
    )*};
}

conversions! {
    "tf.CudnnRNNCanonicalToParams" CudnnRNNCanonicalToParams,
    "tf.CudnnRNNParamsToCanonical" CudnnRNNParamsToCanonical,
    { num_params } = [num_params, num_params];

    "tf.CudnnRNNCanonicalToParamsV2" CudnnRNNCanonicalToParamsV2,
    "tf.CudnnRNNParamsToCanonicalV2" CudnnRNNParamsToCanonicalV2,
    { num_params_weights, num_params_biases } = [num_params_weights, num_params_biases] num_proj;
}

fn packed_type(packing: Option<Packing>, parts: &[&Operand]) -> Result<Type> {
    let Some(first) = parts.first() else { bail!("needs at least one weight") };
    let Some(packing) = packing else { return first.with_shape(Shape::of_rank(1)) };
    let (needed, found) = (packing.shapes().count(), parts.len());
    ensure!(needed == found, "needs {needed} weights and biases, but got {found}");
    for (index, (part, shape)) in parts.iter().zip(packing.shapes()).enumerate() {
        let fits = part.shape().element_count().is_compatible(shape.iter().product::<usize>());
        ensure!(fits, "needs parameter {index} to have shape {shape:?}, but got {}", part.shape());
    }
    first.with_dims([packing.len()])
}

fn unpacked_types(
    packing: Option<Packing>,
    params: &Operand,
    counts: [usize; 2],
) -> Result<Vec<Type>> {
    let Some(packing) = packing else {
        ensure!(
            counts.iter().all(|&count| count <= 1 << 15),
            "cannot give {counts:?} weights and biases"
        );
        let ranks = std::iter::repeat_n(2, counts[0]).chain(std::iter::repeat_n(1, counts[1]));
        return ranks.map(|rank| params.with_shape(Shape::of_rank(rank))).collect();
    };
    packing.expect_counts(counts)?;
    packing.expect_fits(params)?;
    packing.shapes().map(|shape| params.with_shape(shape.into())).collect()
}
