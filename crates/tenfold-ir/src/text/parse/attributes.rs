//! Attributes.

use super::Parser;
use super::aliases::Aliased;
use crate::text::{AttributeForm, NESTED_SYMBOL, TF_FUNCTION, floats};
use crate::{Attribute, Attributes, DType, FloatBits, List, Name, Result, Symbol, Tensor, Type};

/// Attributes that Tenfold keeps as text.
const OPAQUE: [&str; 3] = ["affine_map", "affine_set", "strided"];

impl<'a> Parser<'a> {
    pub fn attribute(&mut self) -> Result<Attribute> {
        self.nested(|p| match p.peek() {
            b'[' => p.list("[", "]", Parser::attribute).map(|items| Attribute::Array(items.into())),
            b'{' => p.dictionary().map(|entries| Attribute::Dict(entries.into())),
            b'#' => p.hash_attribute(),
            _ => p.leaf_attribute(),
        })
    }

    /// An attribute that states its type, such as the value of a constant, with that type.
    pub fn typed_attribute(&mut self) -> Result<(Attribute, Type)> {
        let start = self.mark();
        if let Some(constant) = self.optional_elements()? {
            return Ok(constant);
        }
        let attribute = self.attribute()?;
        let ty = match &attribute {
            Attribute::Bool(_) => DType::Bool.into(),
            Attribute::Int(_, ty) => ty.clone(),
            Attribute::Float(_, dtype) => (*dtype).into(),
            Attribute::Elements(elements) => elements.ty().clone(),
            other => {
                let message = format!("expected a constant, but found {}", other.describe());
                return Err(self.error_at(start, message));
            }
        };
        Ok((attribute, ty))
    }

    fn leaf_attribute(&mut self) -> Result<Attribute> {
        match self.peek() {
            b'"' => return self.string_attribute(),
            b'@' => return self.symbol_attribute(),
            b'-' | b'0'..=b'9' => return self.number_attribute(),
            b'(' | b'!' => return self.ty().map(Attribute::Type),
            _ => {}
        }
        match self.optional_elements()? {
            Some((elements, _)) => Ok(elements),
            None => self.keyword_attribute(),
        }
    }

    fn keyword_attribute(&mut self) -> Result<Attribute> {
        let start = self.mark();
        match self.identifier("an attribute")? {
            "true" => Ok(Attribute::Bool(true)),
            "false" => Ok(Attribute::Bool(false)),
            "unit" => Ok(Attribute::Unit),
            "array" => self.dense_array(),
            "loc" => {
                self.parenthesized_location().and_then(|place| self.location_attribute(&place))
            }
            "distinct" => {
                let mut text = String::from("distinct");
                self.copy_brackets(&mut text)?;
                Ok(Attribute::Opaque(self.opaque_text(&text)?.into()))
            }
            word if OPAQUE.contains(&word) => Ok(Attribute::Opaque(self.opaque_text(word)?.into())),
            _ => {
                self.position = start;
                self.ty().map(Attribute::Type)
            }
        }
    }

    /// `{a = 1, b}`
    pub fn dictionary(&mut self) -> Result<Attributes> {
        let start = self.mark();
        let entries = self.entries()?;
        self.distinct(entries, start)
    }

    pub(super) fn entries(&mut self) -> Result<Vec<(Name, Attribute)>> {
        self.list("{", "}", |p| {
            let name = p.key("an attribute's name")?;
            Ok((name, if p.eat("=") { p.attribute()? } else { Attribute::Unit }))
        })
    }

