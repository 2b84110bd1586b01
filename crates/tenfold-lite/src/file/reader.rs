//! Reads a `.tflite` file as a module of `tfl` ops.

use std::cell::{Cell, RefCell};

use rustc_hash::{FxHashMap, FxHashSet};
use tenfold_ir::func::{self, Function};
use tenfold_ir::{
    Attribute, Attributes, Builder, Context, DType, Declared, Elements, Fallback, List, Location,
    Module, Name, NewOp, OpDef, Result, Symbol, Tensor, Type, Value, Values, ensure, error,
};
use tenfold_tensor::Buffer;

use super::schema::{self, CASE, Kind};
use super::{
    CUSTOM_CODE, FILES, INTERMEDIATES, METADATA, MODEL, OPERATOR, SUBGRAPH, TENSORS, archive,
    decode, is_tflite, lowest_version, tensor,
};
use crate::dialect::builtin::Builtin;
use crate::{Port, Signature, ops};

/// The verified module in `bytes`, which errors call `name`. Its constants share those bytes. The
/// first subgraph is `@main`; it and those with signatures are public.
pub fn read(name: Name, bytes: &Buffer) -> Result<Module> {
    let location = Location::file(name.clone());
    let module = read_model(name, bytes).at(&location)?;
    tenfold_ir::verify(&module).at(&location)?;
    Ok(module)
}

fn take_tables(table: &mut Attributes, name: &str) -> Vec<Attributes> {
    table.remove(name).and_then(|list| list.to::<List<Attributes>>()).unwrap_or_default().0
}

fn take_ints(table: &mut Attributes, name: &str) -> Vec<i64> {
    table.remove(name).and_then(|list| list.to()).unwrap_or_default()
}

fn take_int(table: &mut Attributes, name: &str) -> i64 {
    table.remove(name).and_then(|number| number.to()).unwrap_or(0)
}

fn text(table: &Attributes, name: &str) -> Name {
    match table.get(name) {
        Some(Attribute::String(bytes)) => String::from_utf8_lossy(bytes).into(),
        _ => Name::default(),
    }
}

/// The place of `index` among `count` items that are called `what`.
fn place(what: &str, index: i64, count: usize) -> Result<usize> {
    let place = usize::try_from(index).ok().filter(|&place| place < count);
    place.ok_or_else(|| error!("the model refers to {what} {index}, but there are {count}"))
}

fn as_elements(bytes: Buffer) -> Result<Elements> {
    Ok(Tensor::from_buffer(DType::U8, &[bytes.len()], bytes)?.into())
}

fn read_model(name: Name, bytes: &Buffer) -> Result<Module> {
    ensure!(is_tflite(bytes), "expected a TensorFlow Lite model, which has TFL3 at byte 4");
    let mut root = decode::decode(bytes, schema::MODEL)?;
    let version = take_int(&mut root, "version");
    ensure!(version == 3, "expected version 3 of TensorFlow Lite's schema, but found {version}");
    let mut subgraphs = take_tables(&mut root, "subgraphs");
    ensure!(!subgraphs.is_empty(), "the model has no subgraphs");
    let tensors: Vec<_> = subgraphs.iter_mut().map(|graph| take_tables(graph, "tensors")).collect();
    let model = Model {
        name,
        bytes,
        codes: take_tables(&mut root, "operator_codes"),
        buffers: take_tables(&mut root, "buffers"),
        functions: function_names(&subgraphs),
        constants: RefCell::default(),
        copied: Cell::default(),
        marks_ranks: tensors.iter().flatten().any(|record| record.value("has_rank") == Some(true)),
    };
    let signatures = take_tables(&mut root, "signature_defs").into_iter();
    let signatures: Vec<Signature> = signatures
        .map(|signature| model.signature(signature, &subgraphs))
        .collect::<Result<_>>()?;
    let public: FxHashSet<&Name> = signatures.iter().map(|signature| &signature.function).collect();
    let b = Builder::new(Module::new());
    for ((graph, tensors), name) in subgraphs.into_iter().zip(tensors).zip(&model.functions) {
        let function = Subgraph::new(&model, &b, name, tensors)?.read(graph)?;
        if name != "main" && !public.contains(name) {
            function.make_private(&mut b.module_mut());
        }
    }
    let mut module = b.finish()?;
    signatures.iter().for_each(|signature| signature.add_to(&mut module));
    let mut metadata = take_tables(&mut root, "metadata");
    // The oldest files have metadata without names.
    let unnamed = take_ints(&mut root, "metadata_buffer").into_iter();
    metadata.extend(unnamed.map(|index| Attributes::new().with("buffer", index)));
    for entry in &mut metadata {
        let data = model.buffer(take_int(entry, "buffer"))?;
        entry.set("data", as_elements(data)?);
    }
    let files = archive::detach(bytes).map(|zip| as_elements(Buffer::new(zip))).transpose()?;
    let attributes = module.attributes_mut(module.root());
    attributes.set(METADATA, Some(List(metadata)).filter(|metadata| !metadata.is_empty()));
    attributes.set(FILES, files);
    attributes.set(MODEL, Some(root).filter(|root| !root.is_empty()));
    Ok(module)
}

