//! Encodes types.

use tenfold_ir::{DType, Dim, Quantized, Result, Type, TypeKind, bail, error, text};

use super::output::Output;
use super::tables::{Entry, Spelling, Tables};
use crate::bytecode::codes::{UNKNOWN_SIZE, VHLO_SCALARS, vhlo_attribute, vhlo_type as code};
use crate::bytecode::{Version, vhlo};

impl Tables {
    pub fn ty(&mut self, ty: &Type, spelling: Spelling) -> Result<usize> {
        let key = (ty.clone(), spelling);
        if let Some(&number) = self.known_types.get(&key) {
            return Ok(number);
        }
        let entry = match spelling {
            Spelling::Vhlo => {
                let (head, since) = self.vhlo_type(ty)?;
                vhlo::require(since, self.target, || format!("with the type {ty} "))?;
                self.binary("vhlo", head)
            }
            Spelling::Builtin => self.textual(ty.to_string()),
        };
        self.types.push(entry);
        self.known_types.insert(key, self.types.len() - 1);
        Ok(self.types.len() - 1)
    }

    pub fn binary(&mut self, dialect: &str, head: Output) -> Entry {
        Entry { dialect: self.dialect(dialect), is_binary: true, head, elements: None }
    }

    /// Any attribute or type can be stored as its text, which names its own dialect.
    pub fn textual(&mut self, text: String) -> Entry {
        Entry { is_binary: false, ..self.binary("builtin", Output((text + "\0").into_bytes())) }
    }

    pub fn put_type(&mut self, output: &mut Output, ty: &Type) -> Result<()> {
        self.ty(ty, Spelling::Vhlo).map(|number| output.count(number))
    }

    fn put_types(&mut self, output: &mut Output, types: &[Type]) -> Result<()> {
        output.count(types.len());
        types.iter().try_for_each(|ty| self.put_type(output, ty))
    }

    /// The encoding, and the first version that has it.
    fn vhlo_type(&mut self, ty: &Type) -> Result<(Output, Version)> {
        let missing = || error!("has the type {ty}, which StableHLO lacks");
        let mut output;
        match ty.kind() {
            TypeKind::Scalar(dtype) if dtype.is_complex() => {
                output = Output::with_code(code::COMPLEX);
                self.put_type(&mut output, &dtype.real().into())?;
            }
            TypeKind::Scalar(dtype) => {
                let row = VHLO_SCALARS.iter().find(|row| row.1 == *dtype).ok_or_else(missing)?;
                return Ok((Output::with_code(row.0), row.2));
            }
            TypeKind::Index => output = Output::with_code(code::INDEX),
            TypeKind::Token => output = Output::with_code(code::TOKEN),
            TypeKind::None => return Ok((Output::with_code(code::NONE), Version::new(1, 6))),
            TypeKind::Quantized(quantized) => return self.quantized(quantized),
            TypeKind::Tensor { shape, element, bounds } => {
                output = Output::with_code(match shape.dims() {
                    None => code::UNRANKED_TENSOR,
                    Some(_) if bounds.is_empty() => code::TENSOR,
                    Some(_) => code::BOUNDED_TENSOR,
                });
                if !bounds.is_empty() {
                    let mut encoding = Output::with_code(vhlo_attribute::BOUNDS);
                    put_sizes(&mut encoding, bounds);
                    let entry = self.binary("vhlo", encoding);
                    output.count(self.add_attribute(entry));
                }
                shape.dims().inspect(|dims| put_sizes(&mut output, dims));
                self.put_type(&mut output, element)?;
            }
            TypeKind::Tuple(types) => {
                output = Output::with_code(code::TUPLE);
                self.put_types(&mut output, types)?;
            }
            TypeKind::Function { inputs, results } => {
                output = Output::with_code(code::FUNCTION);
                self.put_types(&mut output, inputs)?;
                self.put_types(&mut output, results)?;
            }
            TypeKind::Opaque(text) => return self.opaque_type(text)?.ok_or_else(missing),
            _ => return Err(missing()),
        }
        Ok((output, Version::OLDEST))
    }

    fn opaque_type(&mut self, source: &str) -> Result<Option<(Output, Version)>> {
        let (name, inside) = source.split_at(source.find('<').unwrap_or(source.len()));
        let parsed_as = |keyword: &str| text::parse_type(&format!("{keyword}{inside}"));
        Ok(match name {
            "tf32" => Some((Output::with_code(code::TF32), Version::new(1, 6))),
            "!shape.witness" => Some((Output::with_code(code::WITNESS), Version::OLDEST)),
            "memref" => {
                let (tensor, mut output) = (parsed_as("tensor")?, Output::with_code(code::BUFFER));
                let Some(dims) = tensor.shape().dims() else { return Ok(None) };
                put_sizes(&mut output, dims);
                self.put_type(&mut output, tensor.element())?;
                Some((output, Version::new(1, 13)))
            }
            "!stablehlo.future" => {
                let (tuple, mut output) = (parsed_as("tuple")?, Output::with_code(code::FUTURE));
                let TypeKind::Tuple(held) = tuple.kind() else { return Ok(None) };
                self.put_types(&mut output, held)?;
                Some((output, Version::new(1, 15)))
            }
            _ => None,
        })
    }

    fn quantized(&mut self, quantized: &Quantized) -> Result<(Output, Version)> {
        let Quantized { storage, range: (min, max), expressed, axis, scales, zero_points } =
            quantized;
        // A flag holds the sign, beside a type that has none.
        let Some(signless) = DType::from_name(&format!("i{}", storage.bits())) else {
            bail!("has the type {quantized}, which StableHLO lacks")
        };
        let mut output = Output::with_code(if axis.is_some() {
            code::QUANTIZED_PER_AXIS
        } else {
            code::QUANTIZED
        });
        output.unsigned(storage.is_signed().into());
        self.put_type(&mut output, &signless.into())?;
        self.put_type(&mut output, &(*expressed).into())?;
        let Some(axis) = axis else {
            output.double(scales[0].get());
            [zero_points[0], *min, *max].into_iter().for_each(|number| output.signed(number));
            return Ok((output, Version::OLDEST));
        };
        output.count(*axis);
        output.signed(*min);
        output.signed(*max);
        output.signed_list(scales.iter().map(|scale| scale.get().to_bits() as i64));
        output.signed_list(zero_points.iter().copied());
        Ok((output, Version::new(0, 18)))
    }
}

fn put_sizes(output: &mut Output, sizes: &[Dim]) {
    output.signed_list(sizes.iter().map(|dim| dim.get().map_or(UNKNOWN_SIZE, |size| size as i64)));
}
