//! Scales the channels between products so that they fill their tensor's range alike. The weights
//! before multiply each channel by a factor, and the weights after divide by it.
//!
//! The ops between must commute with a positive factor, as ReLU, pools and sums do. That is exact
//! but for rounding. Under ReLU6, a channel that grows is cut off sooner, but only above all that
//! calibration saw of it.

use rustc_hash::{FxHashMap, FxHashSet};
use tenfold_ir::func::Function;
use tenfold_ir::{Builder, Module, NewOp, Op, Result, Tensor, Value};
use tenfold_quant::{Filter, Reader, Width, balance};

use super::calibrate::Observations;
use super::edit::{contents, literal, move_before, ops_of, tidy};
use super::groups::Groups;
use super::kernels::{activations, channels, floats, name};
use super::product::Product;
use crate::ops::{self, Activation};

fn activation(module: &Module, op: Op) -> Activation {
    match name(module, op) {
        "relu6" => Activation::Relu6,
        _ => module.attributes(op).value("fused_activation_function").unwrap_or(Activation::None),
    }
}

fn lets_factors_through(module: &Module, op: Op) -> bool {
    matches!(activation(module, op), Activation::None | Activation::Relu | Activation::Relu6)
}

/// Whether scaling a channel of all the op's activations scales that of its result.
fn commutes(module: &Module, op: Op) -> bool {
    let (operands, &[result]) = (module.operands(op), module.results(op)) else { return false };
    let Some(size) = channels(module, result) else { return false };
    let axes = || contents(module, *operands.get(1)?).ok()?.to_i64s().ok();
    let last = operands.first().and_then(|&x| module.ty(x).shape().rank()).unwrap_or(0) as i64 - 1;
    let keeps_channels = match name(module, op) {
        "relu"
        | "relu6"
        | "leaky_relu"
        | "max_pool_2d"
        | "average_pool_2d"
        | "pad"
        | "reshape"
        | "squeeze"
        | "resize_bilinear"
        | "resize_nearest_neighbor" => true,
        "add" | "sub" => activations(module, operands).count() == 2,
        "prelu" => module.constant(operands[1]).is_some(),
        "mean" | "reduce_max" => axes().is_some_and(|it| !it.contains(&last) && !it.contains(&-1)),
        "transpose" => axes().is_some_and(|order| order.last() == Some(&last)),
        _ => false,
    };
    keeps_channels
        && lets_factors_through(module, op)
        && floats(module, operands).next().is_some_and(|first| module.constant(first).is_none())
        && activations(module, operands).all(|value| channels(module, value) == Some(size))
}

/// A product with a constant vector, between the ops that stay in floats and a product that will
/// not. It does the part of the weights on its side.
struct Border {
    op: Op,
    /// Whether the integers are its operand, and not its result.
    is_exit: bool,
}

/// Changes the weights of `function`, and what was observed of it to match. Factors may also begin
/// or end at the ops that stay in `floats`, to which that adds.
pub(super) fn equalize(
    module: &mut Module,
    function: Function,
    observed: &mut Observations,
    (floats, width): (&mut FxHashSet<Op>, Width),
) -> Result<()> {
    let borders = module.edit(|b| add_borders(b, function, observed, floats))?;
    floats.extend(borders.iter().map(|border| border.op));
    let factors = choose(module, function, observed, &borders, width);
    for (value, factors) in &factors {
        observed.tensors.get_mut(value).into_iter().for_each(|tensor| tensor.scale(factors));
    }
    let products = products_of(module, function);
    module.edit(|b| {
        let of = |value| factors.get(&value).map_or(&[][..], Vec::as_slice);
        for product in products {
            let (outputs, inputs) = (of(product.output), of(product.input));
            if !outputs.is_empty() || !inputs.is_empty() {
                move_before(b, product.op);
                product.rescale(b, outputs, inputs)?;
            }
        }
        for Border { op, is_exit } in borders {
            let (input, output) = (b.module().operands(op)[0], b.module().results(op)[0]);
            let factors = match is_exit {
                true => of(input).iter().map(|factor| factor.recip()).collect(),
                false => of(output).to_vec(),
            };
            move_before(b, op);
            if factors.is_empty() {
                b.module_mut().replace_op(op, &[input]);
            } else {
                let factors = literal(b, Tensor::vector(factors))?;
                b.module_mut().set_operand(op, 1, factors);
            }
        }
        Ok(())
    })?;
    tidy(module);
    Ok(())
}

fn products_of(module: &Module, function: Function) -> Vec<Product> {
    ops_of(module, function).into_iter().filter_map(|op| Product::of(module, op)).collect()
}

