//! Writes a module of `tfl` ops as a `.tflite` file.

use std::io;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tenfold_ir::func::{self, Function};
use tenfold_ir::{
    Attribute, Attributes, Context, DType, Elements, Fallback, List, LocationKind, Module, Name,
    Op, OpDef, OpKind, OpView, Result, Symbol, Tensor, Type, Value, ensure, error,
};
use tenfold_tensor::Buffer;

use super::encode::{DATA_ALIGNMENT, LARGEST, encode};
use super::schema::{self, CASE, Kind};
use super::{
    CUSTOM_CODE, FILES, INTERMEDIATES, METADATA, MODEL, OPERATOR, SUBGRAPH, TENSORS, archive,
    lowest_version, tensor,
};
use crate::dialect::builtin::Builtin;
use crate::{Port, Signature, ops};

/// The bytes of a file, in pieces that share the module's weights.
pub struct Written(Vec<Buffer>);

impl Written {
    pub fn write_to(&self, mut file: impl io::Write) -> io::Result<()> {
        self.0.iter().try_for_each(|piece| file.write_all(piece))
    }

    pub fn to_vec(&self) -> Vec<u8> {
        self.0.iter().map(|piece| &piece[..]).collect::<Vec<_>>().concat()
    }

    fn size(&self) -> usize {
        self.0.iter().map(|piece| piece.len()).sum()
    }
}

/// The file for a verified module. Its first subgraph is `@main`, or else the first function.
/// Equal constants share their bytes, and each op has the lowest version that can run it.
pub fn write(module: &Module) -> Result<Written> {
    write_within(module, LARGEST)
}

/// The data goes after the flatbuffer if that would otherwise have more than `largest` bytes.
pub(super) fn write_within(module: &Module, largest: usize) -> Result<Written> {
    let mut functions: Vec<Function> = func::all(module).collect();
    ensure!(!functions.is_empty(), "the module has no function to write");
    functions.sort_by_key(|function| function.name(module) != "main");
    let subgraphs = functions.iter().map(|function| function.name(module)).zip(0..).collect();
    let (codes, buffers) = Default::default();
    let mut writer = Writer { module, subgraphs, codes, buffers };
    let subgraphs: Vec<Attributes> =
        functions.iter().map(|&function| writer.subgraph(function)).collect::<Result<_>>()?;
    let signatures = Signature::all(module)?.into_iter();
    let signatures = signatures.map(|signature| writer.signature(signature, &subgraphs));
    let signatures = List(signatures.collect::<Result<_>>()?);
    let attributes = module.attributes(module.root());
    let (mut named, mut unnamed) = (Vec::new(), Vec::new());
    for entry in attributes.value::<List<Attributes>>(METADATA).unwrap_or_default().0 {
        let buffer = writer.buffer(&entry.require::<Elements>("data")?.tensor()?)?;
        match entry.get("name") {
            Some(_) => named.push(entry.with("buffer", buffer)),
            None => unnamed.push(buffer),
        }
    }
    let root = (attributes.value::<Attributes>(MODEL).unwrap_or_default())
        .with("version", 3)
        .with("operator_codes", List(writer.codes.items))
        .with("subgraphs", List(subgraphs))
        .with("signature_defs", Some(signatures).filter(|list| !list.is_empty()))
        .with("metadata", Some(List(named)).filter(|list| !list.is_empty()))
        .with("metadata_buffer", Some(unnamed).filter(|list| !list.is_empty()));
    let buffers = writer.buffers.items;
    let mut file = with_data_inside(&root, &buffers)?;
    if file.size() > largest {
        file = with_data_after(&root, &buffers)?;
    }
    if let Some(files) = attributes.value::<Elements>(FILES) {
        file.0.push(Buffer::new(archive::attach(files.tensor()?.bytes(), file.size())));
    }
    Ok(file)
}

/// The flatbuffer with these buffers after the empty one that every file begins with.
fn flatbuffer(root: &Attributes, buffers: impl Iterator<Item = Attributes>) -> Result<Written> {
    let buffers = List([Attributes::new()].into_iter().chain(buffers).collect());
    encode(&root.clone().with("buffers", buffers), schema::MODEL).map(Written)
}

