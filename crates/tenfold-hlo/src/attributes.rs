//! The attributes of StableHLO ops, as Rust values. They are stored as the generic form has them.

use tenfold_ir::{Attribute, AttributeValue, Attributes, List, Tensor, attribute_enum};

attribute_enum! {
    /// What a comparison asks.
    pub ComparisonDirection "stablehlo.comparison_direction" {
        Eq = "EQ", Ne = "NE", Ge = "GE", Gt = "GT", Le = "LE", Lt = "LT",
    }
}

attribute_enum! {
    /// Which order a comparison uses.
    pub ComparisonType "stablehlo.comparison_type" {
        NoType = "NOTYPE", Float = "FLOAT", TotalOrder = "TOTALORDER", Signed = "SIGNED",
        Unsigned = "UNSIGNED",
    }
}

attribute_enum! {
    /// How far an accelerator may round a product's operands. Tenfold never does.
    pub Precision "stablehlo.precision" { Default = "DEFAULT", High = "HIGH", Highest = "HIGHEST" }
}

attribute_enum! {
    /// The direction of a Fourier transform, and whether its signal is real.
    pub FftType "stablehlo.fft_type" { Fft = "FFT", Ifft = "IFFT", Rfft = "RFFT", Irfft = "IRFFT" }
}

attribute_enum! {
    /// What is done to a triangular matrix before solving with it.
    pub MatrixTranspose "stablehlo.transpose" {
        Invalid = "TRANSPOSE_INVALID", None = "NO_TRANSPOSE", Transpose = "TRANSPOSE",
        Adjoint = "ADJOINT",
    }
}

attribute_enum! {
    /// A generator of random bits.
    pub RngAlgorithm "stablehlo.rng_algorithm" {
        Default = "DEFAULT", ThreeFry = "THREE_FRY", Philox = "PHILOX",
    }
}

attribute_enum! {
    /// A distribution of random numbers.
    pub RngDistribution "stablehlo.rng_distribution" { Uniform = "UNIFORM", Normal = "NORMAL" }
}

/// A field of a struct attribute, which may be left out when it has its default value.
pub(crate) trait Field: AttributeValue + Default {
    fn write(self) -> Option<Attribute> {
        self.into_attribute()
    }
}

impl Field for usize {}
impl Field for i64 {}

impl Field for Vec<usize> {
    fn write(self) -> Option<Attribute> {
        if self.is_empty() { None } else { List(self).into_attribute() }
    }
}

