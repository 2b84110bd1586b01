//! Makes each `softmax(query · key * scale + mask) · value` one composite, for the back ends that
//! have a kernel for it. Exact: the decomposition holds the same ops. One walk.
//!
//! Before:  %s = dot_general %q, %k   ...   %p = divide %e, %sum   %y = dot_general %p, %v
//!
//! After:   %y = stablehlo.composite "tenfold.attention" %q, %k, %v, %mask

use tenfold_ir::func::{self, Function};
use tenfold_ir::{
    Attributes, Builder, Module, Name, NewOp, Op, Position, Result, Symbol, SymbolTable, Types,
    Value, ValueMap, Values,
};

use crate::ops::Composite;

/// The most ops between two that a pattern names.
const LONGEST_DETOUR: usize = 8;
const LAYOUTS: &[&str] =
    &["reshape", "dynamic_reshape", "transpose", "convert", "dynamic_broadcast_in_dim"];
const SPREADS: &[&str] =
    &["reshape", "dynamic_reshape", "convert", "broadcast_in_dim", "dynamic_broadcast_in_dim"];

/// Outlines the attention in the functions of the root module, unless its weights are used too.
pub fn outline_attention(module: &mut Module) -> Result<()> {
    let ops = module.walk(module.root());
    let composites = ops.into_iter().filter(|&op| module.is::<Composite>(op));
    let decompositions: Vec<Name> =
        composites.flat_map(|op| module.referenced_symbols(op)).collect();
    let functions =
        func::all(module).filter(|it| !decompositions.iter().any(|name| name == it.name(module)));
    let ops: Vec<Op> = functions.flat_map(|function| module.walk(function.0)).collect();
    let symbols = SymbolTable::new(module, module.root());
    let mut names =
        (0..).map(|number| format!("attention{number}")).filter(|it| symbols.get(it).is_none());
    module.edit(|b| {
        b.set_simplifies(false);
        for op in ops {
            let found = (0..2).find_map(|side| Attention::ending_in(&b.module(), op, side));
            if let Some(attention) = found {
                attention.outline(b, op, &names.next().unwrap_or_default())?;
            }
        }
        Ok(())
    })
}

#[derive(Clone)]
struct Attention {
    ops: Vec<Op>,
    /// The query, the key and the value.
    factors: Values,
    masks: Values,
    scale: Option<f64>,
}

fn kind(module: &Module, op: Op) -> &str {
    module.name(op).strip_prefix("stablehlo.").unwrap_or_default()
}

/// The one number in a constant, which may be broadcast.
fn number(module: &Module, value: Value) -> Option<f64> {
    let spread = module.defining_op(value).filter(|&op| SPREADS.contains(&kind(module, op)));
    let source = spread.filter(|&op| kind(module, op) != "convert");
    Some(module.constant(source.map_or(value, |op| module.operands(op)[0]))?.splat()?.to_f64())
}

impl Attention {
    /// The attention whose weights are the operand `side` of `product`.
    fn ending_in(module: &Module, product: Op, side: usize) -> Option<Attention> {
        (kind(module, product) == "dot_general" && module.parent_block(product).is_some())
            .then_some(())?;
        let operands = module.operands(product);
        let factors = Values::from(&[operands[1 - side]][..]);
        let mut found =
            Attention { ops: vec![product], factors, masks: Values::new(), scale: None };
        let scores = found.softmax(module, operands[side])?;
        let found = found.scores(module, scores, LONGEST_DETOUR)?;
        let mut uses = found.ops[1..].iter().flat_map(|&op| module.uses(module.results(op)[0]));
        let is_closed = uses.all(|user| found.ops.contains(&user.op));
        is_closed.then_some(found)
    }

    /// Takes in the ops of these kinds that lead to `value`, and gives what they start from.
    fn skip(&mut self, module: &Module, mut value: Value, kinds: &[&str]) -> Value {
        for _ in 0..LONGEST_DETOUR {
            let producer = module.defining_op(value);
            let Some(op) = producer.filter(|&op| kinds.contains(&kind(module, op))) else { break };
            self.ops.push(op);
            value = module.operands(op)[0];
        }
        value
    }

