//! Reuses a static lowering that does nothing with a size but hand it on, alone or in a product.
//!
//! That is for the caller to know: a rule says so of its op. The lowering is then run with a prime
//! in place of each unknown size, and its ops are built again in their dynamic forms. A second run
//! with other primes tells the sizes that stand for unknown ones from static sizes of the same
//! value. It also refuses a lowering that has come to compute with a size.

use tenfold_hlo::passes::legalize_chlo;
use tenfold_hlo::{Build, Expr, ops};
use tenfold_ir::passes::eliminate_dead_code;
use tenfold_ir::{
    Block, Builder, Elements, Error, Module, NewOp, Op, Result, Type, Value, ValueMap, Values,
    ensure, error, func,
};

use super::Symbolic;
use super::dynamic::{Cut, Start, shape_of};
use super::size::Size;

/// What stands for each unknown size, in the two runs.
const PRIMES: [[i64; 2]; 10] = [
    [7, 43],
    [11, 47],
    [13, 53],
    [17, 59],
    [19, 61],
    [23, 67],
    [29, 71],
    [31, 73],
    [37, 79],
    [41, 83],
];

/// Larger constants are weights, whose values no lowering looks at.
const LARGEST_SHOWN: usize = 4096;

/// What a lowering sees of an operand.
enum Given<'a> {
    Tensor(Vec<Size<'a>>),
    Constant(Elements),
    Sizes(Vec<Size<'a>>),
}

impl<'a> Symbolic<'a> {
    /// Applies a formula for static shapes. Sizes that it needs to be equal must be known to be.
    pub fn formula<const N: usize>(
        &self,
        operands: [Expr<'a>; N],
        formula: impl for<'s> Fn([Expr<'s>; N]) -> Expr<'s>,
    ) -> Result<Expr<'a>> {
        let lower = |b: &Builder, values: &[Value]| {
            Expr::finish_all([formula(std::array::from_fn(|index| b.expr(values[index])))])
        };
        Ok(self.with_stand_ins(&operands, &[], lower)?[0])
    }

    /// Runs `lower` on the operands. Those at the positions `shapes` hold sizes.
    pub fn with_stand_ins(
        &self,
        operands: &[Expr<'a>],
        shapes: &[usize],
        lower: impl Fn(&Builder, &[Value]) -> Result<Values>,
    ) -> Result<Vec<Expr<'a>>> {
        let operands: Vec<Expr> =
            operands.iter().map(|&x| self.settled(x)).collect::<Result<_>>()?;
        let (mut given, mut unknowns) = (Vec::new(), Vec::new());
        for (index, &x) in operands.iter().enumerate() {
            let seen = match (x.constant(), self.contents(x)) {
                (Some(constant), _) if x.element_count() <= LARGEST_SHOWN => {
                    Given::Constant(constant)
                }
                (_, Some(sizes)) if shapes.contains(&index) => Given::Sizes(sizes),
                _ => Given::Tensor(self.dims(x)?),
            };
            if let Given::Tensor(sizes) | Given::Sizes(sizes) = &seen {
                for size in sizes {
                    if size.get().is_none() && !unknowns.contains(size) {
                        unknowns.push(*size);
                    }
                }
            }
            given.push((x.ty(), seen));
        }
        ensure!(unknowns.len() <= PRIMES.len(), "has more than {} unknown sizes", PRIMES.len());
        let run = |run: usize| {
            trial(&given, &unknowns, run, &lower).map_err(|error| {
                cannot_keep().note(format!("with primes for the unknown sizes, {}", error.message))
            })
        };
        let ((first, first_body), (second, second_body)) = (run(0)?, run(1)?);
        let mut lift =
            Lift { cx: self, runs: [first, second], unknowns, values: ValueMap::default() };
        let results = lift.block([first_body, second_body], &Expr::finish_all(operands)?)?;
        Ok(results.into_iter().map(|result| self.b.expr(result)).collect())
    }
}

pub fn cannot_keep() -> Error {
    error!("cannot keep these sizes unknown")
}

