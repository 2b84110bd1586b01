//! What an exported `@main` takes and gives beyond the function's own arrays.

use tenfold_ir::func::{self, Function};
use tenfold_ir::{Builder, DType, Module, Name, NewOp, Result, Symbol, Type, TypeKind, Value};
use tenfold_ir::{Values, ensure, error, verify};

use crate::{Build, custom_calls, ops, passes};

/// How a module that JAX exported is called.
#[derive(Debug, Clone)]
pub struct Convention {
    /// The first argument of a module that serves several platforms.
    pub platform_index: Option<usize>,
    /// How many tokens come next among the arguments, and first among the results. Those that
    /// have the type of a token need not be counted.
    pub effects: usize,
    /// The function's arguments that the module does not take, by ascending position.
    pub dropped_arguments: Vec<(usize, Type)>,
    pub checks_shapes: bool,
}

impl Convention {
    /// Chooses the CPU if it is among several `platforms`, or else the first.
    pub fn platform_index(platforms: &[impl AsRef<[u8]>]) -> Option<usize> {
        let cpu = platforms.iter().position(|name| name.as_ref().eq_ignore_ascii_case(b"cpu"));
        (platforms.len() > 1).then(|| cpu.unwrap_or(0))
    }

    /// Gives a verified module a `@main` that takes and gives just the function's own arrays.
    pub fn apply(&self, module: &mut Module) -> Result<()> {
        let inner = func::find(module, "main").ok_or_else(|| error!("the module has no @main"))?;
        if !self.checks_shapes {
            custom_calls::remove_assertions(module);
        }
        // JAX counts on XLA's rule for a window that is partly outside, not the specification's.
        for op in module.walk(module.root()) {
            if module.is::<ops::Scatter>(op) {
                module.attributes_mut(op).set("tenfold.whole_windows", true);
            }
        }
        let parameters = inner.argument_types(module);
        let tokens = parameters.iter().filter(|ty| *ty.kind() == TypeKind::Token).count();
        let tokens = tokens.max(self.effects);
        let hidden = usize::from(self.platform_index.is_some()) + tokens;
        if hidden == 0 && self.dropped_arguments.is_empty() {
            return Ok(());
        }
        let (hidden, arrays) = (parameters.split_at_checked(hidden))
            .ok_or_else(|| error!("@main needs at least {hidden} arguments"))?;
        let (mut types, mut is_kept) = (Vec::new(), Vec::new());
        let (mut arrays, mut dropped) = (arrays.iter(), self.dropped_arguments.iter().peekable());
        loop {
            let unused = dropped.next_if(|(position, _)| *position == types.len());
            let Some(ty) = unused.map(|(_, ty)| ty).or_else(|| arrays.next()) else { break };
            types.push(ty.clone());
            is_kept.push(unused.is_none());
        }
        ensure!(dropped.next().is_none(), "@main has fewer arguments than the export lists");

        let (callee, declared) = (make_private(module, inner), inner.result_types(module).into());
        module.edit(|b| {
            func::build(b, "main", &types, |all| {
                let mut arguments = self.hidden_arguments(b, hidden)?;
                arguments
                    .extend(all.iter().zip(is_kept).filter_map(|(&x, keep)| keep.then_some(x)));
                let call = NewOp::new::<func::Call>(&arguments).attribute("callee", callee);
                Ok(b.build(NewOp { declared, ..call })?.into_iter().skip(tokens).collect())
            })
        })?;
        verify(module)?;
        // This drops the code for other platforms, whose custom calls may be unknown.
        if self.platform_index.is_some() { passes::refine_shapes(module) } else { Ok(()) }
    }

    fn hidden_arguments(&self, b: &Builder, types: &[Type]) -> Result<Values> {
        let argument = |(index, ty): (usize, &Type)| -> Result<Value> {
            let dtype = ty.dtype().unwrap_or(DType::I32);
            match self.platform_index.filter(|_| index == 0) {
                Some(platform) => b.scalar(dtype, platform).finish(),
                // Older exports have an empty tensor for a token.
                None if ty.is_tensor() => b.full(dtype, [0], 0).finish(),
                None => b.build_one(NewOp::new::<ops::CreateToken>(&[])),
            }
        };
        types.iter().enumerate().map(argument).collect()
    }
}

/// Frees the name of `main`, and gives its new one.
fn make_private(module: &mut Module, main: Function) -> Symbol {
    let mut name = String::from("exported_main");
    while func::find(module, &name).is_some() {
        name.push('_');
    }
    module.attributes_mut(main.0).set("sym_name", Name::new(&name));
    main.make_private(module);
    Symbol(name.into())
}
