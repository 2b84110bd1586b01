//! Between a file's description of a tensor and a type, and between its bytes and a [`Tensor`].

use std::sync::Arc;

use tenfold_ir::{
    Attribute, Attributes, DType, Dim, FloatBits, Quantized, Result, Shape, Tensor, Type, TypeKind,
    ensure, error,
};
use tenfold_tensor::Buffer;
use tenfold_tensor::limits::check_allocation;

use super::encode::numbers;

/// Takes out of `record` all that a type can say, and gives that type. In files that `mark_ranks`,
/// a tensor with no sizes and no mark has an unknown rank; in older ones it is a scalar.
pub(super) fn take_type(record: &mut Attributes, has_data: bool, mark_ranks: bool) -> Result<Type> {
    let sizes: Vec<i64> = record.value("shape").unwrap_or_default();
    let signature = record.remove("shape_signature").and_then(|sizes| sizes.to::<Vec<i64>>());
    let signature = signature.filter(|signature| !signature.is_empty() && !has_data);
    let has_rank = record.remove("has_rank") == Some(Attribute::Bool(true));
    let shape: Shape = match signature.as_ref().unwrap_or(&sizes) {
        dims if dims.is_empty() && mark_ranks && !has_rank && !has_data => Shape::UNRANKED,
        dims => dims.iter().map(|&size| Dim::from_signed(size)).collect(),
    };
    shape.check_limits()?;
    if shape.rank().is_some() && !has_rank {
        record.set("has_rank", false);
    }
    if sizes == initial_sizes(&shape) {
        record.remove("shape");
    } else {
        record.set("shape", sizes);
    }
    let mut element =
        record.remove("type").and_then(|ty| ty.to()).unwrap_or(Type::from(DType::F32));
    let mut parameters: Attributes =
        record.remove("quantization").and_then(|table| table.to()).unwrap_or_default();
    if let Some(quantized) =
        element.dtype().and_then(|storage| quantized(&parameters, storage, &shape))
    {
        parameters.remove("scale");
        parameters.remove("zero_point");
        if quantized.axis.is_some() || parameters.value("quantized_dimension") == Some(0) {
            parameters.remove("quantized_dimension");
        }
        element = Type::new(TypeKind::Quantized(quantized));
    }
    record.set("quantization", Some(parameters).filter(|parameters| !parameters.is_empty()));
    Ok(Type::tensor(shape, element))
}

/// The element type that `parameters` describe, if they make sense.
fn quantized(parameters: &Attributes, storage: DType, shape: &Shape) -> Option<Quantized> {
    let scales = numbers(parameters.get("scale")?).ok()?.to_f64s().ok()?;
    let zero_points = match parameters.value::<Vec<i64>>("zero_point").unwrap_or_default()[..] {
        [] => vec![0; scales.len()],
        [shared] => vec![shared; scales.len()],
        ref each => each.to_vec(),
    };
    let (min, max) = storage.integer_range().filter(|_| storage.is_integer())?;
    let range = (i64::try_from(min).ok()?, i64::try_from(max).ok()?);
    let axis = (scales.len() > 1).then(|| match shape.rank() {
        // Early converters gave a bias the axis of its filter.
        Some(1) => 0,
        _ => parameters.value::<usize>("quantized_dimension").unwrap_or(0),
    });
    let fits = axis.is_none_or(|axis| {
        shape.rank().is_none_or(|rank| axis < rank) && shape.dim(axis).is_compatible(scales.len())
    });
    let is_sound = scales.iter().all(|scale| scale.is_finite() && *scale >= 0.0)
        && scales.iter().any(|&scale| scale > 0.0)
        && zero_points.len() == scales.len()
        && zero_points.iter().all(|&zero| i32::try_from(zero).is_ok());
    let scales = scales.into_iter().map(FloatBits::new).collect();
    let expressed = DType::F32;
    (fits && is_sound).then_some(Quantized { storage, range, expressed, axis, scales, zero_points })
}

/// The sizes that a tensor has until it is resized.
fn initial_sizes(shape: &Shape) -> Vec<i64> {
    shape.dims().unwrap_or_default().iter().map(|dim| dim.get().unwrap_or(1) as i64).collect()
}

