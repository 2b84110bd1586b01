//! Reads an op by its [`Format`].

use super::{OpParts, Parser};
use crate::text::{Form, Format, Piece, starts_identifier};
use crate::{Attribute, DType, FloatBits, Name, Result, Symbol, Tensor};

impl<'a> Parser<'a> {
    pub fn format(&mut self, format: Format, op: &mut OpParts<'a>) -> Result<()> {
        for piece in format {
            match piece {
                Piece::Custom(parse, _) => parse(self, op)?,
                Piece::Region => drop(self.region(op, &[])?),
                _ => self.piece(piece, op)?,
            }
        }
        Ok(())
    }

    pub fn piece(&mut self, piece: &Piece, op: &mut OpParts<'a>) -> Result<()> {
        match *piece {
            Piece::Text(text) => self.expect_all(text)?,
            Piece::Operand => op.operands.push(self.value_name()?),
            Piece::Operands => self.operands(op)?,
            Piece::Value(name, form) => {
                let value = self.value(form, op.dialect())?;
                op.set(name, value);
            }
            Piece::Optional(format) if self.comes_next(format) => self.format(format, op)?,
            Piece::Dictionary if self.peek() == b'{' => op.attributes.extend(self.entries()?),
            Piece::KeywordDictionary if self.eat("attributes") => {
                op.attributes.extend(self.entries()?)
            }
            Piece::OperandTypes | Piece::PairedTypes if op.operands.is_empty() => {
                self.eat_all("( )");
            }
            Piece::Optional(_) | Piece::Dictionary | Piece::KeywordDictionary => {}
            Piece::Conversion(token) => {
                if !op.operands.is_empty() {
                    self.expect(":")?;
                    op.operand_types = self.types()?;
                }
                self.expect(token)?;
                op.result_types =
                    if self.peek() == b'(' { self.result_types()? } else { self.types()? };
            }
            Piece::FunctionType | Piece::SameType | Piece::OperandTypes | Piece::PairedTypes => {
                self.signature(piece, op)?;
            }
            Piece::Region => drop(self.region(op, &[])?),
            Piece::Custom(parse, _) => parse(self, op)?,
        }
        Ok(())
    }

    fn signature(&mut self, piece: &Piece, op: &mut OpParts<'a>) -> Result<()> {
        self.expect(":")?;
        (op.operand_types, op.result_types) = match piece {
            Piece::OperandTypes => (self.types()?, Vec::new()),
            Piece::PairedTypes => self.types().map(|types| (types.clone(), types))?,
            Piece::SameType if self.peek() != b'(' => {
                let ty = self.ty()?;
                (vec![ty.clone(); op.operands.len()], vec![ty])
            }
            _ => self.function_type()?,
        };
        Ok(())
    }

    /// Takes operands, but no comma after the last.
    fn operands(&mut self, op: &mut OpParts<'a>) -> Result<()> {
        let mut end = self.position;
        let mut has_more = self.peek() == b'%' && !self.next_op_begins();
        while has_more {
            op.operands.push(self.value_name()?);
            end = self.position;
            has_more = self.eat(",") && self.peek() == b'%';
        }
        self.position = end;
        Ok(())
    }

    /// Whether `%name =` or `%name:2 =` comes next, after an op that ends in an empty list of operands.
    fn next_op_begins(&mut self) -> bool {
        let start = self.position;
        let begins = self.value_name().is_ok()
            && (self.peek() == b'=' || (self.eat(":") && self.peek().is_ascii_digit()));
        self.position = start;
        begins
    }

    fn comes_next(&mut self, format: Format) -> bool {
        let start = self.position;
        let found = match format.first() {
            Some(Piece::Text(text)) => self.eat_all(text),
            Some(Piece::Value(_, Form::Symbol | Form::SymbolName)) => self.peek() == b'@',
            Some(Piece::Value(_, Form::Stripped(_))) => self.peek() == b'<',
            _ => starts_identifier(self.peek()),
        };
        self.position = start;
        found
    }

    /// An attribute of an op of `dialect`, spelled in this form.
    pub fn value(&mut self, form: Form, dialect: &str) -> Result<Attribute> {
        let kind = |name: &str| Name::from_iter([dialect, ".", name]);
        let case = |p: &mut Self, name| Ok(Attribute::enum_case(kind(name), p.identifier(name)?));
        let start = self.mark();
        Ok(match form {
            Form::Any => self.attribute()?,
            Form::Int(dtype) => {
                let (number, ty) = (self.number()?, dtype.into());
                Attribute::Int(self.number_bits(number, &ty, dtype)? as i64, ty)
            }
            Form::Float => Attribute::Float(FloatBits::new(self.float()?), DType::F64),
            Form::Ints => Attribute::DenseArray(Tensor::vector(self.integers()?).into()),
            Form::String => Attribute::string(self.string()?),
            Form::Symbol => Attribute::Symbol(Symbol(self.symbol_name()?)),
            Form::SymbolName => Attribute::string(self.symbol_name()?.as_str()),
            Form::Case(name) => case(self, name)?,
            Form::Cases(name) => Attribute::Array(self.list("[", "]", |p| case(p, name))?.into()),
            Form::Numbered(words) => match words.iter().position(|word| self.eat(word)) {
                Some(number) => Attribute::Int(number as i64, DType::I64.into()),
                None => return Err(self.expected(&format!("one of {}", words.join(", ")))),
            },
            Form::Stripped(_) if self.peek() == b'#' => self.attribute()?,
            Form::Stripped(name) => match self.registry.attribute_form(&kind(name)) {
                Some(form) => self.nested(|p| p.attribute_body(&kind(name), form))?,
                None if self.byte(0) == b'<' => {
                    Attribute::Opaque(self.opaque_text(&format!("#{dialect}.{name}"))?.into())
                }
                None => return Err(self.error_at(start, format!("expected <...> for {name}"))),
            },
        })
    }
}