fn with_data_inside(root: &Attributes, buffers: &[Tensor]) -> Result<Written> {
    let data = |bytes: &Tensor| Attribute::DenseArray(Arc::new(bytes.clone()));
    flatbuffer(root, buffers.iter().map(|bytes| Attributes::new().with("data", data(bytes))))
}

fn with_data_after(root: &Attributes, buffers: &[Tensor]) -> Result<Written> {
    let located = |mut end: usize| {
        buffers.iter().map(move |bytes| {
            let start = end.next_multiple_of(DATA_ALIGNMENT);
            end = start + bytes.len();
            Attributes::new().with("offset", start).with("size", bytes.len())
        })
    };
    let mut end = flatbuffer(root, located(0))?.size();
    ensure!(end <= LARGEST, "the model takes over 2 GB even without its weights");
    let mut file = flatbuffer(root, located(end))?;
    for bytes in buffers.iter().filter_map(Tensor::buffer) {
        let padding = end.next_multiple_of(DATA_ALIGNMENT) - end;
        end += padding + bytes.len();
        file.0.extend([Buffer::new(vec![0; padding]), bytes.clone()]);
    }
    Ok(file)
}

/// How many of `inputs` an op is written with: some kernels refuse a last one that is left out.
pub(super) fn usual_input_count(def: &OpDef, inputs: &[i64]) -> usize {
    let keeps_gaps = def.name == "tfl.fully_connected"
        || def.kind == OpKind::Effectful
        || def.operands.iter().any(|port| port.variadic);
    let gaps = inputs.iter().rev().take_while(|&&index| index < 0 && !keeps_gaps).count();
    inputs.len() - gaps
}

/// Distinct items, numbered in the order that they come in.
struct Numbered<T> {
    items: Vec<T>,
    numbers: FxHashMap<T, usize>,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Numbered { items: Vec::new(), numbers: FxHashMap::default() }
    }
}

impl<T: Clone + Eq + std::hash::Hash> Numbered<T> {
    fn number(&mut self, item: T) -> usize {
        *self.numbers.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() - 1
        })
    }
}

struct Writer<'a> {
    module: &'a Module,
    subgraphs: FxHashMap<&'a str, i32>,
    codes: Numbered<Attributes>,
    /// Vectors of bytes.
    buffers: Numbered<Tensor>,
}

/// A tensor of a subgraph: a value, or one of an op's intermediates.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Value(Value),
    Inner(Op, usize),
}

type Indices = FxHashMap<Key, i64>;