/// The borders multiply by 1 for now.
fn add_borders(
    b: &Builder,
    function: Function,
    observed: &mut Observations,
    floats: &FxHashSet<Op>,
) -> Result<Vec<Border>> {
    let (mut borders, mut entries) = (Vec::new(), FxHashMap::default());
    let mut add = |value: Value, before: Op, is_exit: bool| -> Result<Value> {
        move_before(b, before);
        let one = literal(b, Tensor::scalar(1_f32))?;
        let op = b.insert(NewOp::new::<ops::Mul>(&[value, one]).result(b.ty(value)))?;
        let result = b.module().results(op)[0];
        observed.tensors.extend(observed.tensors.get(&value).map(|seen| (result, seen.clone())));
        borders.push(Border { op, is_exit });
        Ok(result)
    };
    let products = products_of(&b.module(), function);
    for Product { op, input, input_place, output, .. } in products {
        let (producer, users) = (b.module().defining_op(input), b.module().uses(output).to_vec());
        if producer.is_some_and(|producer| floats.contains(&producer)) {
            let entry = entries.get(&input).map_or_else(|| add(input, op, false), |&it| Ok(it))?;
            entries.insert(input, entry);
            b.module_mut().set_operand(op, input_place, entry);
        }
        let next = b.module().next_op(op).filter(|_| !users.is_empty());
        if let Some(next) = next.filter(|_| users.iter().all(|user| floats.contains(&user.op))) {
            let exit = add(output, next, true)?;
            users
                .iter()
                .for_each(|it| b.module_mut().set_operand(it.op, it.operand as usize, exit));
        }
    }
    Ok(borders)
}

/// The factors of each tensor that gets any.
fn choose(
    module: &Module,
    function: Function,
    observed: &Observations,
    borders: &[Border],
    width: Width,
) -> FxHashMap<Value, Vec<f32>> {
    let (mut groups, mut products) = (Groups::default(), Vec::new());
    let (mut rigid, mut capped): (Vec<Value>, Vec<Value>) = Default::default();
    rigid.extend(function.body(module).into_iter().flat_map(|body| module.arguments(body)));
    for op in ops_of(module, function) {
        let (operands, results) = (module.operands(op), module.results(op));
        if activation(module, op) == Activation::Relu6 {
            capped.extend(results);
        }
        if let Some(border) = borders.iter().find(|border| border.op == op) {
            rigid.push(if border.is_exit { results[0] } else { operands[0] });
        } else if let Some(product) = Product::of(module, op).filter(|product| !product.is_shared) {
            let is_plain = product.plain_channels(module).is_some();
            rigid.extend((!is_plain).then_some(product.input));
            rigid.extend((!lets_factors_through(module, op)).then_some(product.output));
            products.push(product);
        } else if commutes(module, op) {
            activations(module, operands).for_each(|value| groups.join(value, results[0]));
        } else if !matches!(name(module, op), "shape" | "rank") {
            rigid.extend(operands.iter().chain(results));
        }
    }
    let leaders =
        |values: Vec<Value>| FxHashSet::from_iter(values.iter().map(|&it| groups.leader(it)));
    let (rigid, capped) = (leaders(rigid), leaders(capped));
    let mut readers: FxHashMap<Value, Vec<&Product>> = FxHashMap::default();
    for product in products.iter().filter(|it| !rigid.contains(&groups.leader(it.input))) {
        readers.entry(groups.leader(product.input)).or_default().push(product);
    }
    let factors_of = |leader: Value, readers: &[&Product]| {
        let members = groups.members(leader);
        let tensors: Vec<_> = members.iter().filter_map(|it| observed.tensors.get(it)).collect();
        let size = readers[0].plain_channels(module)?;
        let mut writers = products.iter().filter(|it| groups.leader(it.output) == leader);
        let fits = tensors.iter().all(|tensor| tensor.channels() == size)
            && writers.all(|writer| writer.outputs() == size);
        fits.then_some(())?;
        let rows: Vec<_> = readers.iter().map(|reader| reader.rows()).collect();
        let readers = readers.iter().zip(&rows).map(|(product, rows)| {
            let input = observed.tensors.get(&product.input)?;
            Some(Reader { filter: rows.filter(), is_depthwise: product.is_depthwise, input })
        });
        let ceiling = capped.contains(&leader).then_some(6.0);
        let factors = balance(&tensors, &readers.collect::<Option<Vec<_>>>()?, width, ceiling)?;
        Some(members.into_iter().map(move |member| (member, factors.clone())))
    };
    // An exit is the only reader of a product's output, and reads it as weights of 1 would.
    let of_exit = |border: &Border| {
        let value = Some(module.operands(border.op)[0]).filter(|it| !rigid.contains(it))?;
        let input = observed.tensors.get(&value).filter(|_| border.is_exit)?;
        let writer = Product::of(module, module.defining_op(value)?)?;
        let ones = (writer.outputs() == input.channels()).then(|| vec![1.0; input.channels()])?;
        let reader = Reader { filter: Filter::matrix(&ones, 1), is_depthwise: true, input };
        Some((value, balance(&[input], &[reader], width, capped.contains(&value).then_some(6.0))?))
    };
    let between = readers.iter().filter_map(|(&leader, readers)| factors_of(leader, readers));
    between.flatten().chain(borders.iter().filter_map(of_exit)).collect()
}
