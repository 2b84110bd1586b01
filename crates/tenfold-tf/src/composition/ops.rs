//! The ops. Only `tfr.call` computes at run time; the others are resolved before.

use tenfold_ir::{Attribute, Attributes, List, Name, OpDef, Symbol, Type, declare_op, family};

use super::kinds::Kind;
use super::kinds::Kind::{Builtin, Number, Shape, Tensor, Vector};
use super::verify;

family![
    BuildList,
    Call,
    Cast,
    Constant,
    ConstantTensor,
    Equal,
    Func,
    GetElement,
    GetElementType,
    GetLength,
    GetShape,
    QuantActRange,
    QuantParameters,
    QuantRawData,
    QuantRescale,
    QuantScaleFactor,
    Return,
];

const TENSOR: &[Kind] = &[Tensor];
const LIST: &[Kind] = &[Kind::List];
const ATTRIBUTE: &[Kind] = &[Kind::Attribute];
const NUMBER: &[Kind] = &[Number];
const TENSORS: &[Kind] = &[Tensor, Kind::List];
const ANY_TENSOR: &[Kind] = &[Tensor, Builtin];
const ANY_ATTRIBUTE: &[Kind] = &[Kind::Attribute, Number, Vector];

/// Before an op stand the kinds that its operands and results may have, where the last entry
/// serves all the rest, and any further verifier.
macro_rules! ops {
    ($(
        $operands:tt -> $results:tt $(, $verifier:ident)?:
        $(#[doc = $doc:literal])* $kind:ident $name:literal $view:ident { $($rest:tt)+ }
    )*) => {$(
        declare_op! {
            [OpDef {
                verify_in_module: |module, op, _| {
                    verify::kinds(module, op, &$operands, &$results)
                        $(.and_then(|()| verify::$verifier(module, op)))?
                },
                ..OpDef::of::<$view>()
            }]
            $(#[doc = $doc])* $kind $name $view $($rest)+
        }
    )*};
}

ops! {
    [] -> [], function:
    /// Defines the op that its name stands for. Without a body, and with `_` after that name, it
    /// gives the signature of an op that exists.
    Isolated "tfr.func" Func { () {
        sym_name: Name,
        function_type: Type,
        arg_attrs: Option<List<Attributes>>,
        res_attrs: Option<List<Attributes>>,
    } regions(body) }

    [TENSORS] -> [], returned:
    /// Returns from a `tfr.func`.
    Terminator "tfr.return" Return { (operands: [Any]) }

    [&[Tensor, Kind::List, Kind::Attribute, Number, Vector]] -> [TENSORS]:
    /// Runs the op that `callee` stands for, on its tensors and then its attributes.
    Effectful "tfr.call" Call { (args: [Any]) { callee: Symbol } -> [outs] }

    [ANY_TENSOR] -> [ANY_TENSOR]:
    /// Turns a tensor into a `!tfr.tensor`, or back.
    Pure "tfr.cast" Cast { (arg: Any) -> out }

    [] -> [ATTRIBUTE]:
    /// An attribute that is not a number.
    Pure "tfr.constant" Constant { () { value: Attribute } -> out }

    [ANY_ATTRIBUTE] -> [ANY_TENSOR], constant_tensor:
    /// A tensor of a number, or of a list of them.
    Pure "tfr.constant_tensor" ConstantTensor { (arg: Any) -> out }

    [ATTRIBUTE] -> [NUMBER]:
    /// Whether two attributes are the same.
    Pure "tfr.equal" Equal { (lhs: Any, rhs: Any) -> result }

    [&[Tensor, Number, Kind::Attribute]] -> [&[Kind::List, Kind::Attribute]]:
    /// A list of tensors, or an attribute that lists others.
    Pure "tfr.build_list" BuildList { (items: [Any]) -> out }

    [LIST, NUMBER] -> [TENSOR]:
    /// One tensor of a list.
    Pure "tfr.get_element" GetElement { (list: Any, index: Any) -> out }

    [LIST] -> [NUMBER]:
    /// The length of a list.
    Pure "tfr.get_length" GetLength { (list: Any) -> out }

    [TENSOR] -> [ATTRIBUTE]:
    /// The element type of a tensor.
    Pure "tfr.get_element_type" GetElementType { (arg: Any) -> out }

    [TENSOR] -> [&[Shape]]:
    /// The shape of a tensor, for the ops of the `shape` dialect.
    Pure "tfr.get_shape" GetShape { (arg: Any) -> out }

    [ATTRIBUTE, NUMBER] -> [TENSOR]:
    /// The least and the greatest 8-bit value that an activation gives.
    Pure "tfr.quant_act_range" QuantActRange { (act: Any, scale: Any, zp: Any) -> min, max }

    [TENSOR] -> [TENSOR]:
    /// The scale and the zero point of a quantized tensor.
    Pure "tfr.quant_qparam" QuantParameters { (input: Any) -> scale, zp }

    [TENSORS] -> [TENSORS]:
    /// The stored integers of quantized tensors.
    Pure "tfr.quant_raw_data" QuantRawData { (input: Any) -> output }

    [TENSOR, TENSOR, NUMBER] -> [TENSOR]:
    /// `input` times `scale`, rounded, plus `zp`, as 32-bit integers.
    Pure "tfr.quant_rescale" QuantRescale { (input: Any, scale: Any, zp: Any) -> output }

    [NUMBER, LIST] -> [TENSOR]:
    /// The product of two scales, divided by `out_scale`.
    Pure "tfr.quant_scale_factor" QuantScaleFactor { (out_scale: Any, in_scales: Any) -> factor }
}