fn function_names(subgraphs: &[Attributes]) -> Vec<Name> {
    let mut taken = FxHashSet::default();
    let name = |(index, graph): (usize, &Attributes)| {
        let mut name = if index == 0 { "main".into() } else { text(graph, "name") };
        while name.is_empty() || !taken.insert(name.clone()) {
            name = format!("{}_{index}", if name.is_empty() { "subgraph" } else { &name }).into();
        }
        name
    };
    subgraphs.iter().enumerate().map(name).collect()
}

/// What all subgraphs refer to.
struct Model<'a> {
    name: Name,
    bytes: &'a Buffer,
    codes: Vec<Attributes>,
    buffers: Vec<Attributes>,
    functions: Vec<Name>,
    marks_ranks: bool,
    /// Constants by the address and size of their bytes, since subgraphs share weights.
    constants: RefCell<FxHashMap<(usize, usize, DType, usize), Tensor>>,
    /// The bytes of the file that have been copied or unpacked so far.
    copied: Cell<usize>,
}

impl Model<'_> {
    /// Buffers may overlap, so a small file could ask for any number of copies.
    fn count_copy(&self, bytes: &Buffer) -> Result<()> {
        self.copied.update(|copied| copied.saturating_add(bytes.len()));
        ensure!(self.copied.get() / 8 <= self.bytes.len(), "its buffers overlap over and over");
        Ok(())
    }

    fn constant(&self, dtype: DType, dims: &[usize], bytes: Buffer) -> Result<Tensor> {
        if dtype.bits() >= 8 {
            return tensor::unpack(dtype, dims, bytes);
        }
        let key = (bytes.as_ptr().addr(), bytes.len(), dtype, tenfold_tensor::element_count(dims)?);
        if let Some(known) = self.constants.borrow().get(&key) {
            return Ok(known.reshape(dims)?);
        }
        self.count_copy(&bytes)?;
        let unpacked = tensor::unpack(dtype, dims, bytes)?;
        self.constants.borrow_mut().insert(key, unpacked.clone());
        Ok(unpacked)
    }

    /// Bytes that lie after the flatbuffer, as those of a model over 2 GB do.
    fn beyond(&self, offset: i64, size: i64) -> Result<Option<Buffer>> {
        let (start, size) = (offset as usize, size as usize);
        let bytes = || {
            self.bytes.slice(start..start.saturating_add(size)).ok_or_else(|| {
                error!(
                    "expected {size} bytes at {start}, but the file ends at {}",
                    self.bytes.len()
                )
            })
        };
        (start > 1).then(bytes).transpose()
    }

    fn buffer(&self, index: i64) -> Result<Buffer> {
        let empty = || Buffer::copy_of(&[]);
        if index == 0 {
            return Ok(empty());
        }
        let buffer = &self.buffers[place("buffer", index, self.buffers.len())?];
        let number = |name| buffer.value(name).unwrap_or(0);
        Ok(match (self.beyond(number("offset"), number("size"))?, buffer.get("data")) {
            (Some(bytes), _) => bytes,
            (_, Some(Attribute::DenseArray(data))) => data.buffer().cloned().unwrap_or_else(empty),
            _ => empty(),
        })
    }

    fn symbol(&self, index: i64) -> Result<Symbol> {
        Ok(Symbol(self.functions[place("subgraph", index, self.functions.len())?].clone()))
    }

    fn signature(&self, mut table: Attributes, subgraphs: &[Attributes]) -> Result<Signature> {
        let key = text(&table, "signature_key");
        let index = place("subgraph", take_int(&mut table, "subgraph_index"), subgraphs.len())?;
        let mut ports = |side: &str| -> Result<Vec<Port>> {
            let tensors: Vec<i64> = subgraphs[index].value(side).unwrap_or_default();
            let port = |(place, mut port): (usize, Attributes)| {
                let (name, tensor) = (text(&port, "name"), take_int(&mut port, "tensor_index"));
                let own = (tensors.get(place) == Some(&tensor)).then_some(place);
                match own.or_else(|| tensors.iter().position(|&each| each == tensor)) {
                    Some(position) => Ok(Port { name, position }),
                    None => Err(error!(
                        "'{name}' of the signature '{key}' is not among its subgraph's {side}"
                    )),
                }
            };
            take_tables(&mut table, side).into_iter().enumerate().map(port).collect()
        };
        let (inputs, outputs) = (ports("inputs")?, ports("outputs")?);
        Ok(Signature { key, function: self.functions[index].clone(), inputs, outputs })
    }

    /// The attributes of a builtin op. Options of another op count as left out, as in LiteRT.
    fn options(
        &self,
        def: &OpDef,
        builtin: &Builtin,
        table: &mut Attributes,
    ) -> Result<Attributes> {
        let [first, second] =
            ["builtin_options", "builtin_options_2"].map(|name| table.remove(name));
        let stored = if builtin.uses_second_union() { second } else { first };
        let mut options: Attributes = stored.and_then(|stored| stored.to()).unwrap_or_default();
        if take_int(&mut options, CASE) != builtin.options.into() {
            options = Attributes::new();
        }
        for (field, declared) in builtin.fields.iter().zip(def.attributes) {
            let value =
                options.remove(field.name).or_else(|| match (declared.fallback, field.kind) {
                    (Fallback::None, kind) => kind.zero(),
                    (Fallback::Default(default), Kind::Scalar(_) | Kind::Enum(..)) => default(),
                    _ => None,
                });
            match (field.kind, value) {
                (Kind::Subgraph, Some(index)) => {
                    options.set(field.name, self.symbol(index.to().unwrap_or(0))?)
                }
                (Kind::Subgraphs, Some(list)) => {
                    let indices = list.to::<Vec<i64>>().unwrap_or_default().into_iter();
                    let symbols = indices.map(|index| self.symbol(index));
                    options.set(field.name, List(symbols.collect::<Result<_>>()?));
                }
                (_, value) => options.set(field.name, value),
            }
        }
        Ok(options)
    }
}

