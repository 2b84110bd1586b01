//! Ops whose meaning lies elsewhere: in a function, or in a named target.

use tenfold_ir::func::{self, Function};
use tenfold_ir::{Attribute, Attributes, Builder, List, Module, Name, NewOp, Result, Symbol};
use tenfold_ir::{SymbolTable, Types, Values, ensure, family};

use crate::interpreter::{Data, Run};
use crate::rules::{Rules, Style, op};
use crate::{custom_calls, typing};

family![Composite, CustomCall];

op! {
    /// A named operation that means the same as a call of `decomposition`.
    Effectful "stablehlo.composite" Composite(inputs: [Any]) {
        name: Name,
        composite_attributes: Option<Attributes>,
        decomposition: Symbol,
        version: i32 = 0,
    } regions([composite_regions]) -> [results]
}

impl Rules for Composite {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        let is_qualified =
            self.name.split_once('.').is_some_and(|(a, b)| !a.is_empty() && !b.is_empty());
        ensure!(is_qualified, "needs a name such as \"namespace.op\", but got {:?}", self.name);
        Ok(self.declared.all())
    }

    fn verify_in_module(&self, module: &Module, symbols: &SymbolTable) -> Result<()> {
        let name = &self.decomposition.0;
        let function = Function::resolve(module, symbols, name)?;
        let (given, taken) = (typing::types(&self.inputs), function.argument_types(module));
        ensure!(given == taken, "has the operand types {given:?}, but @{name} takes {taken:?}");
        let (declared, returned) = (&self.declared[..], function.result_types(module));
        ensure!(
            declared == returned,
            "has the result types {declared:?}, but @{name} returns {returned:?}"
        );
        Ok(())
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        run.call(&self.decomposition.0, run.operands.into())
    }

    fn decompose(&self, b: &Builder) -> Result<Option<Values>> {
        let operands: Values = self.inputs.iter().map(|input| input.value).collect();
        let call =
            NewOp::new::<func::Call>(&operands).attribute("callee", self.decomposition.clone());
        b.build(NewOp { declared: self.declared.all(), ..call }).map(Some)
    }
}

op! {
    /// Calls a target that the implementation provides.
    Effectful "stablehlo.custom_call" CustomCall(inputs: [Any]) {
        call_target_name: Name,
        has_side_effect: bool = false,
        backend_config: Option<Attribute>,
        api_version: Option<Attribute>,
        called_computations: Option<List<Symbol>>,
        operand_layouts: Option<Attribute>,
        result_layouts: Option<Attribute>,
        output_operand_aliases: Option<Attribute>,
    } -> [results]
}

impl Rules for CustomCall {
    const STYLE: Style = Style::Raw;

    fn infer(&self) -> Result<Types> {
        let (operands, results) = (&self.operand_layouts, &self.result_layouts);
        ensure!(
            operands.is_some() == results.is_some(),
            "needs layouts for both operands and results, or for neither"
        );
        Ok(self.declared.all())
    }

    fn evaluate(&self, run: &Run) -> Result<Data> {
        run.checked(custom_calls::evaluate(self, run)?)
    }
}
