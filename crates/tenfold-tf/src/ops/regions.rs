//! Branches and loops that hold their code, which may use the values around them. They are lowered
//! by way of their functional forms.

use tenfold_ir::{Body, DeclaredTypes, Module, Op, OpDef, SymbolTable, declare_op};

use super::prelude::*;
use crate::rules::{definition, removed_by};

family![IfRegion, CaseRegion, WhileRegion, Yield];

op! {
    /// Runs `then_branch` if `cond` is true, and else `else_branch`.
    Pure "tf.IfRegion" IfRegion(cond: Bool) { is_stateless: bool }
        regions(then_branch, else_branch) -> [output]
}

impl Rules for IfRegion {
    removed_by!("tf-region-control-flow-to-functional");

    fn verify(&self) -> Result<()> {
        expect_scalar("cond", &self.cond.ty)
    }

    fn infer(&self) -> Result<Vec<Type>> {
        branch_results(&[self.then_branch.clone(), self.else_branch.clone()], &self.declared)
    }
}

op! {
    /// Runs one of `branches`; an index out of range picks the last.
    Pure "tf.CaseRegion" CaseRegion(branch_index: Index) { is_stateless: bool }
        regions([branches]) -> [output]
}

impl Rules for CaseRegion {
    removed_by!("tf-region-control-flow-to-functional");

    fn verify(&self) -> Result<()> {
        let index = &self.branch_index;
        ensure!(index.dtype()? == DType::I32, "needs an index of type i32, but got {}", index.ty);
        ensure!(!self.branches.is_empty(), "needs at least one branch");
        index.expect_rank("branch_index", 0)
    }

    fn infer(&self) -> Result<Vec<Type>> {
        branch_results(&self.branches, &self.declared)
    }
}

op! {
    /// Applies `body` to its own results, starting from `input`, for as long as `cond` yields true.
    Pure "tf.WhileRegion" WhileRegion(input: [Tensor])
        { is_stateless: bool, parallel_iterations: i64 = 10 } regions(cond, body) -> [output]
}

impl Rules for WhileRegion {
    removed_by!("tf-region-control-flow-to-functional");

    fn verify(&self) -> Result<()> {
        ensure!(self.parallel_iterations > 0, "needs 'parallel_iterations' to be at least 1");
        let Some((condition, passed_on)) = self.cond.results.split_first() else {
            bail!("needs 'cond' to yield a condition")
        };
        let is_boolean = condition.is_tensor() && condition.dtype() == Some(DType::Bool);
        ensure!(is_boolean, "needs 'cond' to yield a boolean, but got {condition}");
        expect_scalar("cond", condition)?;
        let (passed, count) = (passed_on.len(), self.input.len());
        ensure!(
            passed == 0 || passed == count,
            "needs 'cond' to yield none or all {count} of its arguments, but got {passed}"
        );
        let inputs: Vec<Type> = self.input.iter().map(|input| input.ty.clone()).collect();
        let results = if self.declared.is_empty() { &inputs[..] } else { &self.declared };
        let receivers = [
            ("the arguments of 'cond'", &self.cond.arguments[..]),
            ("the arguments of 'body'", &self.body.arguments),
            ("its results", results),
        ];
        for receiver in receivers {
            expect_compatible(("its operands", &inputs), receiver)?;
            expect_compatible(("what 'body' yields", &self.body.results), receiver)?;
        }
        expect_compatible(receivers[0], receivers[1])?;
        expect_compatible(receivers[0], receivers[2])?;
        expect_compatible(receivers[1], receivers[2])
    }

    fn infer(&self) -> Result<Vec<Type>> {
        let inferred = || self.body.arguments.clone();
        Ok(if self.declared.is_empty() { inferred() } else { self.declared.to_vec() })
    }
}

declare_op! {
    [OpDef { verify_in_module: verify_yield, ..definition::<Yield>() }]
    /// Ends a region of a branch or a loop.
    Terminator "tf.Yield" Yield(operands: [Any])
}

impl Rules for Yield {
    removed_by!("tf-region-control-flow-to-functional");

    fn infer(&self) -> Result<()> {
        Ok(())
    }
}

fn verify_yield(module: &Module, op: Op, _: &SymbolTable) -> Result<()> {
    let parents = ["tf.IfRegion", "tf.CaseRegion", "tf.WhileRegion", "tf.GeneratorDatasetRegion"];
    let is_placed =
        module.parent_op(op).is_some_and(|parent| parents.contains(&module.name(parent)));
    ensure!(is_placed, "must be directly inside a tf.IfRegion, tf.CaseRegion or tf.WhileRegion");
    Ok(())
}

fn expect_scalar(name: &str, ty: &Type) -> Result<()> {
    ensure!(ty.shape().rank() == Some(0), "needs '{name}' to give a scalar, but got {ty}");
    Ok(())
}

fn expect_compatible((one, a): (&str, &[Type]), (other, b): (&str, &[Type])) -> Result<()> {
    let agree = a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.is_compatible(b));
    ensure!(agree, "needs {one} to agree with {other}, but got {a:?} and {b:?}");
    Ok(())
}

fn branch_results(branches: &[Body], declared: &DeclaredTypes) -> Result<Vec<Type>> {
    let mut results = declared.to_vec();
    if results.is_empty() {
        let first = branches.iter().take(1).flat_map(|branch| &branch.results);
        results.extend(first.map(|ty| ty.with_shape(Shape::UNRANKED)));
    }
    ensure!(results.iter().all(Type::is_tensor), "needs tensors as results, but got {results:?}");
    for (index, branch) in branches.iter().enumerate() {
        ensure!(branch.arguments.is_empty(), "needs branch {index} to have no arguments");
        let yielded = format!("what branch {index} yields");
        expect_compatible((&yielded, &branch.results), ("its results", &results))?;
    }
    Ok(results)
}
