//! Sums of products, written in Einstein's notation.

mod gradient;

pub(crate) use gradient::GRADIENTS;
use tenfold_hlo::attributes::DotDimensions;

use super::operands::first;
use super::prelude::*;

family![Einsum];

op! {
    /// Multiplies one or two tensors as `equation` says, such as `...ij,jk->...ik`.
    Pure "tf.Einsum" Einsum(inputs: [T & Number]) { equation: Name } -> output
}

impl Rules for Einsum {
    fn infer(&self) -> Result<Type> {
        let input = first("inputs", &self.inputs)?;
        let Some(labels) = self.labels()? else { return input.unranked() };
        input.with_dims(labels.output.iter().map(|&label| labels.size(label)))
    }

    fn lower<'b>(&self, b: &'b Lowering) -> Result<Expr<'b>> {
        let labels = self.labels()?.ok_or_else(|| error!("needs known ranks"))?;
        let term = |(input, own): (&Operand, &Vec<Label>)| {
            Term { value: b.expr(input), labels: own.clone() }.without_stretched(&labels).diagonal()
        };
        let terms: Vec<Term> = self.inputs.iter().zip(&labels.inputs).map(term).collect();
        let product = match &terms[..] {
            [left, right] => {
                let needed_with = |other: &Term| [&labels.output[..], &other.labels].concat();
                let (left, right) =
                    (left.summed_to(&needed_with(right)), right.summed_to(&needed_with(left)));
                left.times(&right, &labels.output)
            }
            terms => terms[0].summed_to(&labels.output),
        };
        Ok(product.arranged(&labels.output))
    }

    fn flops(&self) -> u64 {
        let Ok(Some(labels)) = self.labels() else { return 0 };
        let steps: Dim = labels.sizes.iter().map(|&(_, size)| size).product();
        (steps.get().unwrap_or(0) as u64).saturating_mul(self.inputs.len() as u64)
    }
}

/// The name of an axis.
#[derive(Clone, Copy, PartialEq)]
enum Label {
    Letter(char),
    /// One of the axes that `...` stands for, counted from the last.
    Batch(usize),
}

/// An equation with each `...` spelled out.
struct Labels {
    inputs: Vec<Vec<Label>>,
    output: Vec<Label>,
    sizes: Vec<(Label, Dim)>,
}

impl Einsum {
    /// The labels of all axes, unless a rank is unknown.
    fn labels(&self) -> Result<Option<Labels>> {
        let equation = self.equation.replace(' ', "");
        let Some((inputs, output)) = equation.split_once("->") else {
            bail!("needs '->' in its equation, but got '{equation}'")
        };
        let (terms, count): (Vec<&str>, _) = (inputs.split(',').collect(), self.inputs.len());
        ensure!(count <= 2, "takes one or two inputs, but got {count}");
        ensure!(terms.len() == count, "has {count} inputs, which do not fit '{equation}'");
        let mut labels = Labels { inputs: Vec::new(), output: Vec::new(), sizes: Vec::new() };
        let mut batch_rank = 0;
        for (term, input) in terms.iter().zip(&self.inputs) {
            let Some(dims) = input.dims() else { return Ok(None) };
            let spare = dims.len().saturating_sub(spell_out(term, 0)?.len());
            let own = spell_out(term, spare)?;
            ensure!(own.len() == dims.len(), "cannot label rank {} with '{term}'", dims.len());
            own.iter().zip(dims).try_for_each(|(&label, &size)| labels.record(label, size))?;
            labels.inputs.push(own);
            batch_rank = batch_rank.max(spare);
        }
        ensure!(
            batch_rank == 0 || output.contains("..."),
            "needs '...' after the '->' in '{equation}'"
        );
        labels.output = spell_out(output, batch_rank)?;
        let is_known = |label: &Label| labels.sizes.iter().any(|(known, _)| known == label);
        ensure!(
            labels.output.iter().all(is_known),
            "has a new label after the '->' in '{equation}'"
        );
        Ok(Some(labels))
    }
}

/// The labels of one term, in which `...` stands for `batch_rank` axes.
fn spell_out(term: &str, batch_rank: usize) -> Result<Vec<Label>> {
    let (before, batch_rank, after) =
        term.split_once("...").map_or((term, 0, ""), |(before, after)| (before, batch_rank, after));
    ensure!(!before.contains('.') && !after.contains('.'), "has stray dots in '{term}'");
    let batch = (0..batch_rank).rev().map(Label::Batch);
    Ok(before
        .chars()
        .map(Label::Letter)
        .chain(batch)
        .chain(after.chars().map(Label::Letter))
        .collect())
}