    /// The entries as a dictionary, unless a name occurs twice.
    pub(super) fn distinct(
        &self,
        mut entries: Vec<(Name, Attribute)>,
        position: usize,
    ) -> Result<Attributes> {
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        match entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            Some(pair) => {
                Err(self
                    .error_at(position, format!("the attribute '{}' is given twice", pair[0].0)))
            }
            None => Ok(entries.into_iter().collect()),
        }
    }

    fn string_attribute(&mut self) -> Result<Attribute> {
        let string = Attribute::string(self.string()?);
        if !self.eat(":") {
            return Ok(string);
        }
        Ok(Attribute::Opaque(format!("{string} : {}", self.ty()?).into()))
    }

    fn symbol_attribute(&mut self) -> Result<Attribute> {
        let root = Symbol(self.symbol_name()?);
        let mut path = Vec::new();
        while self.eat("::") {
            path.push(self.symbol_name()?);
        }
        if path.is_empty() {
            return Ok(Attribute::Symbol(root));
        }
        let fields = Attributes::new().with("root", root).with("path", List(path));
        Ok(Attribute::structure(NESTED_SYMBOL, fields))
    }

    fn number_attribute(&mut self) -> Result<Attribute> {
        let start = self.mark();
        let number = self.number()?;
        let default = if number.is_float() { DType::F64 } else { DType::I64 };
        let ty = if self.eat(":") { self.ty()? } else { default.into() };
        let dtype = match ty.storage() {
            None => return Ok(Attribute::Opaque(format!("{} : {ty}", number.text).into())),
            Some(dtype) if is_plain_number(&ty, dtype) => dtype,
            Some(_) => {
                return Err(self.error_at(start, format!("a number cannot have the type {ty}")));
            }
        };
        let bits = self.number_bits(number, &ty, dtype)?;
        Ok(match dtype {
            DType::Bool => Attribute::Bool(bits != 0),
            _ if dtype.is_float() => {
                Attribute::Float(FloatBits::new(floats::from_bits(dtype, bits)), dtype)
            }
            _ => Attribute::Int(bits as i64, ty),
        })
    }

    /// An alias, or a dialect's attribute.
    fn hash_attribute(&mut self) -> Result<Attribute> {
        let start = self.mark();
        let name = self.prefixed(b'#', "an attribute")?;
        let kind = &name[1..];
        match (kind, self.registry.attribute_form(kind)) {
            (_, Some(form)) if self.peek() == b'<' => self.attribute_body(kind, form),
            (TF_FUNCTION, _) => self.tf_function(),
            ("tf_type.shape", _) => self.tf_shape(),
            _ if self.byte(0) == b'<' || kind.contains('.') => self.enum_or_opaque(name),
            _ => match self.use_alias(name)? {
                Aliased::Attribute(attribute) => Ok(attribute),
                Aliased::Location(location) => self.location_attribute(&location),
                Aliased::Type(_) => {
                    Err(self.error_at(start, format!("{name} is not an attribute")))
                }
            },
        }
    }

    /// `<...>`, for the attribute `kind`.
    pub(super) fn attribute_body(&mut self, kind: &str, form: AttributeForm) -> Result<Attribute> {
        self.expect("<")?;
        let attribute = match form {
            AttributeForm::Enum | AttributeForm::BracketedEnum => {
                Attribute::enum_case(kind, self.identifier("a case of the enum")?)
            }
            AttributeForm::Struct(_) => Attribute::structure(kind, self.fields()?),
            AttributeForm::Custom(parse, _) => Attribute::structure(kind, parse(self)?),
        };
        self.expect(">")?;
        Ok(attribute)
    }

    /// `a = 1, b = [2, 3]`, up to a closing angle bracket. Lists of integers become dense arrays.
    pub fn fields(&mut self) -> Result<Attributes> {
        let start = self.mark();
        let mut fields = Vec::new();
        while self.peek() != b'>' {
            let name = Name::new(self.identifier("a field's name")?);
            self.expect("=")?;
            fields.push((name, self.attribute().map(densified)?));
            if !self.eat(",") {
                break;
            }
        }
        self.distinct(fields, start)
    }

    fn enum_or_opaque(&mut self, name: &str) -> Result<Attribute> {
        let start = self.position;
        if let Some(case) = self.enum_case(&name[1..]) {
            return Ok(case);
        }
        self.position = start;
        let mut text = self.opaque_text(name)?;
        if self.eat(":") {
            text = format!("{text} : {}", self.ty()?);
        }
        Ok(Attribute::Opaque(text.into()))
    }

    /// `<precision HIGH>`, if the dialect has that enum.
    fn enum_case(&mut self, dialect: &str) -> Option<Attribute> {
        self.eat("<").then_some(())?;
        let kind = format!("{dialect}.{}", self.optional_identifier()?);
        let AttributeForm::Enum = self.registry.attribute_form(&kind)? else { return None };
        let case = self.optional_identifier()?;
        self.eat(">").then(|| Attribute::enum_case(kind, case))
    }

    fn tf_shape(&mut self) -> Result<Attribute> {
        self.expect("<")?;
        let shape = self.shape(false)?;
        self.expect(">")?;
        Ok(Attribute::Shape(shape.into()))
    }

    fn tf_function(&mut self) -> Result<Attribute> {
        self.expect("<")?;
        // TensorFlow writes a function that has no name as `""`.
        let name = if self.eat("\"\"") { Name::default() } else { self.symbol_name()? };
        self.expect(",")?;
        let fields = Attributes::new().with("name", Symbol(name)).with("attrs", self.dictionary()?);
        self.expect(">")?;
        Ok(Attribute::structure(TF_FUNCTION, fields))
    }
}

/// Whether `ty`, which is stored as `dtype`, is one integer or float.
pub(super) fn is_plain_number(ty: &Type, dtype: DType) -> bool {
    !(ty.is_tensor() || ty.quantized().is_some() || dtype.is_complex() || dtype == DType::String)
}

fn densified(attribute: Attribute) -> Attribute {
    match attribute.to::<List<i64>>() {
        Some(List(values)) => Attribute::DenseArray(Tensor::vector(values).into()),
        None => attribute,
    }
}