struct Slot {
    ty: Type,
    /// What neither the type nor the data says.
    record: Attributes,
    data: Buffer,
    value: Option<Value>,
    is_used: bool,
}

struct Subgraph<'a> {
    model: &'a Model<'a>,
    b: &'a Builder,
    name: &'a Name,
    tensors: Vec<Slot>,
    absent: Option<Value>,
}

impl<'a> Subgraph<'a> {
    fn new(
        model: &'a Model,
        b: &'a Builder,
        name: &'a Name,
        records: Vec<Attributes>,
    ) -> Result<Self> {
        let mut graph = Subgraph { model, b, name, tensors: Vec::new(), absent: None };
        for (index, mut record) in records.into_iter().enumerate() {
            record.set("index", index);
            let location = graph.location(&record);
            let data = model.buffer(take_int(&mut record, "buffer")).at(&location)?;
            let ty = tensor::take_type(&mut record, !data.is_empty(), model.marks_ranks)
                .at(&location)?;
            if record.value("is_variable") == Some(false) {
                record.remove("is_variable");
            }
            graph.tensors.push(Slot { ty, record, data, value: None, is_used: false });
        }
        Ok(graph)
    }

    fn location(&self, record: &Attributes) -> Location {
        let node = match (text(record, "name"), record.value::<usize>("index")) {
            (name, Some(index)) if name.is_empty() => format!("tensor_{index}").into(),
            (name, _) => name,
        };
        let function = if self.name == "main" { Name::default() } else { self.name.clone() };
        Location::node(self.model.name.clone(), function, node)
    }

