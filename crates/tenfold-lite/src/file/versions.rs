//! Which version of an op a runtime needs. A kernel's version went up whenever it learnt a new
//! element type, rank or option, and a runtime refuses versions above its own.

use tenfold_ir::DType::{self, *};
use tenfold_ir::{Attribute, Module, Op, Type};

use Test::*;

/// Something that is true of an op.
enum Test {
    Always,
    /// The first operand has one of these element types.
    Of(&'static [DType]),
    /// The operand at this place has the element type.
    In(usize, DType),
    /// A result has the element type.
    Out(DType),
    /// An operand or a result has one of these element types.
    Any(&'static [DType]),
    /// The first operand is float, and the one at this place is int8.
    Hybrid(usize),
    /// The operand at this place has a scale for each channel.
    PerChannel(usize),
    /// The first operand is not quantized.
    Plain,
    RankAbove(usize),
    /// The first two operands have different shapes, and one has a rank above 4.
    WideBroadcast,
    /// The op has this attribute, and not with its default.
    Sets(&'static str),
    Both(&'static Test, &'static Test),
    Other(fn(&Facts) -> bool),
}

const INT8: Test = Of(&[I8]);
const INT16: Test = Of(&[I16]);
const ASYMMETRIC: Test = Sets("asymmetric_quantize_inputs");
const BIAS_TYPE: Test =
    Other(|op| op.attribute("quantized_bias_type").is_some_and(|ty| ty.to() != Some(F32)));

/// For some ops, their tests: the first that holds gives the version, which is otherwise 1.
#[rustfmt::skip]
const VERSIONS: &[(&str, &[(Test, i32)])] = &[
    ("conv_2d", &[
        (Both(&INT16, &BIAS_TYPE), 8), (Both(&INT8, &In(1, I4)), 7), (Other(is_grouped), 6),
        (Both(&Hybrid(1), &PerChannel(1)), 5), (INT16, 4), (INT8, 3), (Hybrid(1), 2),
    ]),
    ("depthwise_conv_2d", &[
        (Both(&INT8, &In(1, I4)), 7), (Both(&Hybrid(1), &PerChannel(1)), 6), (INT16, 5),
        (Hybrid(1), 4), (INT8, 3), (Sets("dilation_w_factor"), 2), (Sets("dilation_h_factor"), 2),
    ]),
    ("transpose_conv", &[
        (Both(&In(2, I16), &BIAS_TYPE), 5), (Sets("fused_activation_function"), 4),
        (Other(|op| op.operand(3).is_some()), 3), (In(1, I8), 2),
    ]),
    ("fully_connected", &[
        (Sets("quant_spec"), 15), (In(1, I2), 14), (Both(&INT16, &In(1, I4)), 13),
        (Both(&Hybrid(1), &PerChannel(1)), 12), (Both(&INT16, &BIAS_TYPE), 11),
        (Both(&INT8, &In(1, I4)), 10), (Both(&Hybrid(1), &ASYMMETRIC), 9),
        (Other(has_sparse_weights), 8), (INT16, 7), (Sets("keep_num_dims"), 5), (INT8, 4),
        (Hybrid(1), 3), (Sets("weights_format"), 2),
    ]),
    ("batch_matmul", &[(Both(&Hybrid(1), &ASYMMETRIC), 4), (INT16, 3), (INT8, 2)]),
    ("embedding_lookup", &[(In(1, I2), 5), (In(1, I4), 4), (PerChannel(1), 4)]),
    ("svdf", &[(Both(&Hybrid(1), &ASYMMETRIC), 4), (INT8, 3), (Hybrid(1), 2)]),
    ("rnn unidirectional_sequence_rnn bidirectional_sequence_rnn", &[
        (Both(&Hybrid(1), &ASYMMETRIC), 3), (Hybrid(1), 2),
    ]),
    ("lstm", &[(INT16, 5), (Both(&Hybrid(2), &ASYMMETRIC), 4), (Hybrid(2), 3), (Sets("kernel_type"), 2)]),
    ("unidirectional_sequence_lstm bidirectional_sequence_lstm", &[
        (INT16, 5), (Sets("diagonal_recurrent_tensors"), 4), (Both(&Hybrid(2), &ASYMMETRIC), 3),
        (Hybrid(2), 2),
    ]),

    ("add", &[
        (Of(&[F16]), 6), (Both(&INT16, &Plain), 5), (Of(&[I64]), 4),
        (Both(&INT16, &Sets("pot_scale_int16")), 3), (INT8, 2),
    ]),
    ("sub", &[(Both(&INT16, &Sets("pot_scale_int16")), 5), (Of(&[I64]), 4), (WideBroadcast, 3), (INT8, 2)]),
    ("mul", &[
        (Of(&[F16]), 8), (Both(&INT16, &Plain), 7), (Of(&[U32]), 7), (Of(&[C64]), 6),
        (Of(&[I64]), 5), (INT16, 4), (Other(scales_up), 3), (INT8, 2),
    ]),
    ("div", &[(WideBroadcast, 2)]),
    ("maximum minimum", &[(INT16, 4), (WideBroadcast, 3), (INT8, 2)]),
    ("floor_div", &[(Of(&[I8, I16]), 3), (Of(&[F32]), 2)]),
    ("floor_mod exp log sqrt reduce_prod", &[(Of(&[I8, I16]), 2)]),
    ("equal", &[(INT16, 5), (Of(&[String]), 3), (INT8, 2)]),
    ("not_equal", &[(INT16, 4), (Of(&[String]), 3), (INT8, 2)]),
    ("select", &[(RankAbove(4), 3)]),
    ("abs", &[(Of(&[I32]), 5), (Both(&INT16, &Plain), 4), (INT16, 3), (Of(&[I8, U8]), 2)]),
    ("relu", &[(INT16, 3), (Of(&[I8, U8]), 2)]),
    ("gelu", &[(Of(&[I8, U8]), 2)]),
    ("leaky_relu", &[(INT16, 2)]),
    ("sign", &[(Of(&[I32]), 2)]),
    ("sin cos", &[(Of(&[F16]), 2)]),
    ("average_pool_2d max_pool_2d tanh logistic less greater_equal softmax mean mirror_pad \
      reduce_max reduce_min relu6 rsqrt", &[(INT16, 3), (INT8, 2)]),
    ("space_to_depth depth_to_space split_v sum log_softmax greater less_equal \
      squared_difference l2_normalization", &[(INT8, 2)]),
    ("arg_max arg_min", &[(Of(&[Bool]), 3), (INT8, 2)]),
    ("topk_v2", &[(Any(&[I16]), 3), (INT8, 2)]),

    ("cast", &[
        (Any(&[I2, U4]), 8), (Any(&[BF16]), 7), (Of(&[I4]), 6), (Any(&[F16, F64]), 5),
        (Any(&[U16]), 4), (Any(&[I8]), 3), (Any(&[U32]), 2),
    ]),
    ("dequantize", &[
        (Of(&[U4]), 8), (Of(&[I2]), 7), (Of(&[I4]), 6), (Both(&INT8, &PerChannel(0)), 5),
        (Of(&[I16, F16]), 3), (INT8, 2),
    ]),
    ("quantize", &[(Any(&[U4]), 5), (Any(&[I4]), 4), (Other(gives_channels), 3), (Out(I16), 2)]),
    ("fake_quant", &[(Sets("narrow_range"), 2)]),

    ("transpose", &[
        (Of(&[F16]), 9), (RankAbove(6), 8), (Of(&[BF16]), 8), (Of(&[I4]), 7), (RankAbove(5), 6),
        (INT16, 5), (RankAbove(4), 4), (Of(&[Bool]), 3), (INT8, 2),
    ]),
    ("slice", &[(Of(&[I4]), 7), (Of(&[U32]), 6), (RankAbove(4), 5), (INT16, 4), (Of(&[String]), 3), (INT8, 2)]),
    ("strided_slice", &[
        (Sets("offset"), 8), (Of(&[U32]), 7), (Sets("ellipsis_mask"), 6), (Sets("new_axis_mask"), 6),
        (Of(&[String]), 5), (RankAbove(4), 4), (Of(&[Bool]), 3), (INT8, 2),
    ]),
    ("dynamic_update_slice", &[(Of(&[BF16]), 6), (Of(&[I4]), 5), (INT16, 4), (Of(&[F16]), 3), (In(2, I64), 2)]),
    ("gather", &[(Of(&[I4]), 7), (In(1, I16), 6), (Sets("batch_dims"), 5), (INT16, 4), (Of(&[Bool]), 3), (INT8, 2)]),
    ("gather_nd", &[(Of(&[Bool]), 5), (In(1, I16), 4), (INT16, 3), (Of(&[String]), 2)]),
    ("concatenation", &[(Of(&[I4]), 5), (Of(&[U32]), 4), (INT16, 3), (INT8, 2)]),
    ("pack", &[(Of(&[U32]), 4), (INT16, 3), (INT8, 2)]),
    ("unpack", &[(Of(&[F16, BF16]), 5), (INT16, 4), (Of(&[Bool]), 3), (Of(&[I8, U8]), 2)]),
    ("split", &[(In(1, I16), 4), (In(1, I32), 3), (In(1, I8), 2)]),
    ("pad padv2", &[(Of(&[Bool]), 5), (RankAbove(4), 4), (INT16, 3), (INT8, 2)]),
    ("reverse_v2", &[(INT8, 3), (Of(&[Bool]), 2)]),
    ("tile", &[(INT8, 3), (Of(&[String]), 2)]),
    ("squeeze", &[(Of(&[String]), 2)]),
    ("broadcast_to", &[(Of(&[I8, I16]), 3), (Always, 2)]),
    ("space_to_batch_nd batch_to_space_nd", &[(INT16, 4), (Other(|op| op.rank(0) != 4), 3), (INT8, 2)]),
    ("resize_bilinear", &[(INT16, 4), (Sets("half_pixel_centers"), 3), (INT8, 2)]),
    ("resize_nearest_neighbor", &[(INT16, 4), (Sets("half_pixel_centers"), 3), (Sets("align_corners"), 3), (INT8, 2)]),
    ("fill", &[(Out(F16), 4), (Out(I8), 3), (Out(I16), 3), (Out(Bool), 2), (Out(String), 2)]),
    ("range", &[(Of(&[I64]), 2)]),
    ("sparse_to_dense", &[(Out(I8), 3), (Out(U8), 3), (Out(I64), 2)]),
    ("where", &[(Of(&[Bool]), 1), (Always, 2)]),
];

/// The lowest version of `op` that can run it.
pub fn lowest_version(module: &Module, op: Op) -> i32 {
    static BY_NAME: std::sync::LazyLock<rustc_hash::FxHashMap<&str, &[(Test, i32)]>> =
        std::sync::LazyLock::new(|| {
            let each = |&(names, tests): &(&'static str, _)| {
                names.split_whitespace().map(move |name| (name, tests))
            };
            VERSIONS.iter().flat_map(each).collect()
        });
    let tests = module.name(op).strip_prefix("tfl.").and_then(|name| BY_NAME.get(name).copied());
    let facts = Facts { module, op };
    tests.unwrap_or_default().iter().find(|(test, _)| facts.pass(test)).map_or(1, |entry| entry.1)
}

struct Facts<'a> {
    module: &'a Module,
    op: Op,
}

impl Facts<'_> {
    fn operand(&self, place: usize) -> Option<&Type> {
        let value = self.module.operands(self.op).get(place)?;
        Some(self.module.ty(*value)).filter(|ty| ty.is_tensor())
    }

    fn results(&self) -> impl Iterator<Item = &Type> {
        self.module.results(self.op).iter().map(|&value| self.module.ty(value))
    }

    fn rank(&self, place: usize) -> usize {
        self.operand(place).and_then(|ty| ty.shape().rank()).unwrap_or(0)
    }

    fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.module.attributes(self.op).get(name)
    }

