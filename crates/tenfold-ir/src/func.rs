//! The `func` dialect: functions, calls and returns.

use crate::text::builtin_syntax;
use crate::{
    Attributes, Block, Builder, Dialect, List, Module, Name, NewOp, Op, OpDef, Position, Result,
    Symbol, SymbolTable, Type, TypeKind, Value, Values, bail, declare_op, ensure, error, family,
};

pub static DIALECT: Dialect =
    Dialect { families: &[OPS], syntax: builtin_syntax::FUNC, ..Dialect::named("func") };

family![FuncOp, Return, Call];

declare_op! {
    [OpDef { verify_in_module: verify_function, ..OpDef::of::<FuncOp>() }]
    /// A named function. With no body it is a declaration.
    Isolated "func.func" FuncOp() {
        sym_name: Name,
        function_type: Type,
        sym_visibility: Option<Name>,
        arg_attrs: Option<List<Attributes>>,
        res_attrs: Option<List<Attributes>>,
    } regions(body)
}

declare_op! {
    [OpDef { verify_in_module: verify_return, ..OpDef::of::<Return>() }]
    /// Returns from a function.
    Terminator "func.return" Return(operands: [Any])
}

declare_op! {
    [OpDef { verify_in_module: verify_call, callee: Some("callee"), ..OpDef::of::<Call>() }]
    /// Calls a function.
    Effectful "func.call" Call(operands: [Any]) { callee: Symbol } -> [results]
}

/// A `func.func` op.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Function(pub Op);

impl Function {
    /// The function that `name` refers to.
    pub fn resolve(module: &Module, symbols: &SymbolTable, name: &str) -> Result<Function> {
        let op = symbols.get(name).filter(|&op| module.is::<FuncOp>(op));
        op.map(Function)
            .ok_or_else(|| error!("refers to @{name}, which is not a function of this module"))
    }

    pub fn name(self, module: &Module) -> &str {
        module.symbol_name(self.0).unwrap_or_default()
    }

    /// The entry block; a declaration has none.
    pub fn body(self, module: &Module) -> Option<Block> {
        module.child_blocks(self.0).next()
    }

    pub fn argument_types(self, module: &Module) -> Vec<Type> {
        self.signature(module).0
    }

    pub fn result_types(self, module: &Module) -> Vec<Type> {
        self.signature(module).1
    }

    fn signature(self, module: &Module) -> (Vec<Type>, Vec<Type>) {
        match module.attributes(self.0).value::<Type>("function_type").as_ref().map(Type::kind) {
            Some(TypeKind::Function { inputs, results }) => (inputs.clone(), results.clone()),
            _ => Default::default(),
        }
    }

    /// Makes the function's type agree with its body, after the body's types have changed.
    pub fn update_type(self, module: &mut Module) {
        if let Some(block) = self.body(module) {
            let ty = Type::function(
                module.types(module.arguments(block)),
                module.types(module.returned(block)),
            );
            module.attributes_mut(self.0).set("function_type", ty);
        }
    }

    /// Hides the function from other modules, so that it can be removed once it is unused.
    pub fn make_private(self, module: &mut Module) {
        module.attributes_mut(self.0).set("sym_visibility", Name::new_static("private"));
    }
}

/// The functions directly in the root module.
pub fn all(module: &Module) -> impl Iterator<Item = Function> + '_ {
    module.ops(module.body()).filter(|&op| module.is::<FuncOp>(op)).map(Function)
}

/// Searches the root module. For many searches, use a [`SymbolTable`].
pub fn find(module: &Module, name: &str) -> Option<Function> {
    all(module).find(|function| function.name(module) == name)
}

/// Adds a public function to the root module; it returns what `body` gives.
pub fn build(
    b: &Builder,
    name: &str,
    argument_types: &[Type],
    body: impl FnOnce(&[Value]) -> Result<Values>,
) -> Result<Function> {
    let region = b.region::<Return>(argument_types, body)?;
    b.check()?;
    let end = Position::End(b.module().body());
    let inside = b.move_to(end);
    let op =
        b.insert(NewOp::new::<FuncOp>(&[]).attribute("sym_name", Name::new(name)).region(region));
    b.move_to(inside);
    let function = Function(op?);
    function.update_type(&mut b.module_mut());
    Ok(function)
}

fn expect_types(what: &str, found: &[Type], expected: &[Type], function: &str) -> Result<()> {
    if found != expected {
        bail!("has the {what} types {found:?}, but @{function} declares {expected:?}");
    }
    Ok(())
}

fn verify_function(module: &Module, op: Op, _: &SymbolTable) -> Result<()> {
    let function = Function(op);
    let ty: Type = module.attributes(op).require("function_type")?;
    let TypeKind::Function { inputs, results } = ty.kind() else {
        bail!("needs a function type, but got {ty}")
    };
    for (name, types) in [("arg_attrs", inputs), ("res_attrs", results)] {
        let count = module
            .attributes(op)
            .value::<List<Attributes>>(name)
            .map_or(types.len(), |list| list.len());
        ensure!(count == types.len(), "needs {} entries in '{name}', but got {count}", types.len());
    }
    let Some(block) = function.body(module) else { return Ok(()) };
    expect_types(
        "argument",
        &module.types::<Vec<_>>(module.arguments(block)),
        inputs,
        function.name(module),
    )
}

fn verify_return(module: &Module, op: Op, _: &SymbolTable) -> Result<()> {
    let Some(parent) = module.parent_op(op).filter(|&parent| module.is::<FuncOp>(parent)) else {
        bail!("must be directly inside a function")
    };
    let (function, returned) = (Function(parent), module.types::<Vec<_>>(module.operands(op)));
    expect_types("operand", &returned, &function.result_types(module), function.name(module))
}

fn verify_call(module: &Module, op: Op, symbols: &SymbolTable) -> Result<()> {
    let Symbol(name) = module.attributes(op).require("callee")?;
    let (inputs, results) = Function::resolve(module, symbols, &name)?.signature(module);
    expect_types("operand", &module.types::<Vec<_>>(module.operands(op)), &inputs, &name)?;
    expect_types("result", &module.types::<Vec<_>>(module.results(op)), &results, &name)
}