    fn places(&self, indices: Vec<i64>) -> Result<Vec<usize>> {
        indices.into_iter().map(|index| place("tensor", index, self.tensors.len())).collect()
    }

    fn types(&self, places: &[usize]) -> Vec<Type> {
        places.iter().map(|&place| self.tensors[place].ty.clone()).collect()
    }

    /// The records of tensors that are not constants, with any data that they have all the same.
    fn records(&mut self, places: &[usize]) -> Result<List<Attributes>> {
        let mut records = Vec::new();
        for &place in places {
            let slot = &mut self.tensors[place];
            slot.is_used = true;
            let data = (!slot.data.is_empty()).then(|| as_elements(slot.data.clone()));
            records.push(slot.record.clone().with("data", data.transpose()?));
        }
        Ok(List(records))
    }

    fn define(&mut self, places: &[usize], values: &[Value]) {
        places
            .iter()
            .zip(values)
            .for_each(|(&place, &value)| self.tensors[place].value = Some(value));
    }

    fn read(mut self, mut graph: Attributes) -> Result<Function> {
        let (b, name, location) = (self.b, self.name, self.location(&Attributes::new()));
        b.set_location(location.clone());
        let inputs = self.places(take_ints(&mut graph, "inputs")).at(&location)?;
        let outputs = self.places(take_ints(&mut graph, "outputs")).at(&location)?;
        let records = self.records(&inputs)?;
        let function = func::build(b, name, &self.types(&inputs), |arguments| {
            self.define(&inputs, arguments);
            for (index, operator) in take_tables(&mut graph, "operators").into_iter().enumerate() {
                self.operator(operator)
                    .map_err(|error| error.at(&location).note(format!("in operator {index}")))?;
            }
            let results = outputs.iter().map(|&place| self.value(place)).collect::<Result<_>>()?;
            for place in 0..self.tensors.len() {
                if !self.tensors[place].is_used {
                    self.value(place)?;
                }
            }
            b.set_location(location.clone());
            Ok(results)
        })?;
        let stored_name = graph.remove("name").unwrap_or(Attribute::string(""));
        graph.set("name", Some(stored_name).filter(|stored| stored.as_str() != Some(name)));
        let mut module = b.module_mut();
        let attributes = module.attributes_mut(function.0);
        attributes.set(TENSORS, Some(records).filter(|records| !records.is_empty()));
        attributes.set(SUBGRAPH, Some(graph).filter(|graph| !graph.is_empty()));
        Ok(function)
    }

    /// The value of a tensor. One that no op has written gets an op of its own.
    fn value(&mut self, place: usize) -> Result<Value> {
        if let Some(value) = self.tensors[place].value {
            return Ok(value);
        }
        let location = self.location(&self.tensors[place].record);
        let op = self
            .source(place)
            .map_err(|error| error.about("the tensor is damaged:"))
            .at(&location)?;
        self.b.set_location(location);
        let value = self.b.build_one(op.result(self.tensors[place].ty.clone()))?;
        (self.tensors[place].value, self.tensors[place].is_used) = (Some(value), true);
        Ok(value)
    }