/// A function that holds the static lowering, with nothing folded, no checks and no CHLO.
fn trial(
    given: &[(Type, Given)],
    unknowns: &[Size],
    run: usize,
    lower: &impl Fn(&Builder, &[Value]) -> Result<Values>,
) -> Result<(Module, Block)> {
    let stand_in = |size: &Size| {
        let prime =
            || Some(PRIMES[unknowns.iter().position(|own| own.terms() == size.terms())?][run]);
        size.get().or_else(prime).unwrap_or(0)
    };
    let static_type = |(ty, seen): &(Type, Given)| match seen {
        Given::Tensor(dims) => {
            ty.with_shape(dims.iter().map(|size| stand_in(size) as usize).collect())
        }
        _ => ty.clone(),
    };
    let b = Builder::new(Module::new());
    let function =
        func::build(&b, "main", &given.iter().map(static_type).collect::<Vec<_>>(), |arguments| {
            let operands = given.iter().zip(arguments).map(|((ty, seen), argument)| match seen {
                Given::Tensor(_) => Ok(*argument),
                Given::Constant(elements) => b.tensor(elements.clone()).finish(),
                Given::Sizes(sizes) => {
                    let sizes = b.vector(b.expr(argument).dtype(), sizes.iter().map(stand_in));
                    sizes.reshape(ty.static_dims()?).finish()
                }
            });
            let operands: Values = operands.collect::<Result<_>>()?;
            b.set_simplifies(false);
            lower(&b, &operands)
        })?;
    let mut module = b.finish()?;
    legalize_chlo(&mut module)?;
    for op in module.walk(function.0) {
        if module.is::<ops::Check>(op) {
            module.erase(op);
        }
    }
    eliminate_dead_code(&mut module);
    let body = function.body(&module).ok_or_else(cannot_keep)?;
    Ok((module, body))
}

/// Walks the two runs side by side.
struct Lift<'c, 'a> {
    cx: &'c Symbolic<'a>,
    runs: [Module; 2],
    unknowns: Vec<Size<'a>>,
    /// What the values of the first run have become.
    values: ValueMap,
}

