//! Checks that a module is well formed: each op against its signature and rules, and each use
//! against its definition. Linear in the size of the module.

use cranelift_entity::EntitySet;

use crate::{
    Block, Constraint, Context, Error, MAX_DEPTH, Module, Op, OpKind, OpView, Result, SymbolTable,
    Type, Types, Value, bail, builtin, ensure, error,
};

impl OpView<'_> {
    /// Verifies the op, and gives its result types: the inferred ones merged with the declared.
    pub fn result_types(&self) -> Result<Types> {
        self.checked_types().map_err(|error| self.blame(error))
    }

    /// Completes an error from one of the op's rules with its name and operand types.
    pub fn blame(&self, error: Error) -> Error {
        let error = error.about(self.def.name);
        let Ok(mut groups) = self.operand_groups(self.def.operands) else { return error };
        let describe = |operand: &crate::Operand| match operand.ints() {
            Some(values) if values.len() <= 8 => format!("{} {values:?}", operand.ty),
            _ => operand.ty.to_string(),
        };
        let mut facts = Vec::new();
        for port in self.def.operands {
            let group: Vec<String> = groups.next_group().iter().take(8).map(describe).collect();
            if !group.is_empty() {
                facts.push(format!("{} is {}", port.name, group.join(", ")));
            }
        }
        if facts.is_empty() { error } else { error.note(facts.join("; ")) }
    }

    fn checked_types(&self) -> Result<Types> {
        self.check_constraints()?;
        let mut types = (self.def.infer)(self)?;
        let results = self.def.results;
        if !results.iter().any(|port| port.variadic) {
            ensure!(
                types.len() == results.len(),
                "has {} results, but {} are declared",
                results.len(),
                types.len()
            );
        }
        if !self.declared.is_empty() {
            let (inferred, declared) = (types.len(), self.declared.len());
            ensure!(inferred == declared, "has {inferred} results, but {declared} are declared");
            for (ty, declared) in types.iter_mut().zip(self.declared) {
                let merged = match declared.is_reference() {
                    true => {
                        declared.dereferenced().merge(&ty.dereferenced()).map(|ty| ty.reference())
                    }
                    false => declared.merge(ty),
                };
                *ty = merged.ok_or_else(|| {
                    error!("gives {ty}, but its result is declared as {declared}")
                })?;
            }
        }
        types
            .iter()
            .try_for_each(|ty| ty.shape().check_limits())
            .map_err(|error| error.about("is too large:"))?;
        Ok(types)
    }

    fn check_constraints(&self) -> Result<()> {
        let mut groups = self.operand_groups(self.def.operands)?;
        let mut shared: [Option<(&str, &Type)>; 2] = [None; 2];
        for port in self.def.operands {
            for operand in groups.next_group() {
                for &constraint in port.constraints {
                    let (name, ty) = (port.name, &operand.ty);
                    ensure!(
                        constraint.accepts(ty),
                        "needs '{name}' to be {}, but got {ty}",
                        constraint.describe()
                    );
                    let first = match constraint {
                        Constraint::T => &mut shared[0],
                        Constraint::U => &mut shared[1],
                        _ => continue,
                    };
                    let (first_name, first_ty) = *first.get_or_insert((name, ty));
                    ensure!(
                        same_elements(first_ty, ty),
                        "needs one element type for '{first_name}' and '{name}', but got {} and {}",
                        first_ty.element(),
                        ty.element()
                    );
                }
            }
        }
        Ok(())
    }
}

/// Quantized operands of one op may differ in scale and zero point.
fn same_elements(a: &Type, b: &Type) -> bool {
    match (a.quantized(), b.quantized()) {
        (Some(a), Some(b)) => (a.storage, a.expressed) == (b.storage, b.expressed),
        _ => a.element().is_compatible(b.element()),
    }
}

/// Verifies one op against its signature and rules, without looking inside its regions.
pub fn verify_op(module: &Module, op: Op) -> Result<()> {
    let Some(types) = module.with_view(op, |view| view.result_types()) else { return Ok(()) };
    let (inferred, declared) = (types.at(module.location(op))?.len(), module.results(op).len());
    if inferred != declared {
        let name = module.name(op);
        return Err(error!("{name} has {inferred} results, but {declared} are declared")
            .at(module.location(op)));
    }
    Ok(())
}