    /// Takes in the op that gives `value`, if it is of this kind, and gives its operands.
    fn take<'m>(&mut self, module: &'m Module, value: Value, wanted: &str) -> Option<&'m [Value]> {
        let op = module.defining_op(value).filter(|&op| kind(module, op) == wanted)?;
        self.ops.push(op);
        Some(module.operands(op))
    }

    /// Takes in a softmax, and gives its logits.
    fn softmax(&mut self, module: &Module, weights: Value) -> Option<Value> {
        let quotient = self.skip(module, weights, LAYOUTS);
        let &[powers, total] = self.take(module, quotient, "divide")? else { return None };
        let axes = self.reduction(module, total, "add", powers)?;
        let shifted = self.take(module, powers, "exponential")?[0];
        let &[logits, largest] = self.take(module, shifted, "subtract")? else { return None };
        (self.reduction(module, largest, "maximum", logits)? == axes).then_some(logits)
    }

    /// Takes in a reduction of `source` that is broadcast to `value`, and gives its axes.
    fn reduction(
        &mut self,
        module: &Module,
        value: Value,
        combiner: &str,
        source: Value,
    ) -> Option<Vec<usize>> {
        let mut value = self.skip(module, value, SPREADS);
        // JAX takes the maximum with minus infinity once more.
        if let Some(&[first, second]) = self.take(module, value, "maximum") {
            let is_floor = |value| number(module, value) == Some(f64::NEG_INFINITY);
            value = if is_floor(first) { second } else { is_floor(second).then_some(first)? };
        }
        let &[input, _] = self.take(module, value, "reduce")? else { return None };
        let reduce = module.defining_op(value)?;
        let step = module.defining_op(module.returned(module.child_blocks(reduce).next()?)[0])?;
        let fits = kind(module, step) == combiner
            && (input == source || self.skip(module, input, &["convert"]) == source);
        module.attributes(reduce).value("dimensions").filter(|_| fits)
    }

    /// Takes in the masks, the scale and the product of query and key that give `value`.
    fn scores(mut self, module: &Module, value: Value, steps: usize) -> Option<Attention> {
        let (value, steps) = (self.skip(module, value, LAYOUTS), steps.checked_sub(1)?);
        let op = module.defining_op(value)?;
        self.ops.push(op);
        let scaled = |scores: Value, factor: f64| {
            let scale = Some(self.scale.unwrap_or(1.0) * factor);
            Attention { scale, ..self.clone() }.scores(module, scores, steps)
        };
        let masked = |scores: Value, mask: Value| {
            let mut with_mask = self.scale.is_none().then(|| self.clone())?;
            with_mask.masks.push(mask);
            with_mask.scores(module, scores, steps)
        };
        match (kind(module, op), module.operands(op)) {
            ("multiply", &[x, y]) => match number(module, y) {
                Some(factor) => scaled(x, factor),
                None => scaled(y, number(module, x)?),
            },
            ("divide", &[x, y]) => scaled(x, 1.0 / number(module, y)?),
            ("add", &[x, y]) => masked(x, y).or_else(|| masked(y, x)),
            ("select", &[mask, x, y]) if number(module, y).is_some() => masked(x, mask),
            ("dot_general", &[query, key]) => {
                self.factors.insert_from_slice(0, &[query, key]);
                Some(self)
            }
            _ => None,
        }
    }

    fn outline(mut self, b: &Builder, product: Op, name: &str) -> Result<()> {
        let mut operands = self.factors.clone();
        for mask in self.masks.clone() {
            operands.push(self.skip(&b.module(), mask, &["broadcast_in_dim"]));
        }
        let mut order = Vec::new();
        self.arrange(&b.module(), product, &mut order, &mut operands);
        let (types, result): (Types, _) =
            (b.module().types(&operands), b.module().results(product)[0]);
        b.set_location(b.module().location(product).clone());
        let function: Function = func::build(b, name, &types, |arguments| {
            let (mut map, mut module) = (ValueMap::default(), b.module_mut());
            map.insert_all(&operands, arguments);
            for &op in &order {
                module.clone_op(op, b.position(), &mut map);
            }
            Ok(map.get_all(&[result]))
        })?;
        function.make_private(&mut b.module_mut());
        let facts = Attributes::new()
            .with("masks", self.masks.len() as i64)
            .with("scale", self.scale.unwrap_or(1.0) as f32);
        let composite = NewOp::new::<Composite>(&operands)
            .attribute("name", Name::new_static("tenfold.attention"))
            .attribute("composite_attributes", facts)
            .attribute("decomposition", Symbol(name.into()));
        b.move_to(Position::Before(product));
        let values = b.build(composite.result(b.ty(result)))?;
        let mut module = b.module_mut();
        module.replace_uses(result, values[0]);
        for op in order.into_iter().rev() {
            if module.is_dead(op) {
                module.erase(op);
            }
        }
        Ok(())
    }

    /// Lists `op` after the ops that it needs, and adds what comes from outside to `operands`.
    fn arrange(&self, module: &Module, op: Op, order: &mut Vec<Op>, operands: &mut Values) {
        let inside = module.walk(op);
        for &value in inside.iter().flat_map(|&user| module.operands(user)) {
            let source = module.defining_op(value);
            let is_own = match module.source(value) {
                tenfold_ir::Source::Argument(block, _) => module.block_owner(block),
                _ => source,
            };
            if operands.contains(&value) || is_own.is_some_and(|owner| inside.contains(&owner)) {
                continue;
            }
            match source.filter(|it| self.ops.contains(it) || number(module, value).is_some()) {
                Some(source) if order.contains(&source) => {}
                Some(source) => self.arrange(module, source, order, operands),
                None => operands.push(value),
            }
        }
        order.push(op);
    }
}