impl<'a> Lift<'_, 'a> {
    /// The sizes that are these numbers in the two runs.
    fn decode(&self, [first, second]: [Option<Vec<usize>>; 2]) -> Result<Vec<Size<'a>>> {
        let both = first.zip(second).filter(|(first, second)| first.len() == second.len());
        let (first, second) = both.ok_or_else(cannot_keep)?;
        let decode = |(first, second): (usize, usize)| {
            let (mut first, mut second, mut size) = (first as i64, second as i64, self.cx.int(1));
            for (&unknown, [one, other]) in self.unknowns.iter().zip(PRIMES) {
                while first != second && first % one == 0 && second % other == 0 {
                    (first, second, size) = (first / one, second / other, size * unknown);
                }
            }
            if first == second { Ok(size * first) } else { Err(cannot_keep()) }
        };
        first.into_iter().zip(second).map(decode).collect()
    }

    fn dims(&self, value: Value) -> Result<Vec<Size<'a>>> {
        self.decode(
            self.runs.each_ref().map(|run| Some(run.ty(value).shape().to_static()?.to_vec())),
        )
    }

    fn attribute(&self, ops: [Op; 2], name: &str) -> Result<Vec<Size<'a>>> {
        self.decode([0, 1].map(|run| self.runs[run].attributes(ops[run]).value(name)))
    }

    fn ty(&self, value: Value) -> Result<Type> {
        Ok(self.runs[0].ty(value).with_shape(shape_of(&self.dims(value)?)))
    }

    fn block(&mut self, blocks: [Block; 2], arguments: &[Value]) -> Result<Values> {
        let [first, second] =
            [0, 1].map(|run| self.runs[run].ops(blocks[run]).collect::<Vec<Op>>());
        let outline = |run: usize, op: Op| {
            let module = &self.runs[run];
            (module.name(op), module.operands(op), module.results(op), module.regions(op).len())
        };
        if first.len() != second.len()
            || first.iter().zip(&second).any(|(&a, &b)| outline(0, a) != outline(1, b))
        {
            return Err(cannot_keep());
        }
        self.values.insert_all(self.runs[0].arguments(blocks[0]), arguments);
        for index in 0..first.len().saturating_sub(1) {
            let results = self.op([first[index], second[index]])?;
            let originals = self.runs[0].results(first[index]);
            for (&original, &result) in originals.iter().zip(&results) {
                self.cx.sized(self.cx.b.expr(result), &self.dims(original)?)?;
            }
            self.values.insert_all(originals, &results);
        }
        Ok(self.values.get_all(self.runs[0].returned(blocks[0])))
    }

    fn op(&mut self, ops: [Op; 2]) -> Result<Values> {
        let mut parts = NewOp::like(&self.runs[0], ops[0]).ok_or_else(cannot_keep)?;
        parts.operands = self.values.get_all(&parts.operands);
        if let Some(result) = self.dynamic_form(ops, &parts)? {
            return Expr::finish_all([result]);
        }
        if parts.attributes != *self.runs[1].attributes(ops[1]) {
            return Err(cannot_keep());
        }
        parts.declared =
            self.runs[0].results(ops[0]).iter().map(|&x| self.ty(x)).collect::<Result<_>>()?;
        for (index, region) in parts.regions.iter_mut().enumerate() {
            let entry = |run: usize| self.runs[run].entry(self.runs[run].regions(ops[run])[index]);
            let (first, second) = entry(0).zip(entry(1)).ok_or_else(cannot_keep)?;
            let originals = self.runs[0].arguments(first).to_vec();
            let types: Vec<Type> = originals.iter().map(|&x| self.ty(x)).collect::<Result<_>>()?;
            let cx = self.cx;
            *region = cx.b.region::<ops::Return>(&types, |arguments| {
                for (&original, argument) in originals.iter().zip(arguments) {
                    cx.sized(cx.b.expr(argument), &self.dims(original)?)?;
                }
                self.block([first, second], arguments)
            })?;
        }
        self.cx.b.build(parts)
    }

    /// Builds an op that states sizes in its type or attributes.
    fn dynamic_form(&self, ops: [Op; 2], parts: &NewOp) -> Result<Option<Expr<'a>>> {
        let (cx, &[result]) = (self.cx, self.runs[0].results(ops[0])) else { return Ok(None) };
        let (dims, attributes) = (self.dims(result)?, &parts.attributes);
        let x = |index: usize| cx.b.expr(parts.operands[index]);
        let dtype = || parts.declared[0].dtype().ok_or_else(cannot_keep);
        Ok(Some(match parts.def.name.trim_start_matches("stablehlo.") {
            "constant" if !shape_of(&dims).is_static() => {
                let is_empty = dims.iter().any(|size| size.get() == Some(0));
                let value = |run: &Module| match is_empty {
                    true => Some(0.into()),
                    false => run.constant(result)?.splat(),
                };
                let both = value(&self.runs[0]).zip(value(&self.runs[1]));
                let (first, second) = both.ok_or_else(cannot_keep)?;
                let scalar = cx.b.scalar(dtype()?, first);
                if scalar.constant() != cx.b.scalar(dtype()?, second).constant() {
                    return Err(cannot_keep());
                }
                cx.broadcast_to(scalar, &dims)?
            }
            "iota" => cx.iota(dtype()?, &dims, attributes.require("iota_dimension")?)?,
            "reshape" => cx.reshape(x(0), &dims)?,
            "broadcast_in_dim" => {
                cx.broadcast_in_dim(x(0), &dims, attributes.require("broadcast_dimensions")?)?
            }
            "slice" => {
                let strides: Vec<i64> = attributes.require("strides")?;
                let starts = self.attribute(ops, "start_indices")?;
                let cut = |axis: usize| Cut {
                    stride: strides[axis],
                    ..Cut::dense(starts[axis], dims[axis])
                };
                cx.slice(x(0), &(0..dims.len()).map(cut).collect::<Vec<_>>())?
            }
            "dynamic_slice" => {
                let cut = |axis: usize| Cut {
                    start: Start::Moving(x(axis + 1)),
                    count: dims[axis],
                    stride: 1,
                };
                cx.slice(x(0), &(0..dims.len()).map(cut).collect::<Vec<_>>())?
            }
            "gather" => {
                let (sizes, ty) =
                    (cx.vector(&self.attribute(ops, "slice_sizes")?)?, self.ty(result)?);
                let numbers = attributes.get("dimension_numbers").cloned();
                x(0).op::<ops::DynamicGather>(&[x(1), sizes], |op| {
                    op.attribute("dimension_numbers", numbers).result(ty)
                })
            }
            _ => return Ok(None),
        }))
    }
}
