//! Reads and writes the fields of any protocol buffer.

use std::sync::Arc;

use super::columns::{expect_count, lengths, padded};
use super::descriptors::{Encoding, FieldType, fields};
use crate::formats::wire::{Field, Reader, put_field, put_value};
use crate::ops::collector::{integers, surrounded};
use crate::ops::numbers::repeated;
use crate::ops::prelude::*;

host_op! {
    /// How many values each message has in each field, and the values, padded with the default.
    Pure "tf.DecodeProtoV2" DecodeProtoV2(bytes: Text) {
        message_type: Name,
        field_names: List<Name>,
        output_types: List<DType> => |op| {
            derived::elements(&tenfold_ir::OpView { declared: op.declared.get(1..)?, ..op.clone() })
        },
        descriptor_source: Arc<[u8]> = Arc::from(*b"local://"),
        message_format: Name = "binary".into(),
        sanitize: bool = false,
    } -> sizes, [values]
}

impl HostRules for DecodeProtoV2 {
    fn verify(&self) -> Result<()> {
        let is_plain = self.message_format == "binary" && !self.sanitize;
        ensure!(is_plain, "reads only binary messages, and does not sanitize them");
        expect_count("output_types", self.output_types.len(), self.field_names.len())
    }

    fn infer(&self) -> Result<Vec<Type>> {
        let along = |size, dtype| Type::tensor(surrounded(&[], self.bytes.shape(), &[size]), dtype);
        let values = self.output_types.iter().map(|&dtype| along(Dim::UNKNOWN, dtype));
        Ok([along(self.field_names.len().into(), DType::I32)].into_iter().chain(values).collect())
    }

    fn run(&self, host: &Host) -> Result<Vec<Tensor>> {
        let types = host.memo(|| {
            fields(
                &self.descriptor_source,
                &self.message_type,
                &self.field_names,
                &self.output_types,
            )
        })?;
        let (messages, batch) = (self.bytes.strings()?, self.bytes.data()?.shape());
        let mut columns = vec![(Vec::new(), vec![0]); types.len()];
        for (index, message) in messages.iter().enumerate() {
            read(message, types, &mut columns)
                .ok_or_else(|| error!("cannot read message {index} as a {}", self.message_type))?;
        }
        let mut sizes = repeated(&[messages.len(), types.len()], 0_i32)?;
        let mut results = Vec::new();
        for (index, (ty, (values, splits))) in types.iter().zip(&columns).enumerate() {
            let slots = sizes.iter_mut().skip(index).step_by(types.len());
            slots.zip(lengths(splits)).for_each(|(size, length)| *size = length as i32);
            let shape = [batch, &[lengths(splits).max().unwrap_or(0).max(1)]].concat();
            let all = padded(to_tensor(ty, values)?, splits, &ty.default, &shape)?;
            results.push(all.cast(self.output_types[index])?);
        }
        results.insert(0, Tensor::from_vec(&[batch, &[types.len()]].concat(), sizes)?);
        Ok(results)
    }
}

/// The values of one field in all messages, and where those of each start.
type Column<'a> = (Vec<Field<'a>>, Vec<usize>);

/// Adds the values in one message, unless it is corrupt.
fn read<'a>(message: &'a [u8], types: &[FieldType], columns: &mut [Column<'a>]) -> Option<()> {
    let (mut rest, mut depth) = (Reader(message), 0_usize);
    while !rest.is_empty() {
        let (number, field) = rest.field()?;
        depth = match field {
            Field::StartGroup => depth + 1,
            Field::EndGroup => depth.checked_sub(1)?,
            _ => depth,
        };
        let wanted =
            types.iter().zip(&mut *columns).filter(|(ty, _)| ty.number == number && depth == 0);
        for (ty, (values, splits)) in wanted {
            let start = splits[splits.len() - 1];
            match (field, ty.encoding) {
                (Field::Bytes(_), Encoding::Bytes) => values.push(field),
                (Field::Bytes(packed), _) => unpack(Reader(packed), ty, values)?,
                _ => values.extend(ty.decode(field).map(|_| field)),
            }
            if !ty.is_repeated && values.len() > start {
                values.drain(start..values.len() - 1);
            }
        }
    }
    columns.iter_mut().for_each(|(values, splits)| splits.push(values.len()));
    (depth == 0).then_some(())
}

