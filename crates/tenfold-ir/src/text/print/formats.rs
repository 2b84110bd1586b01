//! Writes an op by its [`Format`]. `None` means that the op does not fit it.

use super::Printer;
use crate::text::syntax::{case_of, dialect_of};
use crate::text::{Form, Format, Piece, floats};
use crate::{Attribute, DType, Op, Symbol, Value};

impl<'a> Printer<'a> {
    pub fn format(&mut self, format: Format, op: Op) -> Option<()> {
        for piece in format {
            match piece {
                Piece::Custom(_, print) => print(self, op)?,
                _ => self.piece(piece, op)?,
            }
        }
        Some(())
    }

    pub fn piece(&mut self, piece: &Piece, op: Op) -> Option<()> {
        let module = self.module;
        match *piece {
            Piece::Text(text) => self.write(text),
            Piece::Operand => {
                let operand = *module.operands(op).get(self.progress.operands)?;
                self.progress.operands += 1;
                self.space();
                self.value(operand);
            }
            Piece::Operands => {
                let operands = self.take_operands(op);
                if !operands.is_empty() {
                    self.space();
                    self.list("", operands, "", |p, &value| p.value(value));
                }
            }
            Piece::Value(name, form) => {
                let value = self.take(op, name)?;
                self.spelled(value, form, dialect_of(module.name(op)))?;
            }
            Piece::Optional(format) => {
                let (start, before) = (self.out.len(), self.progress.clone());
                if self.format(format, op).is_none() {
                    self.out.truncate(start);
                    self.progress = before;
                }
            }
            Piece::Dictionary => self.remaining_attributes(op, " "),
            Piece::KeywordDictionary => self.remaining_attributes(op, " attributes "),
            Piece::Region => self.region(*module.regions(op).get(self.progress.regions)?, true),
            Piece::Custom(_, print) => print(self, op)?,
            _ => self.signature(piece, op)?,
        }
        Some(())
    }

    /// The attribute `name` of `op`, which [`Piece::Dictionary`] will then leave out.
    pub fn take(&mut self, op: Op, name: &'static str) -> Option<&'a Attribute> {
        self.progress.attributes.push(name);
        self.module.attributes(op).get(name)
    }

    /// The operands that are not written yet, which then count as written.
    pub fn take_operands(&mut self, op: Op) -> &'a [Value] {
        let operands = self.module.operands(op);
        &operands[std::mem::replace(&mut self.progress.operands, operands.len())..]
    }

    fn remaining_attributes(&mut self, op: Op, prefix: &str) {
        let entries = self.module.attributes(op).iter();
        let remaining: Vec<_> = entries
            .filter(|(name, _)| !self.progress.attributes.contains(&name.as_str()))
            .collect();
        if !remaining.is_empty() {
            self.write(prefix);
            self.dictionary(remaining);
        }
    }

    fn signature(&mut self, piece: &Piece, op: Op) -> Option<()> {
        let module = self.module;
        let (operands, results) = (module.operands(op), module.results(op));
        let types = |values: &'a [Value]| values.iter().map(|&value| module.ty(value));
        let is_function = |ty: &crate::Type| matches!(ty.kind(), crate::TypeKind::Function { .. });
        let shown = match (piece, results) {
            (Piece::OperandTypes, []) => operands,
            (Piece::PairedTypes, _) if types(operands).eq(types(results)) => operands,
            (Piece::Conversion(_), [_, ..]) if !types(results).any(is_function) => operands,
            (Piece::SameType, &[result])
                if types(operands).all(|ty| ty == module.ty(result))
                    && !types(results).any(is_function) =>
            {
                results
            }
            (Piece::SameType | Piece::FunctionType, _) => {
                self.write(" : ");
                self.function_type(op);
                return Some(());
            }
            _ => return None,
        };
        if !shown.is_empty() {
            self.write(" : ");
            self.types_of(shown);
        }
        match *piece {
            Piece::PairedTypes if shown.is_empty() => self.write("()"),
            Piece::Conversion("->") => {
                self.write(" -> ");
                self.result_types(op);
            }
            Piece::Conversion(token) => {
                self.word(token);
                self.space();
                self.types_of(results);
            }
            _ => {}
        }
        Some(())
    }

    fn spelled(&mut self, value: &Attribute, form: Form, dialect: &str) -> Option<()> {
        if !matches!(form, Form::Stripped(_)) {
            self.space();
        }
        match (form, value) {
            (Form::Any, _) | (Form::String, Attribute::String(_)) => self.attribute(value),
            (Form::Int(dtype), &Attribute::Int(value, _)) => {
                let (least, most) = dtype.integer_range()?;
                self.display(Some(value).filter(|&value| (least..=most).contains(&value.into()))?);
            }
            (Form::Float, Attribute::Float(value, DType::F64)) => {
                floats::write(&mut self.out, DType::F64, value.get().to_bits());
            }
            (Form::Ints, _) => self.integers(&value.to::<Vec<i64>>()?),
            (Form::Symbol, Attribute::Symbol(Symbol(name))) => self.symbol(name),
            (Form::SymbolName, _) => self.symbol(value.as_str()?),
            (Form::Case(name), _) => self.write(case_of(value, dialect, name)?),
            (Form::Cases(name), Attribute::Array(items)) => {
                let cases: Option<Vec<_>> =
                    items.iter().map(|item| case_of(item, dialect, name)).collect();
                self.list("[", cases?, "]", Printer::write);
            }
            (Form::Numbered(words), _) => self.write(words.get(value.to::<usize>()?)?),
            (Form::Stripped(name), _) => {
                let start = self.out.len();
                self.attribute(value);
                let prefix = format!("#{dialect}.{name}");
                self.out[start..].strip_prefix(&prefix).filter(|rest| rest.starts_with('<'))?;
                self.out.replace_range(start..start + prefix.len(), "");
            }
            _ => return None,
        }
        Some(())
    }
}
