//! Calls, branches and loops. All branches give the same sizes, and a loop keeps those of its state.

use tenfold_hlo::ops as hlo;
use tenfold_ir::{NewOp, Op, Region, Symbol};

use super::prelude::*;

/// The most steps of a loop that are written out.
const MOST_STEPS: usize = 10_000;

fn truth(x: Expr) -> Result<Expr> {
    ensure!(x.rank() == 0, "needs a scalar for its condition, but got a {}", x.ty());
    Ok(if x.dtype() == DType::Bool { x } else { x.ne(0) })
}

impl<'a> Node<'_, 'a> {
    fn callee(&self, name: &str) -> Result<Symbol> {
        self.view.attributes.require(name)
    }

    fn apply(&self, callee: &Symbol, arguments: &[Expr<'a>]) -> Lowered<'a> {
        let results = self.inline(self.lowering.function(callee)?, arguments)?;
        results.into_iter().map(|result| self.settled(result)).collect()
    }

    pub(super) fn call(&self) -> Lowered<'a> {
        self.apply(&self.callee(self.view.def.callee.unwrap_or("f"))?, &self.x)
    }

    pub(super) fn branches(&self) -> Lowered<'a> {
        let (index, callees) = match self.attribute::<List<Symbol>>("branches") {
            Some(callees) => (self.x[0], callees.0),
            None => {
                (!truth(self.x[0])?, vec![self.callee("then_branch")?, self.callee("else_branch")?])
            }
        };
        let index = index.convert(DType::I32);
        if index.constant().is_some() {
            return self
                .b
                .case(index, callees.len(), |which| self.apply(&callees[which], &self.x[1..]));
        }
        let follows_from_sizes = self.contents(index).is_some();
        let mut first: Option<Vec<Vec<Size<'a>>>> = None;
        let results = self.b.case(index, callees.len(), |which| {
            let results = self.apply(&callees[which], &self.x[1..])?;
            let shapes: Vec<Vec<Size>> =
                results.iter().map(|&x| self.dims(x)).collect::<Result<_>>()?;
            for (expected, found) in first.get_or_insert_with(|| shapes.clone()).iter().zip(&shapes)
            {
                ensure!(!follows_from_sizes || expected == found, "chooses among shapes by a size");
                let is_alike = shape_of(expected) == shape_of(found);
                ensure!(is_alike, "has results whose shapes depend on the branch");
                self.require_same(expected, found)?;
            }
            Ok(results)
        })?;
        results
            .into_iter()
            .zip(first.unwrap_or_default())
            .map(|(x, dims)| self.sized(x, &dims))
            .collect()
    }

    /// Builds a loop, or else writes out its steps for as long as its condition is constant.
    pub(super) fn repeat(&self) -> Lowered<'a> {
        let error = match self.roll(&self.x) {
            Ok(results) => return Ok(results),
            Err(error) => self.b.check().err().unwrap_or(error),
        };
        let mut state = self.x.clone();
        for steps in 0..=MOST_STEPS {
            let holds = self.known_condition(&state)?;
            if holds == Some(false) {
                return Ok(state);
            }
            // Sizes often settle in the first step.
            if steps == 1 || (steps > 1 && holds.is_none()) {
                match self.roll(&state) {
                    Ok(results) => return Ok(results),
                    Err(_) => drop(self.b.check()),
                }
            }
            if holds.is_none() {
                break;
            }
            state = self.step(&state)?;
        }
        Err(error)
    }

    fn known_condition(&self, state: &[Expr<'a>]) -> Result<Option<bool>> {
        let holds = self.goes_on(state)?.constant().and_then(|constant| constant.splat());
        Ok(holds.map(|holds| !holds.is_zero()))
    }

    fn goes_on(&self, state: &[Expr<'a>]) -> Result<Expr<'a>> {
        match self.apply(&self.callee("cond")?, state)?[..] {
            [condition] => truth(condition),
            ref results => bail!("needs one result from its condition, but got {}", results.len()),
        }
    }

    fn step(&self, state: &[Expr<'a>]) -> Lowered<'a> {
        let results = self.apply(&self.callee("body")?, state)?;
        ensure!(results.len() == state.len(), "needs {} results from its body", state.len());
        Ok(results)
    }

    /// What the body only passes on stays outside the loop, so that all that is known of it holds.
    fn roll(&self, first: &[Expr<'a>]) -> Lowered<'a> {
        let (mut inputs, mut carried, mut blanks) = (first.to_vec(), Vec::new(), Vec::new());
        for (index, &input) in inputs.iter().enumerate() {
            if !self.lowering.passes_through(&self.callee("body")?, index)? {
                match self.blank(input)? {
                    Some(blank) => blanks.push((index, blank)),
                    None => carried.push(index),
                }
            }
        }
        if !blanks.is_empty() {
            // A trial step tells the shapes of the lists' elements.
            let mut after = Vec::new();
            self.discard(self.region(&inputs, &carried, |state| {
                after = self.step(state)?;
                Ok(Vec::new())
            })?);
            for (index, blank) in blanks {
                if self.blank(after[index])?.as_ref() != Some(&blank) {
                    inputs[index] = self.filled_like(blank, &self.dims(after[index])?)?;
                    carried.push(index);
                }
            }
        }
        let body = self.region(&inputs, &carried, |state| {
            let results = self.step(state)?;
            let shapes =
                |&index: &usize| Ok((self.dims(state[index])?, self.dims(results[index])?));
            let shapes: Vec<_> = carried.iter().map(shapes).collect::<Result<_>>()?;
            for (before, after) in &shapes {
                let grows = |(&a, &b): (&Size<'a>, &Size<'a>)| a != b && (b - a).is_natural();
                let changes = before.len() != after.len()
                    || before
                        .iter()
                        .zip(after)
                        .any(|pair| grows(pair) || pair.0.differs_from(*pair.1));
                ensure!(!changes, "changes its shapes for a number of steps that is not constant");
            }
            // Writing the steps out demands nothing of the sizes.
            let may_change = shapes.iter().any(|(before, after)| before != after);
            ensure!(
                !may_change || self.known_condition(first)?.is_none(),
                "may change its shapes for more than {MOST_STEPS} steps, or a number that is not constant"
            );
            shapes.iter().try_for_each(|(before, after)| self.require_same(before, after))?;
            Ok(carried.iter().map(|&index| results[index]).collect())
        })?;
        let condition = self.region(&inputs, &carried, |state| Ok(vec![self.goes_on(state)?]));
        let condition = condition.inspect_err(|_| self.discard(body))?;
        let operands = Expr::finish_all(carried.iter().map(|&index| inputs[index]))?;
        let results =
            self.b.build(NewOp::new::<hlo::While>(&operands).region(condition).region(body))?;
        for (&index, result) in carried.iter().zip(results) {
            inputs[index] = self.sized(self.b.expr(result), &self.dims(inputs[index])?)?;
        }
        Ok(inputs)
    }

    /// A region that takes the `carried` ones among `inputs`. `build` sees the whole state.
    fn region(
        &self,
        inputs: &[Expr<'a>],
        carried: &[usize],
        build: impl FnOnce(&[Expr<'a>]) -> Lowered<'a>,
    ) -> Result<Region> {
        let types: Vec<Type> = carried.iter().map(|&index| inputs[index].ty()).collect();
        let (region, block) = self.b.module_mut().create_body(&types);
        let (mut state, arguments) = (inputs.to_vec(), self.b.module().arguments(block).to_vec());
        for (&index, argument) in carried.iter().zip(arguments) {
            state[index] = self.sized(self.b.expr(argument), &self.dims(inputs[index])?)?;
        }
        let built = self.b.within(block, || {
            self.b.insert(NewOp::new::<hlo::Return>(&Expr::finish_all(build(&state)?)?))
        });
        built.inspect_err(|_| self.discard(region)).and(Ok(region))
    }

    fn discard(&self, region: Region) {
        let mut module = self.b.module_mut();
        let ops: Vec<Op> =
            module.blocks(region).iter().flat_map(|&block| module.ops(block)).collect();
        ops.into_iter().rev().for_each(|op| module.erase(op));
    }
}
