//! Attributes.

use super::Printer;
use crate::text::{AttributeForm, NESTED_SYMBOL, TF_FUNCTION, floats};
use crate::{Attribute, Attributes, DType, List, Name, Shape, Symbol, Type};

impl Printer<'_> {
    pub fn attribute(&mut self, attribute: &Attribute) {
        match attribute {
            Attribute::Array(items) => self.list("[", items.iter(), "]", Printer::item),
            Attribute::Dict(entries) => self.dictionary(entries.iter()),
            Attribute::Struct(structure) => self.structure(&structure.0, &structure.1),
            Attribute::Unit => self.write("unit"),
            Attribute::Bool(value) => self.display(value),
            Attribute::Int(value, ty) => self.typed_integer(*value, ty),
            Attribute::Float(value, dtype) => {
                floats::write(&mut self.out, *dtype, floats::to_bits(*dtype, value.get()));
                self.write(" : ");
                self.write(dtype.name());
            }
            Attribute::String(bytes) => self.string(bytes),
            Attribute::Type(ty) => self.ty(ty),
            Attribute::Symbol(Symbol(name)) => self.symbol(name),
            Attribute::Elements(elements) => self.elements(elements),
            Attribute::DenseArray(tensor) => self.dense_array(tensor),
            Attribute::Shape(shape) => self.tf_shape(shape),
            Attribute::Enum(case) => self.enum_case(&case.0, &case.1),
            Attribute::Opaque(text) => self.write(text),
        }
    }

    /// `{a = 1, b}`
    pub fn dictionary<'e>(&mut self, entries: impl IntoIterator<Item = (&'e Name, &'e Attribute)>) {
        self.list("{", entries, "}", |p, (name, value)| {
            p.key(name);
            if !matches!(value, Attribute::Unit) {
                p.write(" = ");
                p.attribute(value);
            }
        });
    }

    /// An item of a list, where a number leaves out the type that it would be read as.
    fn item(&mut self, item: &Attribute) {
        match item {
            Attribute::Int(value, ty) if ty.dtype() == Some(DType::I64) => self.display(value),
            Attribute::Float(value, DType::F64) if value.get().is_finite() => {
                floats::write(&mut self.out, DType::F64, value.get().to_bits());
            }
            _ => self.attribute(item),
        }
    }

    fn typed_integer(&mut self, value: i64, ty: &Type) {
        match ty.storage() {
            Some(dtype) if !dtype.is_signed() => self.display(value as u64),
            _ => self.display(value),
        }
        self.write(" : ");
        self.ty(ty);
    }

    fn tf_shape(&mut self, shape: &Shape) {
        let sizes =
            shape.dims().map(|dims| dims.iter().map(ToString::to_string).collect::<Vec<_>>());
        self.display(format_args!(
            "#tf_type.shape<{}>",
            sizes.map_or("*".into(), |all| all.join("x"))
        ));
    }

    fn enum_case(&mut self, kind: &str, case: &str) {
        match (self.registry.attribute_form(kind), kind.split_once('.')) {
            (None | Some(AttributeForm::Enum), Some((dialect, name))) => {
                self.display(format_args!("#{dialect}<{name} {case}>"));
            }
            _ => self.display(format_args!("#{kind}<{case}>")),
        }
    }

    fn structure(&mut self, kind: &str, fields: &Attributes) {
        if kind == NESTED_SYMBOL && self.nested_symbol(fields).is_some() {
            return;
        }
        self.display(format_args!("#{kind}<"));
        let start = self.out.len();
        let form = self.registry.attribute_form(kind);
        let written = match form {
            Some(AttributeForm::Custom(_, print)) => print(self, fields),
            _ if kind == TF_FUNCTION => self.tf_function(fields),
            _ => None,
        };
        if written.is_none() {
            self.out.truncate(start);
            self.fields(
                fields,
                if let Some(AttributeForm::Struct(order)) = form { order } else { &[] },
            );
        }
        self.write(">");
    }

    /// `a = 1, b = [2, 3]`: first the fields in `order`, and then the others.
    pub fn fields(&mut self, fields: &Attributes, order: &[&str]) {
        let mut sorted: Vec<_> = fields.iter().collect();
        sorted.sort_by_key(|(name, _)| {
            order.iter().position(|known| known == name).unwrap_or(order.len())
        });
        self.list("", sorted, "", |p, (name, value)| {
            p.write(name);
            p.write(" = ");
            match (value, value.to::<Vec<i64>>()) {
                (Attribute::DenseArray(_), Some(values)) => p.integers(&values),
                (Attribute::Int(value, _), _) => p.display(value),
                _ => p.item(value),
            }
        });
    }

    fn nested_symbol(&mut self, fields: &Attributes) -> Option<()> {
        let (Symbol(root), List::<Name>(path)) = (fields.value("root")?, fields.value("path")?);
        self.symbol(&root);
        for name in path {
            self.write("::");
            self.symbol(&name);
        }
        Some(())
    }

    fn tf_function(&mut self, fields: &Attributes) -> Option<()> {
        match fields.value("name")? {
            Symbol(name) if name.is_empty() => self.write("\"\""),
            Symbol(name) => self.symbol(&name),
        }
        self.write(", ");
        self.dictionary(fields.value::<Attributes>("attrs").unwrap_or_default().iter());
        Some(())
    }
}
