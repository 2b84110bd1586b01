//! Constraints and shape rules that several ops share.

use tenfold_ir::{Body, DType, Dim, Operand, Result, Shape, Type, TypeKind, bail, ensure, error};
use tenfold_tensor::Class;

/// The sizes of an operand, whose rank must be known.
pub(crate) fn dims(operand: &Operand) -> Result<&[Dim]> {
    type_dims(&operand.ty)
}

pub(crate) fn type_dims(ty: &Type) -> Result<&[Dim]> {
    let dims = ty.shape().dims().filter(|_| ty.is_tensor());
    dims.ok_or_else(|| error!("needs a tensor of known rank, but got {ty}"))
}

/// The numbers that a tensor's elements stand for.
pub(crate) fn numbers(ty: &Type) -> Result<DType> {
    let dtype = ty.quantized().map(|quantized| quantized.expressed).or(ty.storage());
    let dtype = dtype.filter(|&dtype| dtype != DType::String && ty.is_tensor());
    dtype.ok_or_else(|| error!("needs a tensor of numbers, but got {ty}"))
}

pub(crate) fn expect_scalar(name: &str, operand: &Operand) -> Result<()> {
    let is_scalar = operand.shape().is_compatible(&Shape::SCALAR);
    ensure!(is_scalar, "needs '{name}' to have rank 0, but got {}", operand.ty);
    Ok(())
}

pub(crate) fn expect_length<T>(name: &str, list: &[T], length: usize) -> Result<()> {
    ensure!(list.len() == length, "needs {length} entries in '{name}', but got {}", list.len());
    Ok(())
}

pub(crate) fn expect_positive(name: &str, list: &[usize]) -> Result<()> {
    ensure!(!list.contains(&0), "needs '{name}' to be positive, but got {list:?}");
    Ok(())
}

/// Checks that `axes` exist in a tensor of `rank`, and that none comes twice.
pub(crate) fn expect_axes(name: &str, axes: &[usize], rank: usize) -> Result<()> {
    for (index, axis) in axes.iter().enumerate() {
        ensure!(*axis < rank, "needs '{name}' to be below the rank {rank}, but got {axes:?}");
        ensure!(!axes[..index].contains(axis), "has axis {axis} twice in '{name}': {axes:?}");
    }
    Ok(())
}

/// The axes below `rank` that are not in `excluded`.
pub(crate) fn other_axes(rank: usize, excluded: &[usize]) -> Vec<usize> {
    (0..rank).filter(|axis| !excluded.contains(axis)).collect()
}

/// The items at `indices`.
pub(crate) fn pick<T: Copy>(items: &[T], indices: &[usize]) -> Vec<T> {
    indices.iter().map(|&index| items[index]).collect()
}

/// A tensor type with some of the axes of `ty`, bounds included.
pub(crate) fn pick_axes(ty: &Type, axes: &[usize]) -> Type {
    let mut bounds = match ty.kind() {
        TypeKind::Tensor { bounds, .. } if !bounds.is_empty() => {
            axes.iter().map(|&axis| bounds.get(axis).copied().unwrap_or(Dim::UNKNOWN)).collect()
        }
        _ => Vec::new(),
    };
    if !bounds.iter().any(|bound| bound.is_known()) {
        bounds.clear();
    }
    let shape = axes.iter().map(|&axis| ty.shape().dim(axis)).collect();
    Type::new(TypeKind::Tensor { shape, element: ty.element().clone(), bounds })
}

/// The first operand's type, with all that the operands say about their one shape.
pub(crate) fn same_shape<'a>(operands: impl IntoIterator<Item = &'a Operand>) -> Result<Type> {
    let mut operands = operands.into_iter();
    let Some(first) = operands.next() else { bail!("needs at least one operand") };
    operands.try_fold(first.ty.clone(), |ty, operand| {
        if ty.shape().is_static() && ty.shape() == operand.shape() {
            return Ok(ty);
        }
        ty.merge(&operand.ty.with_element(ty.element().clone()))
            .ok_or_else(|| error!("needs operands of one shape, but got {ty} and {}", operand.ty))
    })
}

/// Whether the elements are alike but for their scales and zero points.
pub(crate) fn same_baseline(a: &Type, b: &Type) -> bool {
    match (a.quantized(), b.quantized()) {
        (Some(a), Some(b)) => (a.storage, a.expressed) == (b.storage, b.expressed),
        _ => a.element() == b.element(),
    }
}

/// `ty` with the quantization that the result declares, which inference cannot know.
pub(crate) fn requantized(ty: Type, declared: Option<&Type>) -> Type {
    match declared {
        Some(declared) if ty.quantized().is_some() && same_baseline(&ty, declared) => {
            ty.with_element(declared.element().clone())
        }
        _ => ty,
    }
}

/// Checks that a region takes and gives these types.
pub(crate) fn expect_body(
    name: &str,
    body: &Body,
    arguments: &[Type],
    results: &[Type],
) -> Result<()> {
    ensure!(
        all_compatible(&body.arguments, arguments),
        "needs '{name}' to take {arguments:?}, but it takes {:?}",
        body.arguments
    );
    ensure!(
        all_compatible(&body.results, results),
        "needs '{name}' to return {results:?}, but it returns {:?}",
        body.results
    );
    Ok(())
}

pub(crate) fn all_compatible(a: &[Type], b: &[Type]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.is_compatible(b))
}

pub(crate) fn types(operands: &[Operand]) -> Vec<Type> {
    operands.iter().map(|operand| operand.ty.clone()).collect()
}

/// Checks a region that combines two elements of each input, perhaps in a wider type, and gives
/// the element types of its results.
pub(crate) fn combined_elements(name: &str, body: &Body, inputs: &[Operand]) -> Result<Vec<Type>> {
    let (count, returned) = (inputs.len(), body.results.len());
    ensure!(
        returned == count,
        "needs '{name}' to return {count} values, but it returns {returned}"
    );
    let scalars: Vec<Type> = body.results.iter().map(|ty| ty.with_shape(Shape::SCALAR)).collect();
    expect_body(name, body, &[&scalars[..], &scalars].concat(), &scalars)?;
    for (input, scalar) in inputs.iter().zip(&scalars) {
        ensure!(
            is_promotable(&input.ty, scalar),
            "needs '{name}' to work on {} or a wider type of its kind, but it works on {}",
            input.ty.element(),
            scalar.element()
        );
    }
    Ok(scalars.iter().map(|ty| ty.element().clone()).collect())
}

fn is_promotable(from: &Type, to: &Type) -> bool {
    let kind = |ty: &Type| {
        let class = ty.storage().map(DType::class);
        let class = class.map(|class| if class == Class::Unsigned { Class::Signed } else { class });
        (class, ty.quantized().map(|quantized| quantized.expressed))
    };
    let bits = |ty: &Type| ty.storage().map(DType::bits);
    bits(from).is_some() && kind(from) == kind(to) && bits(from) <= bits(to)
}
