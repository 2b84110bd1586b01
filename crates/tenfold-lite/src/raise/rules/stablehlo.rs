//! StableHLO's ops. Those that no `tf` op matches are wrapped, each in a module of its own, as
//! `tf.XlaCallModule`; they keep the sizes that the file gives them.

use std::sync::Arc;

use tenfold_hlo::attributes::{ComparisonDirection, ComparisonType, Pairs, RngAlgorithm};
use tenfold_hlo::bytecode::{self, Version};
use tenfold_hlo::{Build, ops as hlo};
use tenfold_ir::{Attribute, Builder, Module, Name, NewOp, Region, Shape, Symbol, func};

use super::prelude::*;
use crate::Entry;
use crate::raise::{Raiser, plain};

/// How deep regions may lie inside each other.
const DEEPEST: usize = 16;

pub(super) const RULES: Rules = &[
    (
        "stablehlo_reshape",
        One(|n| {
            let sizes = n
                .out(0)
                .shape()
                .dims()
                .map(|dims| Vec::from_iter(dims.iter().map(|dim| dim.to_signed())));
            Ok(n.x(0).reshape(
                n.b.literal(Tensor::vector(sizes.ok_or_else(|| error!("needs a known rank"))?)),
            ))
        }),
    ),
    ("stablehlo_clamp", One(|n| Ok(n.x(1).maximum(n.x(0)).tf("Minimum", &[n.x(2)])))),
    (
        "stablehlo_and stablehlo_or stablehlo_cbrt stablehlo_remainder stablehlo_shift_left \
      stablehlo_compare stablehlo_iota stablehlo_concatenate stablehlo_broadcast_in_dim \
      stablehlo_transpose stablehlo_slice stablehlo_dynamic_slice stablehlo_dynamic_update_slice \
      stablehlo_pad stablehlo_gather stablehlo_scatter stablehlo_dot_general stablehlo_convolution \
      stablehlo_reduce stablehlo_reduce_window stablehlo_sort stablehlo_rng_bit_generator",
        Many(|n| wrap(n, n.rest(0), |b, op| original(n, b, op))),
    ),
    (
        "stablehlo_custom_call",
        Many(|n| {
            n.unknown(&format!("stablehlo.custom_call @{}", n.attr::<Name>("call_target_name")?))
        }),
    ),
    ("reduce_window", Many(reduce_window)),
];

/// Wraps the op that `complete` makes of one with the operands and the results.
fn wrap<'b>(
    n: &Node<'b>,
    operands: Vec<Term<'b>>,
    complete: impl FnOnce(&Builder, NewOp) -> Result<NewOp>,
) -> Result<Vec<Term<'b>>> {
    let name = format!("stablehlo.{}", n.name().trim_start_matches("stablehlo_"));
    let def = tenfold_hlo::DIALECT.ops().find(|def| def.name == name);
    let def = def.ok_or_else(|| error!("has no form in StableHLO"))?;
    let known = |(place, operand): (usize, &Term)| match operand.ty() {
        ty if ty.shape().rank().is_some() => ty,
        _ => plain(&n.ty(place)),
    };
    let types: Vec<Type> = operands.iter().enumerate().map(known).collect();
    let declared = (0..n.result_count()).map(|place| plain(&n.out(place)));
    let b = Builder::new(Module::new());
    b.set_location(n.b.location());
    let main = func::build(&b, "main", &types, |arguments| {
        b.build(complete(&b, NewOp { declared: declared.collect(), ..NewOp::of(def, arguments) })?)
    })?;
    let mut module = b.finish()?;
    tenfold_hlo::passes::legalize_chlo(&mut module)?;
    let shapes: Vec<Shape> =
        main.result_types(&module).iter().map(|ty| ty.shape().clone()).collect();
    let bytes: Arc<[u8]> = bytecode::write(&module, Version::OLDEST)
        .or_else(|_| bytecode::write(&module, Version::CURRENT))?
        .into();
    let platforms = List::from([text("CPU")]);
    n.tf(
        "XlaCallModule",
        &operands,
        attributes!(version = 9_i64, module = bytes, Sout = List(shapes), platforms = platforms),
    )
}

