//! Weights that a model keeps in other files of its folder.

use std::path::{Component, Path};

use rustc_hash::FxHashMap;
use tenfold_ir::{
    Attributes, Context, Declared, Elements, List, Module, Name, Op, Result, ensure, error,
};
use tenfold_tensor::Buffer;

use super::{MODEL, TENSORS, tensor};
use crate::ops;

/// Makes constants of the tensors whose data is in other files. `open` gives the bytes of one, by
/// a relative path that stays in the model's folder.
pub fn load_external_data(
    module: &mut Module,
    mut open: impl FnMut(&str) -> Result<Buffer>,
) -> Result<()> {
    let model: Attributes = module.attributes(module.root()).value(MODEL).unwrap_or_default();
    let tables = |name| model.value::<List<Attributes>>(name).unwrap_or_default().0;
    let number = |table: &Attributes, name| table.value::<i64>(name).unwrap_or(0) as usize;
    let groups = tables("external_buffer_groups");
    let buffers: FxHashMap<usize, Attributes> =
        tables("external_buffers").into_iter().map(|it| (number(&it, "id"), it)).collect();
    let mut files: FxHashMap<Name, Buffer> = FxHashMap::default();
    let mut bytes_of = |id: usize| {
        let buffer =
            buffers.get(&id).ok_or_else(|| error!("the model has no external buffer {id}"))?;
        let packing: Name = buffer.value("packing").unwrap_or_default();
        ensure!(packing.is_empty(), "the tensor is packed as '{packing}', which is not supported");
        let path =
            groups.get(number(buffer, "group")).and_then(|group| group.value::<Name>("name"));
        let path = path.ok_or_else(|| error!("the external buffer {id} names no file"))?;
        let mut parts = Path::new(&path).components();
        let is_inside = parts.all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(is_inside, "the tensor is in '{path}', which is outside the model's folder");
        if !files.contains_key(&path) {
            files.insert(path.clone(), open(&path)?);
        }
        let (file, start, size) =
            (&files[&path], number(buffer, "offset"), number(buffer, "length"));
        let short =
            || error!("expected {size} bytes at {start} of '{path}', which has {}", file.len());
        file.slice(start..start.saturating_add(size)).ok_or_else(short)
    };
    for op in module.walk(module.root()) {
        let records = module.attributes(op).value::<List<Attributes>>(TENSORS);
        let record =
            records.filter(|_| module.is::<ops::Unset>(op)).and_then(|mut all| all.0.pop());
        if let Some(mut record) = record.filter(|record| number(record, "external_buffer") != 0) {
            let (id, location) = (number(&record, "external_buffer"), module.location(op).clone());
            record.remove("external_buffer");
            bytes_of(id).and_then(|bytes| make_constant(module, op, bytes)).at(&location)?;
            module.attributes_mut(op).set(TENSORS, List::from([record]));
        }
    }
    Ok(())
}

fn make_constant(module: &mut Module, op: Op, bytes: Buffer) -> Result<()> {
    let ty = module.ty(module.results(op)[0]).clone();
    let dtype = ty.storage().ok_or_else(|| error!("a {ty} cannot be a constant"))?;
    let data = tensor::unpack(dtype, &ty.static_dims()?, bytes);
    let data = data.map_err(|error| error.about("the tensor is damaged:"))?;
    module.set_name(
        op,
        ty.quantized().map_or(ops::PseudoConst::def(), |_| ops::PseudoQConst::def()).into(),
    );
    module.attributes_mut(op).set("value", Elements::from(data));
    Ok(())
}