    fn is_default(&self, name: &str, value: &Attribute) -> bool {
        let declared = self.module.def(self.op).and_then(|def| def.attribute(name));
        let default = declared.and_then(|declared| match declared.fallback {
            tenfold_ir::Fallback::Default(default) => default(),
            _ => None,
        });
        match (value, default) {
            (Attribute::Int(value, _), Some(Attribute::Int(default, _))) => *value == default,
            (value, default) => Some(value) == default.as_ref(),
        }
    }

    fn pass(&self, test: &Test) -> bool {
        let element = |place| self.operand(place).and_then(Type::storage);
        let among = |dtypes: &[DType], found: Option<DType>| {
            found.is_some_and(|found| dtypes.contains(&found))
        };
        match *test {
            Always => true,
            Of(dtypes) => among(dtypes, element(0)),
            In(place, dtype) => element(place) == Some(dtype),
            Out(dtype) => self.results().any(|ty| ty.storage() == Some(dtype)),
            Any(dtypes) => (0..self.module.operands(self.op).len())
                .map(element)
                .chain(self.results().map(Type::storage))
                .any(|found| among(dtypes, found)),
            Hybrid(place) => element(0) == Some(F32) && element(place) == Some(I8),
            PerChannel(place) => self.operand(place).is_some_and(has_channels),
            Plain => self.operand(0).and_then(Type::quantized).is_none(),
            RankAbove(rank) => self.rank(0) > rank,
            WideBroadcast => {
                self.operand(0).map(Type::shape) != self.operand(1).map(Type::shape)
                    && self.rank(0).max(self.rank(1)) > 4
            }
            Sets(name) => self.attribute(name).is_some_and(|value| !self.is_default(name, value)),
            Both(first, second) => self.pass(first) && self.pass(second),
            Other(holds) => holds(self),
        }
    }
}

fn has_channels(ty: &Type) -> bool {
    ty.quantized().is_some_and(|quantized| quantized.scales.len() > 1)
}

fn gives_channels(op: &Facts) -> bool {
    op.results().any(has_channels)
}

fn is_grouped(op: &Facts) -> bool {
    let channels = |place| op.operand(place).and_then(|ty| ty.shape().dim(3).get());
    channels(0).zip(channels(1)).is_some_and(|(input, filter)| input != filter)
}

fn has_sparse_weights(op: &Facts) -> bool {
    let weights = op.module.operands(op.op).get(1).and_then(|&value| op.module.defining_op(value));
    weights.is_some_and(|weights| op.module.is::<crate::ops::PseudoSparseConst>(weights))
}

fn scales_up(op: &Facts) -> bool {
    let scale = |ty: Option<&Type>| Some(ty?.quantized()?.scales.first()?.get() as f32);
    let factor =
        || Some(scale(op.operand(0))? * scale(op.operand(1))? / scale(op.results().next())?);
    factor().is_some_and(|factor| factor >= 1.0)
}
