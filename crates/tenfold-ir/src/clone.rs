//! Copies ops, within a module or from another one.

use rustc_hash::FxHashMap;

use crate::{Attributes, Block, Location, Module, Op, OpName, Position, Types, Value, Values};

/// Which value stands for which in a copy.
#[derive(Debug, Clone, Default)]
pub struct ValueMap(FxHashMap<Value, Value>);

impl ValueMap {
    pub fn insert(&mut self, old: Value, new: Value) {
        self.0.insert(old, new);
    }

    pub fn insert_all(&mut self, old: &[Value], new: &[Value]) {
        self.0.extend(old.iter().copied().zip(new.iter().copied()));
    }

    pub fn find(&self, old: Value) -> Option<Value> {
        self.0.get(&old).copied()
    }

    /// What stands for `old`; a value that is not mapped stands for itself.
    pub fn get(&self, old: Value) -> Value {
        self.find(old).unwrap_or(old)
    }

    pub fn get_all(&self, old: &[Value]) -> Values {
        old.iter().map(|&value| self.get(value)).collect()
    }
}

/// An op and its contents, detached from their module so that they can be pasted into any.
struct OpCopy {
    name: OpName,
    operands: Values,
    results: Values,
    result_types: Types,
    attributes: Attributes,
    successors: Vec<Block>,
    location: Location,
    regions: Vec<Vec<BlockCopy>>,
}

struct BlockCopy {
    block: Block,
    arguments: Values,
    argument_types: Types,
    ops: Vec<OpCopy>,
}

/// The pasted ops with the operands and successors of their originals. These are mapped last,
/// because regions of several blocks may use a value before its definition.
#[derive(Default)]
struct Pasted {
    ops: Vec<(Op, Values, Vec<Block>)>,
    blocks: FxHashMap<Block, Block>,
}

impl Module {
    /// Copies `op` to `position`, with operands mapped by `map`, to which its results are added.
    pub fn clone_op(&mut self, op: Op, position: Position, map: &mut ValueMap) -> Op {
        self.paste(self.copy(op), position, map)
    }

    /// Like [`Module::clone_op`], for an op of `source`. `map` must cover all that it uses.
    pub fn import_op(
        &mut self,
        source: &Module,
        op: Op,
        position: Position,
        map: &mut ValueMap,
    ) -> Op {
        self.paste(source.copy(op), position, map)
    }

    fn copy(&self, op: Op) -> OpCopy {
        let copy_block = |&block: &Block| BlockCopy {
            block,
            arguments: self.arguments(block).into(),
            argument_types: self.types(self.arguments(block)),
            ops: self.ops(block).map(|inner| self.copy(inner)).collect(),
        };
        OpCopy {
            name: self.op_name(op).clone(),
            operands: self.operands(op).into(),
            results: self.results(op).into(),
            result_types: self.types(self.results(op)),
            attributes: self.attributes(op).clone(),
            successors: self.successors(op).to_vec(),
            location: self.location(op).clone(),
            regions: self
                .regions(op)
                .iter()
                .map(|&region| self.blocks(region).iter().map(copy_block).collect())
                .collect(),
        }
    }

    fn paste(&mut self, copy: OpCopy, position: Position, map: &mut ValueMap) -> Op {
        let mut pasted = Pasted::default();
        let root = self.paste_unlinked(copy, position, map, &mut pasted);
        for (op, operands, mut successors) in pasted.ops {
            self.set_operands(op, &map.get_all(&operands));
            successors
                .iter_mut()
                .for_each(|block| *block = *pasted.blocks.get(block).unwrap_or(block));
            self.set_successors(op, &successors);
        }
        root
    }

    fn paste_unlinked(
        &mut self,
        copy: OpCopy,
        position: Position,
        map: &mut ValueMap,
        pasted: &mut Pasted,
    ) -> Op {
        let mut regions = Vec::new();
        for blocks in copy.regions {
            let region = self.create_region();
            regions.push(region);
            for old in blocks {
                let block = self.create_block();
                self.append_block(region, block);
                pasted.blocks.insert(old.block, block);
                for (argument, ty) in old.arguments.into_iter().zip(old.argument_types) {
                    map.insert(argument, self.add_argument(block, ty));
                }
                for inner in old.ops {
                    self.paste_unlinked(inner, Position::End(block), map, pasted);
                }
            }
        }
        let op = self.create_op(
            copy.name,
            &[],
            &copy.result_types,
            copy.attributes,
            &regions,
            copy.location,
        );
        self.insert(op, position);
        map.insert_all(&copy.results, self.results(op));
        pasted.ops.push((op, copy.operands, copy.successors));
        op
    }
}