impl Writer<'_> {
    fn buffer(&mut self, data: &Tensor) -> Result<usize> {
        let bytes = tensor::pack(data)?;
        if bytes.is_empty() {
            return Ok(0);
        }
        Ok(1 + self.buffers.number(Tensor::from_buffer(DType::U8, &[bytes.len()], bytes)?))
    }

    fn subgraph_index(&self, name: &str) -> Result<i32> {
        let index = self.subgraphs.get(name).copied();
        index.ok_or_else(|| error!("@{name} is not a function of this module"))
    }

    fn signature(&self, signature: Signature, subgraphs: &[Attributes]) -> Result<Attributes> {
        let index = self.subgraph_index(&signature.function)?;
        let ports = |side: &str, ports: Vec<Port>| -> Result<List<Attributes>> {
            let tensors: Vec<i64> = subgraphs[index as usize].require(side)?;
            let port = |Port { name, position }| {
                let missing =
                    || error!("'{name}' is not among the {side} of @{}", signature.function);
                let tensor = *tensors.get(position).ok_or_else(missing)?;
                Ok(Attributes::new().with("name", name).with("tensor_index", tensor))
            };
            ports.into_iter().map(port).collect::<Result<_>>().map(List)
        };
        Ok(Attributes::new()
            .with("inputs", ports("inputs", signature.inputs)?)
            .with("outputs", ports("outputs", signature.outputs)?)
            .with("signature_key", signature.key)
            .with("subgraph_index", index))
    }

    fn subgraph(&mut self, function: Function) -> Result<Attributes> {
        let (module, name) = (self.module, function.name(self.module));
        let body = function.body(module).ok_or_else(|| error!("@{name} has no body"))?;
        let mut tensors = self.tensors(function.0, module.arguments(body))?;
        for op in module.ops(body).filter(|&op| !module.is::<ops::NoValue>(op)) {
            tensors.extend(self.tensors(op, module.results(op)).at(module.location(op))?);
        }
        // Metadata may refer to tensors by index, so those from a file keep their order.
        tensors.sort_by_key(|(_, record)| record.value("index").unwrap_or(usize::MAX));
        let (keys, mut records): (Vec<Key>, Vec<Attributes>) = tensors.into_iter().unzip();
        renumber_scales(&mut records)?;
        name_the_rest(&mut records);
        let indices: Indices = keys.into_iter().zip(0..).collect();
        let mut operators = Vec::new();
        for op in module.ops(body) {
            let about = |error: tenfold_ir::Error| error.about(module.name(op));
            operators.extend(self.operator(op, &indices).map_err(about).at(module.location(op))?);
        }
        let table: Attributes = module.attributes(function.0).value(SUBGRAPH).unwrap_or_default();
        let name = table.get("name").cloned().unwrap_or(Attribute::string(name));
        Ok(table
            .with("name", Some(name).filter(|name| name.as_str() != Some("")))
            .with("tensors", List(records))
            .with("inputs", indices_of(module.arguments(body), &indices))
            .with("outputs", indices_of(module.returned(body), &indices))
            .with("operators", List(operators)))
    }

    /// The records of `values`, which are the results or arguments of `op`, and of its
    /// intermediates.
    fn tensors(&mut self, op: Op, values: &[Value]) -> Result<Vec<(Key, Attributes)>> {
        let (module, attributes) = (self.module, self.module.attributes(op));
        let given: List<Attributes> = attributes.value(TENSORS).unwrap_or_default();
        let stem = match module.location(op).kind() {
            _ if module.is::<func::FuncOp>(op) => "arg".into(),
            Some(LocationKind::Node { node: name, .. } | LocationKind::Named { name, .. }) => {
                name.clone()
            }
            _ => Name::new(module.name(op)),
        };
        let mut records = Vec::new();
        for (place, &value) in values.iter().enumerate() {
            let mut record =
                given.get(place).cloned().unwrap_or_default().with("stem", stem.clone());
            if let Some(constant) = module.constant(value) {
                record.set("data", constant.clone());
            } else if let Some(sparse) = module.view::<ops::PseudoSparseConst>(op) {
                record =
                    record.with("data", sparse.compressed_data).with("sparsity", sparse.s_param);
            } else if module.is::<ops::State>(op) {
                record.set("is_variable", true);
            }
            records.push((Key::Value(value), self.record(record, module.ty(value))?));
        }
        let inner: List<Attributes> = attributes.value(INTERMEDIATES).unwrap_or_default();
        for (place, record) in inner.0.into_iter().enumerate() {
            let ty: Type = record.require("type")?;
            records.push((
                Key::Inner(op, place),
                self.record(record.with("stem", stem.clone()), &ty)?,
            ));
        }
        Ok(records)
    }

    fn record(&mut self, mut record: Attributes, ty: &Type) -> Result<Attributes> {
        if let Some(data) = record.value::<Elements>("data") {
            record.set("buffer", self.buffer(&data.tensor()?)?);
        }
        tensor::give_type(&mut record, ty)?;
        Ok(record)
    }

    /// The table for `op`, unless it only stands for a tensor.
    fn operator(&mut self, op: Op, indices: &Indices) -> Result<Option<Attributes>> {
        let (module, attributes) = (self.module, self.module.attributes(op));
        let def = module.def(op).filter(|def| def.dialect() == "tfl" || def.name == "func.return");
        let def = def.ok_or_else(|| error!("is not an op of TensorFlow Lite"))?;
        let mut table: Attributes = attributes.value(OPERATOR).unwrap_or_default();
        let mut code = Attributes::new();
        let number = match (Builtin::of(def), module.view::<ops::Custom>(op)) {
            (Some(builtin), _) => {
                let union = if builtin.uses_second_union() {
                    "builtin_options_2"
                } else {
                    "builtin_options"
                };
                let options =
                    module.with_view(op, |view| self.options(view, builtin)).transpose()?;
                table.set(union, options.filter(|_| builtin.options != 0));
                builtin.code
            }
            (_, Some(custom)) => {
                code.set("custom_code", custom.custom_code);
                table.set(
                    "custom_options",
                    Some(custom.custom_option).filter(|bytes| !bytes.is_empty()),
                );
                CUSTOM_CODE
            }
            _ => return Ok(None),
        };
        let lowest = lowest_version(module, op);
        let stated =
            table.value("version").filter(|_| table.value("lowest_version") == Some(lowest));
        let code = code
            .with("builtin_code", number)
            .with("deprecated_builtin_code", number.min(i8::MAX.into()))
            .with("version", stated.unwrap_or(lowest));
        let mut inputs = indices_of(module.operands(op), indices);
        let needed = inputs.iter().rposition(|&index| index >= 0).map_or(0, |last| last + 1);
        inputs.truncate(
            table.value("input_count").unwrap_or(usual_input_count(def, &inputs)).max(needed),
        );
        let inner = (0..).map_while(|place| indices.get(&Key::Inner(op, place)).copied());
        Ok(Some(
            table
                .with("opcode_index", self.codes.number(code))
                .with("inputs", inputs)
                .with("outputs", indices_of(module.results(op), indices))
                .with(
                    "intermediates",
                    Some(Vec::from_iter(inner)).filter(|inner| !inner.is_empty()),
                ),
        ))
    }

    fn options(&self, op: &OpView, builtin: &Builtin) -> Result<Attributes> {
        let mut options = Attributes::new().with(CASE, i32::from(builtin.options));
        for (field, declared) in builtin.fields.iter().zip(op.def.attributes) {
            let value: Option<Attribute> = op.attribute(declared)?;
            // A file can tell an empty string from none.
            let is_stated =
                matches!(field.kind, Kind::Bytes) && op.attributes.get(field.name).is_some();
            if !is_stated
                && matches!(declared.fallback, Fallback::Default(default) if default() == value)
            {
                continue;
            }
            let index = |symbol: &Symbol| self.subgraph_index(&symbol.0);
            match field.kind {
                Kind::Subgraph => options.set(field.name, index(&op.attribute(declared)?)?),
                Kind::Subgraphs => {
                    let symbols: List<Symbol> = op.attribute(declared)?;
                    options
                        .set(field.name, List(symbols.iter().map(index).collect::<Result<_>>()?));
                }
                _ => options.set(field.name, value),
            }
        }
        Ok(options)
    }
}

