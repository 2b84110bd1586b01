//! Writes the C header from the source of the exported functions, and keeps it current.
//! `TENFOLD_REFRESH=1` rewrites it.

use std::collections::BTreeSet;
use std::fs;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

/// The files of `src/api`, in the header's order.
const FILES: &str = "status buffers strings tensors graphs building attribute_setters operations \
    attribute_getters importing functions loops sessions left_out";

const START: &str = r#"// TensorFlow's C API, as Tenfold has it. Generated from crates/tenfold-c/src/api; do not edit.
//
// A pointer that is not null must be valid during the call, for as many items as its count says.
// A status may be null. A function that has none gives null or zero for a wrong argument.

#ifndef TENSORFLOW_C_C_API_H_
#define TENSORFLOW_C_C_API_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
"#;

const END: &str = r#"
// The names of TensorFlow's inline functions on strings.
#define TF_TString_Init TF_StringInit
#define TF_TString_Copy TF_StringCopy
#define TF_TString_AssignView TF_StringAssignView
#define TF_TString_GetDataPointer TF_StringGetDataPointer
#define TF_TString_GetType TF_StringGetType
#define TF_TString_GetSize TF_StringGetSize
#define TF_TString_GetCapacity TF_StringGetCapacity
#define TF_TString_Dealloc TF_StringDealloc

#ifdef __cplusplus
}
#endif

#endif
"#;

fn c_type(rust: &str) -> String {
    let inside = |name: &str| rust.strip_prefix(name)?.strip_prefix('<')?.strip_suffix('>');
    let writable = || ["Box", "Slots", "Handle"].into_iter().find_map(inside);
    if let Some(inner) = inside("Option") {
        return c_type(inner);
    }
    if let Some(inner) = rust.strip_prefix("*mut ").or(rust.strip_prefix("&mut ")).or_else(writable)
    {
        return format!("{}*", c_type(inner));
    }
    if let Some(inner) = rust.strip_prefix("*const ").or(rust.strip_prefix('&')).or(inside("Items"))
    {
        let inner = c_type(inner);
        return if inner.ends_with('*') {
            format!("{inner} const*")
        } else {
            format!("const {inner}*")
        };
    }
    match rust {
        "" | "c_void" => "void",
        "Status" => "TF_Status*",
        "Text" => "const char*",
        "Data" => "const void*",
        "Room" => "void*",
        "c_char" => "char",
        "c_uchar" => "unsigned char",
        "c_int" => "int",
        "f32" => "float",
        "i64" => "int64_t",
        "u64" => "uint64_t",
        "usize" => "size_t",
        name if name == "bool" || name.starts_with("TF") => name,
        other => panic!("{other} has no C type"),
    }
    .into()
}

/// Each `name: Type` of a list of arguments or fields.
fn declarations(list: &str) -> Vec<String> {
    let declare = |(name, ty): (&str, &str)| {
        let name = name.trim_start_matches("pub ").trim_start_matches("r#").trim_start_matches('_');
        match ty.strip_prefix('[').and_then(|array| array.trim_end_matches(']').split_once("; ")) {
            Some((item, count)) => format!("{} {name}[{count}]", c_type(item)),
            None => format!("{} {name}", c_type(ty)),
        }
    };
    list.split(',').filter_map(|item| item.trim().split_once(": ")).map(declare).collect()
}

/// `head(arguments);`, in lines of at most 100 characters.
fn prototype(head: &str, arguments: &str) -> String {
    let arguments = declarations(arguments);
    let mut text = format!("{head}({}", arguments.first().map_or("void", String::as_str));
    for argument in arguments.iter().skip(1) {
        let is_full = text.lines().last().unwrap().len() + argument.len() + 4 > 100;
        text += &format!(",{}{argument}", if is_full { "\n    " } else { " " });
    }
    text + ");\n"
}

fn between(text: &str, open: char, close: char) -> &str {
    &text[text.find(open).unwrap() + 1..text.rfind(close).unwrap()]
}

#[derive(Default)]
struct Header {
    opaque: BTreeSet<String>,
    types: String,
    functions: String,
}