/// Verifies the whole module, stopping at the first fault.
pub fn verify(module: &Module) -> Result<()> {
    let mut verifier = Verifier { module, visible: EntitySet::new(), defined: Vec::new() };
    verifier.op(module.root(), &SymbolTable::default(), 0)
}

struct Verifier<'a> {
    module: &'a Module,
    visible: EntitySet<Value>,
    /// The visible values in order of definition, so that leaving a region can hide its own.
    defined: Vec<Value>,
}

impl Verifier<'_> {
    fn op(&mut self, op: Op, symbols: &SymbolTable, depth: usize) -> Result<()> {
        let module = self.module;
        self.placement(op, depth)
            .map_err(|error| error.about(module.name(op)).at(module.location(op)))?;
        verify_op(module, op)?;
        if let Some(def) = module.def(op) {
            (def.verify_in_module)(module, op, symbols)
                .map_err(|error| error.about(def.name).at(module.location(op)))?;
        }
        if module.regions(op).is_empty() {
            return Ok(());
        }
        let own_symbols = module.is::<builtin::ModuleOp>(op).then(|| SymbolTable::new(module, op));
        let outer = (module.kind(op) == OpKind::Isolated).then(|| self.hide_from(0));
        for &region in module.regions(op) {
            let scope = self.defined.len();
            // Only straight-line bodies of known ops promise that definitions come first.
            if module.def(op).is_none() || module.blocks(region).len() > 1 {
                for &block in module.blocks(region) {
                    self.define(module.arguments(block));
                    module.ops(block).for_each(|inner| self.define(module.results(inner)));
                }
            }
            for &block in module.blocks(region) {
                self.block(block, own_symbols.as_ref().unwrap_or(symbols), depth + 1)?;
            }
            self.hide_from(scope);
        }
        self.define(&outer.unwrap_or_default());
        Ok(())
    }

    fn block(&mut self, block: Block, symbols: &SymbolTable, depth: usize) -> Result<()> {
        self.define(self.module.arguments(block));
        for op in self.module.ops(block) {
            self.op(op, symbols, depth)?;
            self.define(self.module.results(op));
        }
        Ok(())
    }

    fn placement(&self, op: Op, depth: usize) -> Result<()> {
        let module = self.module;
        ensure!(depth <= MAX_DEPTH, "is nested more than {MAX_DEPTH} deep");
        if let Some(index) =
            module.operands(op).iter().position(|&value| !self.visible.contains(value))
        {
            bail!("uses operand #{index} where its definition is not visible");
        }
        let is_entry = |&block: &Block| {
            let regions = module.block_owner(block).map_or(&[][..], |owner| module.regions(owner));
            regions.iter().any(|&region| module.entry(region) == Some(block))
        };
        ensure!(
            !module.successors(op).iter().any(is_entry),
            "may not jump to a region's first block"
        );
        let is_misplaced = module.kind(op) == OpKind::Terminator && module.next_op(op).is_some();
        ensure!(!is_misplaced, "must be the last op of its block");
        if module.def(op).is_none() || module.is::<builtin::ModuleOp>(op) {
            return Ok(());
        }
        let ends_block = |last| module.def(last).is_none_or(|def| def.kind == OpKind::Terminator);
        let terminated =
            module.child_blocks(op).all(|block| module.last_op(block).is_some_and(ends_block));
        ensure!(terminated, "has a block that does not end in a return");
        let one_block = module.regions(op).iter().all(|&region| module.blocks(region).len() == 1);
        ensure!(one_block || module.kind(op) == OpKind::Isolated, "needs one block in each region");
        Ok(())
    }

    fn define(&mut self, values: &[Value]) {
        self.defined.extend(values.iter().filter(|&&value| self.visible.insert(value)));
    }

    fn hide_from(&mut self, scope: usize) -> Vec<Value> {
        let hidden = self.defined.split_off(scope);
        for &value in &hidden {
            self.visible.remove(value);
        }
        hidden
    }
}