macro_rules! attribute_struct {
    ($(#[$doc:meta])* $name:ident $kind:literal { $($field:ident $stored:expr => $ty:ty,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
        pub struct $name { $(pub $field: $ty),* }

        impl AttributeValue for $name {
            fn expected() -> String {
                format!("a #{} with the fields {}, none negative", $kind, [$($stored),*].join(", "))
            }

            fn from_attribute(attribute: &Attribute) -> Option<$name> {
                let Attribute::Struct(structure) = attribute else { return None };
                let (kind, fields) = &**structure;
                let known = |name: &str| [$($stored),*].contains(&name);
                if kind != $kind || !fields.iter().all(|(name, _)| known(name)) {
                    return None;
                }
                Some($name {
                    $($field: fields.get($stored).map_or(Some(<$ty>::default()), Attribute::to)?),*
                })
            }

            fn into_attribute(self) -> Option<Attribute> {
                let fields = Attributes::new()$(.with($stored, self.$field.write()))*;
                Some(Attribute::structure($kind, fields))
            }
        }
    };
    ($(#[$doc:meta])* $name:ident $kind:literal { $($field:ident: $ty:ty,)* }) => {
        attribute_struct! { $(#[$doc])* $name $kind { $($field stringify!($field) => $ty,)* } }
    };
}

pub(crate) use attribute_struct;

attribute_struct! {
    /// The axes of a `dot_general`. Its result has the batch axes, then the other axes of the
    /// left operand, then those of the right.
    DotDimensions "stablehlo.dot" {
        lhs_batching_dimensions: Vec<usize>,
        rhs_batching_dimensions: Vec<usize>,
        lhs_contracting_dimensions: Vec<usize>,
        rhs_contracting_dimensions: Vec<usize>,
    }
}

attribute_struct! {
    /// The layouts of a convolution's input, kernel and output.
    ConvDimensions "stablehlo.conv" {
        input_batch_dimension: usize,
        input_feature_dimension: usize,
        input_spatial_dimensions: Vec<usize>,
        kernel_input_feature_dimension: usize,
        kernel_output_feature_dimension: usize,
        kernel_spatial_dimensions: Vec<usize>,
        output_batch_dimension: usize,
        output_feature_dimension: usize,
        output_spatial_dimensions: Vec<usize>,
    }
}

attribute_struct! {
    /// How a `gather` maps its result's axes to those of its operand and indices.
    GatherDimensions "stablehlo.gather" {
        offset_dims: Vec<usize>,
        collapsed_slice_dims: Vec<usize>,
        operand_batching_dims: Vec<usize>,
        start_indices_batching_dims: Vec<usize>,
        start_index_map: Vec<usize>,
        index_vector_dim: usize,
    }
}

attribute_struct! {
    /// How a `scatter` maps its updates' axes to those of its inputs and indices.
    ScatterDimensions "stablehlo.scatter" {
        update_window_dims: Vec<usize>,
        inserted_window_dims: Vec<usize>,
        input_batching_dims: Vec<usize>,
        scatter_indices_batching_dims: Vec<usize>,
        scatter_dims_to_operand_dims: Vec<usize>,
        index_vector_dim: usize,
    }
}

attribute_struct! {
    /// Names a channel between processes.
    ChannelHandle "stablehlo.channel_handle" {
        handle "handle" => i64,
        kind "type" => i64,
    }
}

impl ConvDimensions {
    /// NHWC input and output with an HWIO kernel, for any number of spatial axes.
    pub fn channels_last(spatial_rank: usize) -> ConvDimensions {
        ConvDimensions {
            input_batch_dimension: 0,
            input_feature_dimension: spatial_rank + 1,
            input_spatial_dimensions: (1..=spatial_rank).collect(),
            kernel_input_feature_dimension: spatial_rank,
            kernel_output_feature_dimension: spatial_rank + 1,
            kernel_spatial_dimensions: (0..spatial_rank).collect(),
            output_batch_dimension: 0,
            output_feature_dimension: spatial_rank + 1,
            output_spatial_dimensions: (1..=spatial_rank).collect(),
        }
    }

    /// NCHW input and output with an HWIO kernel, for any number of spatial axes.
    pub fn channels_first(spatial_rank: usize) -> ConvDimensions {
        ConvDimensions {
            input_feature_dimension: 1,
            input_spatial_dimensions: (2..spatial_rank + 2).collect(),
            output_feature_dimension: 1,
            output_spatial_dimensions: (2..spatial_rank + 2).collect(),
            ..ConvDimensions::channels_last(spatial_rank)
        }
    }

    /// The input's axes in the order batch, space, feature.
    pub fn input_order(&self) -> Vec<usize> {
        let (batch, feature) = (self.input_batch_dimension, self.input_feature_dimension);
        [&[batch][..], &self.input_spatial_dimensions, &[feature]].concat()
    }

    /// The kernel's axes in the order space, input feature, output feature.
    pub fn kernel_order(&self) -> Vec<usize> {
        let features = [self.kernel_input_feature_dimension, self.kernel_output_feature_dimension];
        [&self.kernel_spatial_dimensions[..], &features].concat()
    }

    /// The output's axes in the order batch, space, feature.
    pub fn output_order(&self) -> Vec<usize> {
        let (batch, feature) = (self.output_batch_dimension, self.output_feature_dimension);
        [&[batch][..], &self.output_spatial_dimensions, &[feature]].concat()
    }
}

/// Rows of integers, stored as a tensor of rank 2: groups of processes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Rows(pub Vec<Vec<i64>>);

impl AttributeValue for Rows {
    fn expected() -> String {
        "a tensor of integers of rank 2".into()
    }

    fn from_attribute(attribute: &Attribute) -> Option<Rows> {
        let Attribute::Elements(elements) = attribute else { return None };
        let values: Vec<i64> = attribute.to()?;
        match elements.ty().shape().to_static()?[..] {
            _ if values.is_empty() => Some(Rows::default()),
            [_, width] => Some(Rows(values.chunks(width).map(<[i64]>::to_vec).collect())),
            _ => None,
        }
    }

    fn into_attribute(self) -> Option<Attribute> {
        let dims = [self.0.len(), self.0.first().map_or(0, Vec::len)];
        Some(Attribute::Elements(Tensor::from_vec(&dims, self.0.concat()).ok()?.into()))
    }
}

/// Pairs of integers, stored as a tensor with two columns: the padding before and after each
/// axis, or sources and targets.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Pairs(pub Vec<(i64, i64)>);

impl AttributeValue for Pairs {
    fn expected() -> String {
        "a tensor of integers with two columns".into()
    }

    fn from_attribute(attribute: &Attribute) -> Option<Pairs> {
        let pair = |row: &Vec<i64>| (row.len() == 2).then(|| (row[0], row[1]));
        attribute.to::<Rows>()?.0.iter().map(pair).collect::<Option<_>>().map(Pairs)
    }

    fn into_attribute(self) -> Option<Attribute> {
        let values = self.0.iter().flat_map(|&(first, second)| [first, second]).collect();
        Some(Attribute::Elements(Tensor::from_vec(&[self.0.len(), 2], values).ok()?.into()))
    }
}

/// How a window slides, with an entry for each axis that it slides along. To build an op, a list
/// may be left empty: steps and dilations are then 1, and padding 0.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Window {
    pub strides: Vec<usize>,
    /// Before and after each axis; negative padding cuts.
    pub padding: Vec<(i64, i64)>,
    /// The distance between the input's elements.
    pub base_dilations: Vec<usize>,
    /// The distance between the window's elements.
    pub window_dilations: Vec<usize>,
}