fn indices_of(values: &[Value], indices: &Indices) -> Vec<i64> {
    values.iter().map(|&value| indices.get(&Key::Value(value)).copied().unwrap_or(-1)).collect()
}

/// Gives each new tensor a name of its own. Those from a file keep theirs, or their lack of one.
fn name_the_rest(records: &mut [Attributes]) {
    let mut taken: FxHashSet<Name> =
        records.iter().filter_map(|record| record.value("name")).collect();
    let mut counts: FxHashMap<Name, usize> = FxHashMap::default();
    for record in records {
        if record.get("name").or(record.get("index")).is_none() {
            let stem: Name = record.value("stem").unwrap_or_default();
            let (count, mut name) = (counts.entry(stem.clone()).or_default(), stem.clone());
            while !taken.insert(name.clone()) {
                *count += 1;
                name = format!("{stem}_{count}").into();
            }
            record.set("name", name);
        }
    }
}

/// Scales for blocks are tensors of their own, which a record refers to by their former index.
fn renumber_scales(records: &mut [Attributes]) -> Result<()> {
    let former =
        records.iter().zip(0..).filter_map(|(record, new)| Some((record.value("index")?, new)));
    let now: FxHashMap<i64, i64> = former.collect();
    for record in records {
        let Some(parameters) = record.value::<Attributes>("quantization") else { continue };
        let details = parameters.value::<Attributes>("details");
        let Some(mut details) = details.filter(|details| details.value(CASE) != Some(1)) else {
            continue;
        };
        for name in ["scales", "zero_points"] {
            if let Some(index) = details.value::<i64>(name).filter(|&index| index >= 0) {
                let missing =
                    || error!("the {name} of a tensor that is quantized by blocks are gone");
                details.set(name, *now.get(&index).ok_or_else(missing)?);
            }
        }
        record.set("quantization", parameters.with("details", details));
    }
    Ok(())
}