/// Puts back what [`take_type`] takes out.
pub(super) fn give_type(record: &mut Attributes, ty: &Type) -> Result<()> {
    ensure!(ty.is_tensor(), "TensorFlow Lite has only tensors, but got {ty}");
    super::schema::element_code(ty)?;
    let shape = ty.shape();
    let signature: Vec<i64> =
        shape.dims().unwrap_or_default().iter().map(|dim| dim.to_signed()).collect();
    let still_fits = |sizes: &Vec<i64>| {
        let initial: Shape = sizes.iter().map(|&size| Dim::from_signed(size)).collect();
        !shape.is_static() && (sizes.is_empty() || shape.is_compatible(&initial))
    };
    let sizes = record.value("shape").filter(still_fits).unwrap_or_else(|| initial_sizes(shape));
    record.set(
        "shape_signature",
        Some(signature).filter(|signature| *signature != sizes && shape.rank().is_some()),
    );
    record.set("shape", sizes);
    let has_rank = shape.rank().is_some() && record.value("has_rank") != Some(false);
    record.set("has_rank", has_rank.then_some(true));
    record.set("type", ty.element().clone());
    if let Some(quantized) = ty.quantized() {
        let scales = quantized.scales.iter().map(|scale| scale.get() as f32).collect();
        let mut parameters: Attributes = record.value("quantization").unwrap_or_default();
        parameters.set("scale", Attribute::DenseArray(Arc::new(Tensor::vector(scales))));
        parameters.set("zero_point", quantized.zero_points.clone());
        if let Some(axis) = quantized.axis {
            parameters.set("quantized_dimension", axis);
        }
        record.set("quantization", parameters);
    }
    Ok(())
}

/// How many elements of `dtype` share a byte.
pub(super) fn per_byte(dtype: DType) -> usize {
    if dtype.is_integer() && dtype.bits() < 8 { 8 / dtype.bits() as usize } else { 1 }
}

/// The tensor that a file stores as `bytes`. It shares them, unless they are packed or strings.
pub(super) fn unpack(dtype: DType, dims: &[usize], bytes: Buffer) -> Result<Tensor> {
    let count = tenfold_tensor::element_count(dims)?;
    if dtype == DType::String {
        let strings = strings(&bytes).ok_or_else(|| error!("its strings overrun their buffer"))?;
        return Ok(Tensor::from_strings(dims, strings)?);
    }
    let (share, found) = (per_byte(dtype), bytes.len());
    let expected = count.saturating_mul(dtype.width()).div_ceil(share);
    ensure!(
        found == expected,
        "{count} elements of {dtype} take {expected} bytes, but it has {found}"
    );
    if share == 1 {
        return Ok(Tensor::from_buffer(dtype, dims, bytes)?);
    }
    check_allocation(count, 1)?;
    let bits = dtype.bits();
    Ok(Tensor::filled(dtype, dims, |elements| {
        for (group, &byte) in elements.chunks_mut(share).zip(bytes.iter()) {
            for (place, element) in (1..).zip(group) {
                let top = byte << (8 - bits * place);
                *element = match dtype.is_signed() {
                    true => (top.cast_signed() >> (8 - bits)).cast_unsigned(),
                    false => top >> (8 - bits),
                };
            }
        }
    })?)
}

/// Strings are stored as their count, the offset of each and of the end, and their bytes.
fn strings(bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
    let word =
        |index: usize| Some(u32::from_le_bytes(*bytes.get(4 * index..)?.first_chunk()?) as usize);
    let count = if bytes.is_empty() { 0 } else { word(0)? };
    (1..=count).map(|index| Some(bytes.get(word(index)?..word(index + 1)?)?.to_vec())).collect()
}

/// The bytes that a file stores for `tensor`.
pub(super) fn pack(tensor: &Tensor) -> Result<Buffer> {
    let (share, bits) = (per_byte(tensor.dtype()), tensor.dtype().bits() as usize);
    match tensor.buffer() {
        Some(bytes) if share == 1 => Ok(bytes.clone()),
        Some(bytes) => {
            let byte = |group: &[u8]| {
                group
                    .iter()
                    .rfold(0, |high: u8, element| high << bits | element & ((1 << bits) - 1))
            };
            Ok(Buffer::new(bytes.chunks(share).map(byte).collect::<Vec<u8>>()))
        }
        None => {
            let strings = tensor.as_strings()?;
            let mut words = vec![strings.len(), 4 * (strings.len() + 2)];
            for string in strings {
                words.push(words[words.len() - 1] + string.len());
            }
            ensure!(
                words.iter().all(|&word| i32::try_from(word).is_ok()),
                "the strings take over 2 GB"
            );
            let header = words.iter().flat_map(|&word| (word as u32).to_le_bytes());
            Ok(Buffer::new(header.chain(strings.concat()).collect::<Vec<u8>>()))
        }
    }
}
