//! Restores the order of inputs and outputs that a SavedModel has lost by sorting their names.

use tenfold_ir::{Attributes, List, Module, Result, Values, error, func};

use crate::file::TENSORS;
use crate::{Port, Signature};

/// Orders each signature's inputs and outputs by their names, in which digits count as numbers: so
/// `output_2` comes before `output_10`.
pub fn order_by_numbers(module: &mut Module) -> Result<()> {
    let signatures = Signature::all(module)?;
    Signature::remove_all(module);
    for mut signature in signatures {
        let function = func::find(module, &signature.function);
        let found = function.and_then(|it| Some((it, it.body(module)?)));
        let (function, body) =
            found.ok_or_else(|| error!("@{} is not there", signature.function))?;
        let [inputs, outputs] = [&mut signature.inputs, &mut signature.outputs].map(|it| sort(it));

        let former = module.arguments(body).to_vec();
        for &place in &inputs {
            let argument = module.add_argument(body, module.ty(former[place]).clone());
            module.replace_uses(former[place], argument);
        }
        module.retain_arguments(body, |index| index >= former.len());
        let records: List<Attributes> =
            module.attributes(function.0).value(TENSORS).unwrap_or_default();
        let records = inputs.iter().filter_map(|&place| records.get(place).cloned());
        module.attributes_mut(function.0).set(TENSORS, List(records.collect()));

        let results: Values = outputs.iter().map(|&place| module.returned(body)[place]).collect();
        module.last_op(body).into_iter().for_each(|end| module.set_operands(end, &results));
        function.update_type(module);
        signature.add_to(module);
    }
    Ok(())
}

/// Gives the former position of each port.
fn sort(ports: &mut [Port]) -> Vec<usize> {
    ports.sort_by_cached_key(|port| {
        let runs = port.name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
        // A number sorts where its digits would, and a longer one is larger.
        let key = |run: &[u8]| {
            (if run[0].is_ascii_digit() { b'0' } else { run[0] }, run.len(), run.to_vec())
        };
        Vec::from_iter(runs.map(key))
    });
    let renumbered = ports.iter_mut().enumerate();
    renumbered.map(|(position, port)| std::mem::replace(&mut port.position, position)).collect()
}