    fn source(&mut self, place: usize) -> Result<NewOp> {
        let Slot { ty, record, data, .. } = &self.tensors[place];
        let (ty, mut record, data) = (ty.clone(), record.clone(), data.clone());
        let is_empty = ty.shape().is_static() && ty.shape().element_count() == 0;
        let has_data = !data.is_empty() || is_empty || record.get("sparsity").is_some();
        let op = match (ty.storage().filter(|_| has_data), record.remove("is_variable")) {
            (Some(dtype), None) => match record.remove("sparsity") {
                Some(sparsity) => {
                    let count = data.len() * tensor::per_byte(dtype) / dtype.width().max(1);
                    let stored = Elements::from(self.model.constant(dtype, &[count], data)?);
                    NewOp::new::<ops::PseudoSparseConst>(&[])
                        .attribute("compressed_data", stored)
                        .attribute("s_param", sparsity)
                }
                None => {
                    let value =
                        Elements::from(self.model.constant(dtype, &ty.static_dims()?, data)?);
                    let def = ty
                        .quantized()
                        .map_or(ops::PseudoConst::def(), |_| ops::PseudoQConst::def());
                    NewOp::of(def, &[]).attribute("value", value)
                }
            },
            (_, is_variable) => {
                record.set("data", (!data.is_empty()).then(|| as_elements(data)).transpose()?);
                NewOp::of(is_variable.map_or(ops::Unset::def(), |_| ops::State::def()), &[])
            }
        };
        Ok(op.attribute(TENSORS, List::from([record])))
    }

    fn operand(&mut self, index: i64) -> Result<Value> {
        match (index, self.absent) {
            (-1, Some(absent)) => Ok(absent),
            (-1, None) => Ok(*self.absent.insert(crate::no_value(self.b)?)),
            _ => self.value(place("tensor", index, self.tensors.len())?),
        }
    }

    fn operator(&mut self, mut table: Attributes) -> Result<()> {
        let model = self.model;
        let code = take_int(&mut table, "opcode_index");
        let code = &model.codes[place("operator code", code, model.codes.len())?];
        let number = |name| code.value::<i32>(name).unwrap_or(0);
        let mut op = match number("builtin_code").max(number("deprecated_builtin_code")) {
            CUSTOM_CODE => {
                let offset = take_int(&mut table, "large_custom_options_offset");
                let large =
                    model.beyond(offset, take_int(&mut table, "large_custom_options_size"))?;
                large.iter().try_for_each(|bytes| model.count_copy(bytes))?;
                let options = large.map(Attribute::string).or(table.remove("custom_options"));
                NewOp::new::<ops::Custom>(&[])
                    .attribute("custom_code", text(code, "custom_code"))
                    .attribute("custom_option", options)
            }
            number => {
                let (def, builtin) = Builtin::find(number).ok_or_else(|| {
                    error!("the builtin op {number} is newer than Tenfold, or damaged")
                })?;
                NewOp {
                    attributes: model.options(def, builtin, &mut table)?,
                    ..NewOp::of(def, &[])
                }
            }
        };
        let mut inputs = take_ints(&mut table, "inputs");
        let given = inputs.len();
        let ports = op.def.operands.iter().filter(|port| !port.variadic).count();
        inputs.resize(given.max(ports), -1);
        let usual = super::writer::usual_input_count(op.def, &inputs);
        table.set("input_count", Some(given).filter(|&given| given != usual));
        op.operands = inputs.into_iter().map(|index| self.operand(index)).collect::<Result<_>>()?;

        let outputs = self.places(take_ints(&mut table, "outputs"))?;
        let inner = self.places(take_ints(&mut table, "intermediates"))?;
        let typed = self.records(&inner)?.0.into_iter().zip(self.types(&inner));
        let inner = List(typed.map(|(record, ty)| record.with("type", ty)).collect());
        let records = self.records(&outputs)?;
        self.b.set_location(self.location(records.first().unwrap_or(&Attributes::new())));
        op.declared = self.types(&outputs).into();
        op.attributes.set(TENSORS, Some(records).filter(|records| !records.is_empty()));
        op.attributes.set(INTERMEDIATES, Some(inner).filter(|inner| !inner.is_empty()));
        let op = self.b.insert(op)?;

        let mut module = self.b.module_mut();
        let (stated, lowest) = (code.value("version").unwrap_or(1), lowest_version(&module, op));
        if stated != lowest {
            // The stated version holds only until a pass changes what the op needs.
            table = table.with("version", stated).with("lowest_version", lowest);
        }
        module.attributes_mut(op).set(OPERATOR, Some(table).filter(|table| !table.is_empty()));
        let results = Values::from(module.results(op));
        self.define(&outputs, &results);
        Ok(())
    }
}