fn original(n: &Node, b: &Builder, mut op: NewOp) -> Result<NewOp> {
    let mut fields = Attributes::new();
    for declared in n.source().def(n.op).map_or(&[][..], |def| def.attributes) {
        let (name, value) = (declared.name, n.attr::<Attribute>(declared.name)?);
        let is_list = matches!(value, Attribute::DenseArray(_) | Attribute::Array(_));
        let numbers = value.to::<Vec<i64>>().filter(|_| is_list);
        let is_needed =
            ["broadcast_dimensions", "permutation", "dimensions", "slice_sizes"].contains(&name);
        match (name, &value, numbers) {
            ("precision_config", ..) => {}
            (_, Attribute::Symbol(body), _) => op.regions.push(region(n, b, body)?),
            ("comparison_direction", ..) => {
                op.attributes.set(name, value.as_str().and_then(ComparisonDirection::from_name))
            }
            ("compare_type", ..) => {
                op.attributes.set(name, value.as_str().and_then(ComparisonType::from_name))
            }
            ("rng_algorithm", ..) => {
                op.attributes.set(name, value.as_str().and_then(RngAlgorithm::from_name))
            }
            (_, _, Some(numbers)) if numbers.is_empty() && !is_needed && n.rank(0)? > 0 => {}
            ("padding", _, Some(ends)) => op
                .attributes
                .set(name, Pairs(ends.chunks_exact(2).map(|ends| (ends[0], ends[1])).collect())),
            ("window_reversal", _, Some(flags)) => {
                op.attributes.set(name, Vec::from_iter(flags.iter().map(|&flag| flag != 0)))
            }
            (_, _, Some(numbers)) if op.def.attribute(name).is_some() => {
                op.attributes.set(name, numbers)
            }
            (_, _, Some(numbers)) => fields.set(name, List(numbers)),
            _ if op.def.attribute(name).is_some() => op.attributes.set(name, value),
            _ => fields.set(name, value),
        }
    }
    // What the op has no attribute for belongs to its dimension numbers.
    let (name, kind) = match n.name() {
        "stablehlo_gather" => ("dimension_numbers", "stablehlo.gather"),
        "stablehlo_scatter" => ("scatter_dimension_numbers", "stablehlo.scatter"),
        "stablehlo_dot_general" => ("dot_dimension_numbers", "stablehlo.dot"),
        "stablehlo_convolution" => ("dimension_numbers", "stablehlo.conv"),
        _ => return Ok(op),
    };
    Ok(op.attribute(name, Attribute::structure(kind, fields)))
}

/// The region that computes a function of scalars.
fn region(n: &Node, b: &Builder, body: &Symbol) -> Result<Region> {
    ensure!(n.raiser.depth < DEEPEST, "has regions more than {DEEPEST} deep");
    let (source, function) = (n.source(), n.raiser.resolve(body)?);
    let scalars: Vec<Type> = function
        .argument_types(source)
        .iter()
        .map(|ty| plain(ty).with_shape(Shape::SCALAR))
        .collect();
    let (raised, main) = Raiser::new(source, n.raiser.depth + 1)
        .module(&Entry::whole(source, function)?, &scalars)?;
    let lowered = tenfold_tf::specialize(&raised, main, &scalars)?;
    let main = func::find(&lowered, "main").ok_or_else(|| error!("has an empty region"))?;
    b.region::<hlo::Return>(&scalars, |arguments| {
        tenfold_hlo::inline_function(b, &lowered, main, arguments)
    })
}

fn reduce_window<'b>(n: &Node<'b>) -> Result<Vec<Term<'b>>> {
    use ops::Reducer;
    let (reducer, scalar) = (n.attr("reduce_function")?, Type::ranked(&[], n.out_dtype()?));
    wrap(n, vec![n.x(0), n.x(1).scalar()], |b, op| {
        let body = b.region::<hlo::Return>(&[scalar.clone(), scalar], |pair| {
            let (x, y) = (b.expr(pair[0]), b.expr(pair[1]));
            let combined = match reducer {
                Reducer::Add => x + y,
                Reducer::Mul => x * y,
                Reducer::Minimum | Reducer::All => x.minimum(y),
                Reducer::Maximum | Reducer::Any => x.maximum(y),
                Reducer::Unsupported => bail!("needs a function to reduce with"),
            };
            Ok([combined.finish()?][..].into())
        })?;
        let window = attributes!(
            window_dimensions = n.ints(2)?,
            window_strides = n.ints(3)?,
            window_dilations = n.ints(4)?
        );
        Ok(NewOp { attributes: window, declared: Default::default(), ..op.region(body) })
    })
}
