//! Describes services and all the messages that they reach, in one file for each package.

use std::collections::BTreeMap;

use prost_types::field_descriptor_proto::{Label, Type};
use prost_types::{
    DescriptorProto, EnumDescriptorProto, EnumValueDescriptorProto, FieldDescriptorProto,
    FileDescriptorProto, FileDescriptorSet, MessageOptions, MethodDescriptorProto,
    ServiceDescriptorProto,
};

use super::Schema;

/// With the full name of a message or enumeration.
pub type FieldType = (Type, Option<String>);

/// The fields whose names TensorFlow Serving keeps in JSON.
const NOT_CAMEL_CASE: [&str; 3] = ["model_version_status", "error_code", "error_message"];

#[derive(Default)]
pub struct Descriptors {
    files: BTreeMap<&'static str, FileDescriptorProto>,
    /// The messages whose fields are being described, with their packages, the innermost last.
    open: Vec<(&'static str, DescriptorProto)>,
}

impl Descriptors {
    /// Adds a method to a service in the package of its request.
    pub fn method<Request: Schema, Response: Schema>(&mut self, service: &str, name: &str) {
        let method = MethodDescriptorProto {
            name: Some(name.into()),
            input_type: Some(self.message::<Request>()),
            output_type: Some(self.message::<Response>()),
            ..Default::default()
        };
        let services = &mut self.file(Request::PACKAGE).service;
        match services.iter_mut().find(|known| known.name() == service) {
            Some(known) => known.method.push(method),
            None => services.push(ServiceDescriptorProto {
                name: Some(service.into()),
                method: vec![method],
                options: None,
            }),
        }
    }

    /// Adds a message, and gives its full name.
    pub fn message<M: Schema>(&mut self) -> String {
        self.add_message(M::PACKAGE, M::NAME, M::describe_fields)
    }

    pub fn finish(self) -> FileDescriptorSet {
        FileDescriptorSet { file: self.files.into_values().collect() }
    }

    fn add_message(&mut self, package: &'static str, name: &str, fields: fn(&mut Self)) -> String {
        if !self.file(package).message_type.iter().any(|known| known.name() == name) {
            let message = DescriptorProto { name: Some(name.into()), ..Default::default() };
            self.open.push((package, message));
            fields(self);
            let described = self.open.pop().map(|(_, message)| message);
            self.file(package).message_type.extend(described);
        }
        self.refer_to(package, name)
    }

    pub(super) fn enumeration(
        &mut self,
        package: &'static str,
        name: &str,
        values: Vec<(String, i32)>,
    ) -> FieldType {
        let known = &mut self.file(package).enum_type;
        if !known.iter().any(|known| known.name() == name) {
            let value = |(name, number)| EnumValueDescriptorProto {
                name: Some(name),
                number: Some(number),
                options: None,
            };
            known.push(EnumDescriptorProto {
                name: Some(name.into()),
                value: values.into_iter().map(value).collect(),
                ..Default::default()
            });
        }
        (Type::Enum, Some(self.refer_to(package, name)))
    }

    pub(super) fn field(
        &mut self,
        name: &str,
        number: i32,
        is_list: bool,
        ty: fn(&mut Self) -> FieldType,
    ) {
        let field = field(name, number, is_list, ty(self));
        if let Some((_, message)) = self.open.last_mut() {
            message.field.push(field);
        }
    }

    /// A map is a list of a nested message with a key and a value.
    pub(super) fn map(&mut self, name: &str, number: i32, ty: fn(&mut Self) -> FieldType) {
        let pair =
            [field("key", 1, false, (Type::String, None)), field("value", 2, false, ty(self))];
        let Some((package, message)) = self.open.last_mut() else { return };
        let entry = camel_case(&format!("_{name}_entry"));
        let full_name = format!(".{package}.{}.{entry}", message.name());
        message.field.push(field(name, number, true, (Type::Message, Some(full_name))));
        message.nested_type.push(DescriptorProto {
            name: Some(entry),
            field: pair.into(),
            options: Some(MessageOptions { map_entry: Some(true), ..Default::default() }),
            ..Default::default()
        });
    }

    fn file(&mut self, package: &'static str) -> &mut FileDescriptorProto {
        self.files.entry(package).or_insert_with(|| FileDescriptorProto {
            name: Some(file_name(package)),
            package: Some(package.into()),
            syntax: Some("proto3".into()),
            ..Default::default()
        })
    }

    /// The full name of a type, whose file that of the open message now depends on.
    fn refer_to(&mut self, package: &str, name: &str) -> String {
        if let Some(&(user, _)) = self.open.last().filter(|(user, _)| *user != package) {
            let imports = &mut self.file(user).dependency;
            if !imports.contains(&file_name(package)) {
                imports.push(file_name(package));
            }
        }
        format!(".{package}.{name}")
    }
}

fn file_name(package: &str) -> String {
    format!("tenfold/{package}.proto")
}

fn field(name: &str, number: i32, is_list: bool, ty: FieldType) -> FieldDescriptorProto {
    FieldDescriptorProto {
        name: Some(name.into()),
        number: Some(number),
        label: Some(if is_list { Label::Repeated } else { Label::Optional }.into()),
        r#type: Some(ty.0.into()),
        type_name: ty.1,
        json_name: Some(if NOT_CAMEL_CASE.contains(&name) {
            name.into()
        } else {
            camel_case(name)
        }),
        ..Default::default()
    }
}

fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap_or_default().to_string();
    words.fold(first, |all, word| all + &word[..1].to_uppercase() + &word[1..])
}
