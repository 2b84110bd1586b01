//! Builds ops, verifying, typing and simplifying each as it is made.

use std::cell::{Cell, Ref, RefCell, RefMut};

use crate::{
    AttributeValue, Attributes, Block, Declared, Elements, Error, Location, MAX_OPS, Module, Name,
    Op, OpDef, Operand, Position, Region, Result, Type, Types, Value, Values, ensure,
};

/// An op to be built.
#[derive(Debug, Clone)]
pub struct NewOp {
    pub def: &'static OpDef,
    pub operands: Values,
    pub attributes: Attributes,
    pub regions: Vec<Region>,
    /// Empty if inference can give the result types.
    pub declared: Types,
}

impl NewOp {
    pub fn new<T: Declared>(operands: &[Value]) -> NewOp {
        NewOp::of(T::def(), operands)
    }

    pub fn of(def: &'static OpDef, operands: &[Value]) -> NewOp {
        NewOp {
            def,
            operands: operands.into(),
            attributes: Attributes::new(),
            regions: vec![],
            declared: Types::new(),
        }
    }

    /// The parts of an existing op, unless it is unknown. The regions are shared, not copied.
    pub fn like(module: &Module, op: Op) -> Option<NewOp> {
        Some(NewOp {
            def: module.def(op)?,
            operands: module.operands(op).into(),
            attributes: module.attributes(op).clone(),
            regions: module.regions(op).to_vec(),
            declared: module.types(module.results(op)),
        })
    }

    pub fn attribute(mut self, name: &'static str, value: impl AttributeValue) -> NewOp {
        self.attributes.set(Name::new_static(name), value);
        self
    }

    pub fn region(mut self, region: Region) -> NewOp {
        self.regions.push(region);
        self
    }

    /// Declares the type of the next result.
    pub fn result(mut self, ty: Type) -> NewOp {
        self.declared.push(ty);
        self
    }
}

/// Builds ops at a position in a module. It is shared by reference, so that expressions can hold
/// it, and it keeps the first error that one of them meets, so that formulas need no `?`.
pub struct Builder {
    module: RefCell<Module>,
    position: Cell<Position>,
    location: RefCell<Location>,
    simplifies: Cell<bool>,
    failure: RefCell<Option<Error>>,
}

impl Builder {
    /// A builder at the end of `module`, which simplifies ops as it builds them.
    pub fn new(module: Module) -> Builder {
        Builder {
            position: Cell::new(Position::End(module.body())),
            module: RefCell::new(module),
            location: RefCell::default(),
            simplifies: Cell::new(true),
            failure: RefCell::default(),
        }
    }

    /// The module, unless an expression failed.
    pub fn finish(self) -> Result<Module> {
        self.check()?;
        Ok(self.module.into_inner())
    }

    /// The module so far. Drop the borrow before building anything.
    pub fn module(&self) -> Ref<'_, Module> {
        self.module.borrow()
    }

    /// The module, for direct edits. Drop the borrow before building anything.
    pub fn module_mut(&self) -> RefMut<'_, Module> {
        self.module.borrow_mut()
    }

    /// Moves the builder, and gives its former position.
    pub fn move_to(&self, position: Position) -> Position {
        self.position.replace(position)
    }

    pub fn position(&self) -> Position {
        self.position.get()
    }

    /// Sets the location of the ops built from now on, and gives the former one.
    pub fn set_location(&self, location: Location) -> Location {
        self.location.replace(location)
    }

    pub fn location(&self) -> Location {
        self.location.borrow().clone()
    }

    /// Turns folding and simplifying on or off, and gives the former setting.
    pub fn set_simplifies(&self, simplifies: bool) -> bool {
        self.simplifies.replace(simplifies)
    }

    pub fn ty(&self, value: Value) -> Type {
        self.module().ty(value).clone()
    }

    pub fn operand(&self, value: Value) -> Operand {
        self.module().operand(value)
    }

    pub fn constant(&self, value: Value) -> Option<Elements> {
        self.module().constant(value).cloned()
    }

    /// The typed view of the op that defines `value`, if it is a `T`.
    pub fn producer<T: Declared>(&self, value: Value) -> Option<T> {
        self.module().producer(value)
    }

    /// Builds `op`, or something simpler with the same results.
    pub fn build(&self, op: NewOp) -> Result<Values> {
        let mut view =
            self.module().view_of(op.def, &op.operands, &op.attributes, &op.regions, &op.declared);
        let types = view.result_types().map_err(|error| error.at(&self.location.borrow()))?;
        view.declared = &types;
        if self.simplifies.get()
            && let Some(values) = (op.def.simplify)(&view, self)
        {
            let mut module = self.module_mut();
            let unused: Vec<Op> = op
                .regions
                .iter()
                .flat_map(|&region| module.blocks(region))
                .flat_map(|&block| module.ops(block))
                .collect();
            unused.into_iter().for_each(|op| module.erase(op));
            return Ok(values);
        }
        drop(view);
        let op = self.insert(NewOp { declared: types, ..op })?;
        Ok(self.module().results(op).into())
    }

    /// Builds an op that has one result.
    pub fn build_one(&self, op: NewOp) -> Result<Value> {
        let name = op.def.name;
        let results = self.build(op)?;
        ensure!(
            results.len() == 1,
            "{name} was expected to have one result, but has {}",
            results.len()
        );
        Ok(results[0])
    }

    /// Inserts `op` exactly as it is given, unverified.
    pub fn insert(&self, op: NewOp) -> Result<Op> {
        let mut module = self.module_mut();
        ensure!(module.ops_created() < MAX_OPS, "the program has more than {MAX_OPS} ops");
        let op = module.create_op(
            op.def.into(),
            &op.operands,
            &op.declared,
            op.attributes,
            &op.regions,
            self.location(),
        );
        module.insert(op, self.position.get());
        Ok(op)
    }

    /// Builds a region of one block: `body` gets its arguments, and a `Terminator` returns what
    /// it gives.
    pub fn region<Terminator: Declared>(
        &self,
        argument_types: &[Type],
        body: impl FnOnce(&[Value]) -> Result<Values>,
    ) -> Result<Region> {
        let (region, block) = self.module_mut().create_body(argument_types);
        let arguments: Values = self.module().arguments(block).into();
        self.within(block, || self.insert(NewOp::new::<Terminator>(&body(&arguments)?)))?;
        Ok(region)
    }

    /// Runs `build` with the builder at the end of `block`.
    pub fn within<R>(&self, block: Block, build: impl FnOnce() -> R) -> R {
        let outside = self.move_to(Position::End(block));
        let result = build();
        self.move_to(outside);
        result
    }

    /// Keeps `error` for [`Builder::check`], unless an earlier one is waiting.
    pub fn fail(&self, error: Error) {
        self.failure.borrow_mut().get_or_insert_with(|| error.at(&self.location.borrow()));
    }

    /// Takes the first error that was kept since the last check.
    pub fn check(&self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }
}

impl Module {
    /// Lends the module to a builder for the length of `edit`.
    pub fn edit<R>(&mut self, edit: impl FnOnce(&Builder) -> Result<R>) -> Result<R> {
        let builder = Builder::new(std::mem::take(self));
        let result = edit(&builder);
        let kept = builder.check();
        *self = builder.module.into_inner();
        kept.and(result)
    }
}