impl Labels {
    fn record(&mut self, label: Label, size: Dim) -> Result<()> {
        let Some((_, known)) = self.sizes.iter_mut().find(|(known, _)| *known == label) else {
            self.sizes.push((label, size));
            return Ok(());
        };
        let (combined, name) = match label {
            Label::Letter(letter) => (known.merge(size), letter.to_string()),
            Label::Batch(_) => (known.broadcast(size), "...".into()),
        };
        *known = combined.ok_or_else(|| error!("has the sizes {known} and {size} for '{name}'"))?;
        Ok(())
    }

    fn size(&self, label: Label) -> Dim {
        self.sizes.iter().find(|(known, _)| *known == label).map_or(Dim::UNKNOWN, |&(_, size)| size)
    }
}

/// A tensor with a label for each axis.
struct Term<'b> {
    value: Expr<'b>,
    labels: Vec<Label>,
}

impl<'b> Term<'b> {
    fn axes(&self, keep: impl Fn(usize, Label) -> bool) -> Vec<usize> {
        (0..self.labels.len()).filter(|&axis| keep(axis, self.labels[axis])).collect()
    }

    fn labels_without(&self, axes: &[usize]) -> Vec<Label> {
        self.axes(|axis, _| !axes.contains(&axis)).iter().map(|&axis| self.labels[axis]).collect()
    }

    /// Drops the axes of size 1 that would be broadcast, so that nothing is copied.
    fn without_stretched(&self, all: &Labels) -> Term<'b> {
        let stretched = self.axes(|axis, label| all.size(label) != self.value.dim(axis));
        Term { value: self.value.squeeze(&stretched), labels: self.labels_without(&stretched) }
    }

    /// Zero wherever two axes with one label have different indices.
    fn masked(&self) -> Expr<'b> {
        self.labels.iter().enumerate().fold(self.value, |x, (axis, &label)| {
            match position(&self.labels, label) {
                first if first == axis => x,
                first => x.positions(first).eq(x.positions(axis)).select(x, 0),
            }
        })
    }

    /// Merges the axes that share a label.
    fn diagonal(&self) -> Term<'b> {
        let repeats = self.axes(|axis, label| position(&self.labels, label) != axis);
        Term { value: sum(self.masked(), &repeats), labels: self.labels_without(&repeats) }
    }

    fn summed_to(&self, needed: &[Label]) -> Term<'b> {
        let unneeded = self.axes(|_, label| !needed.contains(&label));
        Term { value: sum(self.value, &unneeded), labels: self.labels_without(&unneeded) }
    }

    /// The product, summed over the shared labels that `output` lacks.
    fn times(&self, other: &Term<'b>, output: &[Label]) -> Term<'b> {
        let shared = |kept: bool| -> (Vec<usize>, Vec<usize>) {
            let own = self
                .axes(|_, label| other.labels.contains(&label) && output.contains(&label) == kept);
            own.iter().map(|&axis| (axis, position(&other.labels, self.labels[axis]))).unzip()
        };
        let ((own_batch, other_batch), (own_summed, other_summed)) = (shared(true), shared(false));
        let labels = [
            own_batch.iter().map(|&axis| self.labels[axis]).collect(),
            self.labels_without(&[&own_batch[..], &own_summed].concat()),
            other.labels_without(&[&other_batch[..], &other_summed].concat()),
        ];
        let dimensions = DotDimensions {
            lhs_batching_dimensions: own_batch,
            rhs_batching_dimensions: other_batch,
            lhs_contracting_dimensions: own_summed,
            rhs_contracting_dimensions: other_summed,
        };
        Term { value: self.value.dot_general(other.value, dimensions), labels: labels.concat() }
    }

    /// The tensor whose axes are `output`. A label that is there twice makes a diagonal.
    fn arranged(&self, output: &[Label]) -> Expr<'b> {
        let sources = output.iter().map(|&label| position(&self.labels, label));
        if output.len() == self.labels.len() {
            return self.value.transpose(sources);
        }
        let targets = self.labels.iter().map(|&label| position(output, label));
        let value = self.value.broadcast_in_dim(sources.map(|axis| self.value.dim(axis)), targets);
        Term { value, labels: output.to_vec() }.masked()
    }
}

fn position(labels: &[Label], label: Label) -> usize {
    labels.iter().position(|&other| other == label).unwrap_or(labels.len())
}

fn sum<'b>(x: Expr<'b>, axes: &[usize]) -> Expr<'b> {
    if axes.is_empty() { x } else { x.precisely(|x| x.sum(axes)) }
}