impl Header {
    fn read(&mut self, source: &str) {
        let summary = source.lines().map_while(|line| line.strip_prefix("//! "));
        self.functions += "\n// ---\n";
        self.functions.extend(summary.map(|line| format!("// {line}\n")));
        let (mut lines, mut comment, mut is_plain) = (source.lines(), String::new(), false);
        let mut is_in_table = false;
        while let Some(line) = lines.next() {
            // The rest of the item that begins here, up to the line that `is_last` accepts.
            let mut item = |is_last: fn(&str) -> bool| {
                let mut parts = vec![line];
                while !is_last(parts[parts.len() - 1]) {
                    parts.push(lines.next().unwrap());
                }
                Vec::from_iter(parts.into_iter().map(str::trim)).join(" ")
            };
            is_in_table = line == "left_out! {" || (is_in_table && line != "}");
            if let Some(text) = line.strip_prefix("/// ") {
                comment += &format!("// {text}\n");
                continue;
            } else if line.starts_with("#[") {
                is_plain |= line == "#[repr(C)]";
                continue;
            } else if line.starts_with("pub extern \"C\" fn ") {
                let gap =
                    if comment.is_empty() && !self.functions.ends_with("\n\n") { "" } else { "\n" };
                self.functions += &format!("{gap}{comment}");
                self.function(&item(|line| line.ends_with('{')));
                self.functions += if comment.is_empty() { "" } else { "\n" };
            } else if is_in_table && line.trim().starts_with("fn ") {
                self.function(&item(|line| line.ends_with(';')));
            } else if is_in_table && line.trim().starts_with('"') {
                self.functions += &format!("\n// Left out: {}.\n", between(line, '"', '"'));
            } else if line == "enumeration! {" {
                self.enumeration(&item(|line| line == "}"));
            } else if line.starts_with("pub type TF") {
                self.alias(&item(|line| line.ends_with(';')));
            } else if line.starts_with("pub struct TF") && is_plain {
                self.structure(&comment, &item(|line| line == "}"));
            } else if line.starts_with("pub struct TF") {
                self.opaque.insert(name_after(line, "struct "));
            }
            (comment, is_plain) = (String::new(), false);
        }
    }

    fn function(&mut self, item: &str) {
        let result =
            item.split_once(") -> ").map_or("", |(_, rest)| rest.trim_end_matches([' ', '{', ';']));
        let head = format!("{} {}", c_type(result), name_after(item, "fn "));
        self.functions += &prototype(&head, between(item, '(', ')'));
    }

    fn enumeration(&mut self, item: &str) {
        let (name, cases) = (name_after(item, "{ "), between(between(item, '{', '}'), '{', '}'));
        let cases = String::from_iter(
            cases.trim().split_inclusive(',').map(|it| format!("  {}\n", it.trim())),
        );
        self.types += &format!("\ntypedef enum {name} {{\n{cases}}} {name};\n");
    }

    fn alias(&mut self, item: &str) {
        let name = name_after(item, "type ");
        if item.contains(" fn(") {
            self.types += &format!(
                "\n{}",
                prototype(&format!("typedef void (*{name})"), between(item, '(', ')'))
            );
        } else {
            self.opaque.insert(name);
        }
    }

    fn structure(&mut self, comment: &str, item: &str) {
        let (name, fields) = (name_after(item, "struct "), declarations(between(item, '{', '}')));
        let fields = String::from_iter(fields.iter().map(|field| format!("  {field};\n")));
        self.types += &format!("\n{comment}typedef struct {name} {{\n{fields}}} {name};\n");
    }
}

fn name_after(text: &str, keyword: &str) -> String {
    let rest = text.split_once(keyword).unwrap().1.chars();
    rest.take_while(|&c| c.is_alphanumeric() || c == '_').collect()
}

#[test]
fn the_header_is_current() {
    let files = Vec::from_iter(FILES.split_ascii_whitespace());
    assert_eq!(fs::read_dir(format!("{CRATE}/src/api")).unwrap().count(), files.len() + 1);
    let mut header = Header::default();
    for file in files {
        header.read(&fs::read_to_string(format!("{CRATE}/src/api/{file}.rs")).unwrap());
    }
    let opaque =
        String::from_iter(header.opaque.iter().map(|it| format!("typedef struct {it} {it};\n")));
    let text = [START, "\n", &opaque, &header.types, &header.functions, END].concat();
    let (text, path) =
        (text.replace("\n\n\n", "\n\n"), format!("{CRATE}/include/tensorflow/c/c_api.h"));
    if std::env::var_os("TENFOLD_REFRESH").is_some() {
        fs::write(path, text).unwrap();
    } else {
        let is_current = fs::read_to_string(path).unwrap() == text;
        assert!(is_current, "run `TENFOLD_REFRESH=1 cargo test -p tenfold-c header`");
    }
}