fn unpack(mut packed: Reader, ty: &FieldType, values: &mut Vec<Field>) -> Option<()> {
    while !packed.is_empty() {
        values.push(match (ty.encoding, ty.dtype.bits()) {
            (Encoding::Fixed, 32) => Field::Fixed32(u32::from_le_bytes(packed.fixed()?)),
            (Encoding::Fixed, _) => Field::Fixed64(u64::from_le_bytes(packed.fixed()?)),
            _ => Field::Varint(packed.varint()?),
        });
    }
    Some(())
}

fn to_tensor(ty: &FieldType, values: &[Field]) -> Result<Tensor> {
    let text =
        |field: &Field| if let Field::Bytes(bytes) = field { bytes.to_vec() } else { vec![] };
    Ok(match ty.dtype {
        DType::String => Tensor::from_strings(&[values.len()], values.iter().map(text).collect())?,
        dtype => {
            Tensor::from_fn(dtype, &[values.len()], |at| ty.decode(values[at]).unwrap_or(0.into()))?
        }
    })
}

host_op! {
    /// Messages that have the first `sizes` of the `values` in each field.
    Pure "tf.EncodeProto" EncodeProto(sizes: Index, values: [Tensor]) {
        field_names: List<Name>,
        message_type: Name,
        descriptor_source: Arc<[u8]> = Arc::from(*b"local://"),
    } -> bytes
}

impl EncodeProto {
    fn batch(&self) -> Shape {
        self.sizes.dims().map_or(Shape::UNRANKED, |dims| dims[..dims.len() - 1].into())
    }
}

impl HostRules for EncodeProto {
    fn verify(&self) -> Result<()> {
        crate::ops::operands::first("values", &self.values)?;
        self.sizes.expect_rank_at_least("sizes", 2)?;
        expect_count("sizes", self.sizes.dim_from_end(1), self.values.len())?;
        expect_count("field_names", self.field_names.len(), self.values.len())?;
        let shape = surrounded(&[], &self.batch(), &[Dim::UNKNOWN]);
        self.values.iter().try_for_each(|values| values.expect_shape("values", &shape))
    }

    fn infer(&self) -> Result<Type> {
        Ok(Type::tensor(self.batch(), DType::String))
    }

    fn run(&self, host: &Host) -> Result<Tensor> {
        let types = host.memo(|| {
            let dtypes: Vec<DType> =
                self.values.iter().map(Operand::dtype).collect::<Result<_>>()?;
            fields(&self.descriptor_source, &self.message_type, &self.field_names, &dtypes)
        })?;
        let mut order: Vec<usize> = (0..types.len()).collect();
        order.sort_by_key(|&index| types[index].number);
        let mut messages = Vec::new();
        for (row, sizes) in integers(&self.sizes)?.chunks_exact(types.len()).enumerate() {
            let mut message = Vec::new();
            for &index in &order {
                let (values, size) = (self.values[index].data()?, to_size("sizes", sizes[index])?);
                let (width, name) = (values.shape()[values.rank() - 1], &self.field_names[index]);
                ensure!(size <= width, "needs {size} values for '{name}', but got {width}");
                write(&types[index], values, row * width..row * width + size, &mut message);
            }
            messages.push(message);
        }
        let shape = self.sizes.data()?.shape();
        Ok(Tensor::from_strings(&shape[..shape.len() - 1], messages)?)
    }
}

fn write(ty: &FieldType, values: &Tensor, positions: std::ops::Range<usize>, out: &mut Vec<u8>) {
    let fields = positions.map(|at| match values.as_strings() {
        Ok(strings) => Field::Bytes(&strings[at]),
        Err(_) => ty.encode(values.at(at)),
    });
    if ty.is_packed && fields.len() > 0 {
        let mut packed = Vec::new();
        fields.for_each(|field| put_value(&mut packed, field));
        put_field(out, ty.number, Field::Bytes(&packed));
    } else {
        fields.for_each(|field| put_field(out, ty.number, field));
    }
}
