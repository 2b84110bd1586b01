//! Calls are expanded in place; loops and branches become jumps, with variables for their values.

use tenfold_ir::func::Function;
use tenfold_ir::{Block, Op, Result, Symbol, Value};

use super::{Translator, dense_form};
use crate::graph::{Control, NodeOp};
use crate::view::View;

impl Translator<'_> {
    /// The results of `op`, if it is control flow over values that the arena can hold.
    pub(super) fn control_flow(&mut self, op: Op, inputs: &[View]) -> Result<Option<Vec<View>>> {
        let module = self.module;
        let name = module.name(op);
        let callee = |attribute: &str| {
            let Symbol(name) = module.attributes(op).value(attribute)?;
            let body = Function::resolve(module, &self.symbols, &name).ok()?.body(module)?;
            (!self.open_blocks.contains(&body)).then_some(body)
        };
        let blocks: Vec<Block> = match name {
            "stablehlo.optimization_barrier"
                if self.have_same_types(module.operands(op), module.results(op)) =>
            {
                return Ok(Some(inputs.to_vec()));
            }
            "func.call" => {
                return callee("callee").map(|body| self.block(body, inputs)).transpose();
            }
            "stablehlo.composite" => {
                return callee("decomposition").map(|body| self.block(body, inputs)).transpose();
            }
            "stablehlo.while" | "stablehlo.if" | "stablehlo.case" => {
                module.child_blocks(op).collect()
            }
            _ => return Ok(None),
        };
        let results = module.results(op);
        let is_dense = |&value: &Value| dense_form(module.ty(value)).is_some();
        if !module.operands(op).iter().chain(results).all(is_dense) {
            return Ok(None);
        }
        let same = |values: &[Value]| self.have_same_types(values, results);
        match (name, &blocks[..]) {
            ("stablehlo.while", &[condition, body]) => {
                let states = [
                    module.operands(op),
                    module.arguments(condition),
                    module.arguments(body),
                    module.returned(body),
                ];
                let is_fixed =
                    states.into_iter().all(same) && module.returned(condition).iter().all(is_dense);
                is_fixed.then(|| self.while_loop(op, condition, body, inputs)).transpose()
            }
            _ if !blocks.iter().all(|&block| same(module.returned(block))) => Ok(None),
            ("stablehlo.if", &[on_true, on_false]) => {
                self.branches(op, &inputs[0], &[on_false, on_true]).map(Some)
            }
            _ => self.branches(op, &inputs[0], &blocks).map(Some),
        }
    }

    fn have_same_types(&self, a: &[Value], b: &[Value]) -> bool {
        a.iter()
            .map(|&value| self.module.ty(value))
            .eq(b.iter().map(|&value| self.module.ty(value)))
    }

    fn while_loop(
        &mut self,
        op: Op,
        condition: Block,
        body: Block,
        initial: &[View],
    ) -> Result<Vec<View>> {
        let module = self.module;
        let first_own_node = self.graph.nodes.next_key();
        // A value that the body passes on unchanged needs no variable, so weights stay constants.
        let changes = |index: usize| {
            module.arguments(body)[index] != module.returned(body)[index]
                && initial[index].len() > 0
        };
        let changing: Vec<usize> = (0..initial.len()).filter(|&index| changes(index)).collect();
        let mut state = initial.to_vec();
        for &index in &changing {
            state[index] = self.variable(module.results(op)[index]);
            self.assign(&state[index], &initial[index]);
        }
        let variables = first_own_node..self.graph.nodes.next_key();

        let [start, repeat, exit] = [(); 3].map(|()| self.graph.new_label());
        self.control(Control::Label(start), None);
        let goes_on = self.block(condition, &state)?.pop();
        self.control(Control::Switch(vec![exit, repeat]), goes_on);
        self.control(Control::Label(repeat), None);
        let mut next = self.block(body, &state)?;
        // All variables change at once, so none may be read after the first is assigned.
        for &index in &changing {
            if variables.contains(&next[index].node) {
                next[index] = self.graph.copy(&next[index]);
            }
        }
        changing.iter().for_each(|&index| self.assign(&state[index], &next[index]));
        self.control(Control::Jump(start), None);
        self.control(Control::Label(exit), None);
        Ok(state)
    }

    fn branches(&mut self, op: Op, index: &View, blocks: &[Block]) -> Result<Vec<View>> {
        let results: Vec<View> =
            self.module.results(op).iter().map(|&result| self.variable(result)).collect();
        let labels: Vec<_> = blocks.iter().map(|_| self.graph.new_label()).collect();
        let end = self.graph.new_label();
        self.control(Control::Switch(labels.clone()), Some(index.clone()));
        for (&block, label) in blocks.iter().zip(labels) {
            self.control(Control::Label(label), None);
            let returned = self.block(block, &[])?;
            results
                .iter()
                .zip(&returned)
                .for_each(|(variable, value)| self.assign(variable, value));
            self.control(Control::Jump(end), None);
        }
        self.control(Control::Label(end), None);
        Ok(results)
    }

    fn variable(&mut self, like: Value) -> View {
        self.node_of_type(NodeOp::Variable, None, self.module.ty(like))
    }

    fn assign(&mut self, variable: &View, value: &View) {
        self.graph.add_opaque(NodeOp::Assign(variable.node), [value.clone()]);
    }

    fn control(&mut self, control: Control, input: Option<View>) {
        self.graph.add_opaque(NodeOp::Control(control), input);
    }
}
