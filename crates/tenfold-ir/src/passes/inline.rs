//! Replaces calls with the bodies of their functions, and removes the private functions that
//! are then unused. Recursive calls stay. Linear in the size of the result, which is checked
//! against the limit on ops before anything is copied.

use rustc_hash::{FxHashMap, FxHashSet};

use super::eliminate_dead_symbols;
use crate::func::{FuncOp, Function};
use crate::{
    Context, MAX_DEPTH, MAX_OPS, Module, Op, Position, Result, Symbol, SymbolTable, ValueMap,
    ensure, error,
};

/// Inlines every plain call to a function that has a body of one block and is not recursive.
pub fn inline_calls(module: &mut Module) -> Result<()> {
    for scope in module.scopes() {
        let symbols = SymbolTable::new(module, scope);
        let members = module.child_blocks(scope).flat_map(|block| module.ops(block));
        let functions: Vec<Function> =
            members.filter(|&op| module.is::<FuncOp>(op)).map(Function).collect();
        let inlinable = inlinable_functions(module, &symbols, &functions)?;
        // Only functions that will remain are expanded, or a chain of calls would cost its square.
        let mut pending: Vec<Function> =
            functions.into_iter().filter(|function| module.is_public(function.0)).collect();
        let mut expanded = FxHashSet::default();
        while let Some(function) = pending.pop() {
            if expanded.insert(function) {
                expand(module, &symbols, function, &inlinable)?;
                let names = module
                    .walk(function.0)
                    .into_iter()
                    .flat_map(|op| module.referenced_symbols(op));
                pending.extend(
                    names.filter_map(|name| Function::resolve(module, &symbols, &name).ok()),
                );
            }
        }
    }
    eliminate_dead_symbols(module);
    Ok(())
}

/// Replaces `call` with a copy of `function`'s body, and gives the ops of the copy.
pub fn inline_call(module: &mut Module, call: Op, function: Function) -> Result<Vec<Op>> {
    let name = function.name(module);
    let body = function.body(module).ok_or_else(|| error!("@{name} has no body"))?;
    let given = (module.operands(call).len(), module.results(call).len());
    let expected = (module.arguments(body).len(), module.returned(body).len());
    ensure!(
        given == expected,
        "a call has {given:?} operands and results, but @{name} has {expected:?}"
    );
    let mut map = ValueMap::default();
    map.insert_all(module.arguments(body), module.operands(call));
    let ops: Vec<Op> = module.ops(body).filter(|&op| module.next_op(op).is_some()).collect();
    ensure!(
        module.ops_created() + ops.len() <= MAX_OPS,
        "inlining @{name} makes more than {MAX_OPS} ops"
    );
    let copies =
        ops.into_iter().map(|op| module.clone_op(op, Position::Before(call), &mut map)).collect();
    module.replace_op(call, &map.get_all(module.returned(body)));
    Ok(copies)
}

fn callee(module: &Module, symbols: &SymbolTable, op: Op) -> Option<Function> {
    let Symbol(name) = module.attributes(op).value(module.def(op)?.callee?)?;
    Function::resolve(module, symbols, &name).ok()
}

fn expand(
    module: &mut Module,
    symbols: &SymbolTable,
    function: Function,
    inlinable: &FxHashSet<Function>,
) -> Result<()> {
    let mut pending = module.walk(function.0);
    while let Some(op) = pending.pop() {
        if let Some(callee) =
            callee(module, symbols, op).filter(|callee| inlinable.contains(callee))
        {
            let location = module.location(op).clone();
            let depth = std::iter::successors(Some(op), |&inner| module.parent_op(inner)).count();
            if depth > MAX_DEPTH {
                return Err(
                    error!("inlining nests regions more than {MAX_DEPTH} deep").at(&location)
                );
            }
            for copy in inline_call(module, op, callee).at(&location)? {
                pending.extend(module.walk(copy));
            }
        }
    }
    Ok(())
}

/// The functions of one block from which no cycle of calls can be reached.
fn inlinable_functions(
    module: &Module,
    symbols: &SymbolTable,
    functions: &[Function],
) -> Result<FxHashSet<Function>> {
    let mut callers: FxHashMap<Function, Vec<Function>> = FxHashMap::default();
    let mut open_calls_and_size: FxHashMap<Function, (usize, usize)> = FxHashMap::default();
    let mut ready = Vec::new();
    for &function in functions {
        let ops = module.walk(function.0);
        let callees: Vec<Function> =
            ops.iter().filter_map(|&op| callee(module, symbols, op)).collect();
        callees.iter().for_each(|&callee| callers.entry(callee).or_default().push(function));
        open_calls_and_size.insert(function, (callees.len(), ops.len()));
        ready.extend(callees.is_empty().then_some(function));
    }
    let mut inlinable = FxHashSet::default();
    while let Some(function) = ready.pop() {
        let size = open_calls_and_size[&function].1;
        if size > MAX_OPS {
            let name = function.name(module);
            return Err(error!("inlining the calls in @{name} makes more than {MAX_OPS} ops")
                .at(module.location(function.0)));
        }
        inlinable.extend((module.child_blocks(function.0).count() == 1).then_some(function));
        for caller in callers.remove(&function).unwrap_or_default() {
            let (open_calls, caller_size) = open_calls_and_size.entry(caller).or_default();
            (*open_calls, *caller_size) = (*open_calls - 1, *caller_size + size);
            ready.extend((*open_calls == 0).then_some(caller));
        }
    }
    Ok(inlinable)
}
