//! Numbers values and blocks. A region's numbers go on from those of the region around it, so
//! that no name hides another.

use cranelift_entity::SecondaryMap;

use super::Printer;
use crate::{Block, Module, Value};

#[derive(Clone, Copy, Default)]
enum ValueName {
    /// Its definition is not in the module.
    #[default]
    Missing,
    Argument(u32),
    Alone(u32),
    OneOfMany(u32, u32),
}

#[derive(Default)]
pub(super) struct Names {
    values: SecondaryMap<Value, ValueName>,
    blocks: SecondaryMap<Block, u32>,
}

impl Names {
    pub fn of(module: &Module) -> Names {
        let mut names = Names::default();
        let mut pending: Vec<_> =
            module.regions(module.root()).iter().map(|&region| (region, 0, 0)).collect();
        let mut inner = Vec::new();
        while let Some((region, mut next_value, mut next_argument)) = pending.pop() {
            for (number, &block) in (0..).zip(module.blocks(region)) {
                names.blocks[block] = number;
                for &argument in module.arguments(block) {
                    names.values[argument] = match number {
                        0 => ValueName::Argument(take(&mut next_argument)),
                        _ => ValueName::Alone(take(&mut next_value)),
                    };
                }
                for op in module.ops(block) {
                    names.name_results(module.results(op), &mut next_value);
                    inner.extend_from_slice(module.regions(op));
                }
            }
            pending.extend(inner.drain(..).map(|region| (region, next_value, next_argument)));
        }
        names
    }

    fn name_results(&mut self, results: &[Value], next: &mut u32) {
        match results {
            [] => {}
            [only] => self.values[*only] = ValueName::Alone(take(next)),
            _ => {
                let number = take(next);
                for (index, &result) in (0..).zip(results) {
                    self.values[result] = ValueName::OneOfMany(number, index);
                }
            }
        }
    }
}

fn take(counter: &mut u32) -> u32 {
    std::mem::replace(counter, *counter + 1)
}

impl Printer<'_> {
    pub fn value(&mut self, value: Value) {
        match self.names.values[value] {
            ValueName::Missing => self.write("%<undefined>"),
            ValueName::Argument(number) => self.numbered("%arg", number),
            ValueName::Alone(number) => self.numbered("%", number),
            ValueName::OneOfMany(number, index) => {
                self.numbered("%", number);
                self.numbered("#", index);
            }
        }
    }

    /// `%0 = ` or `%0:2 = `, if there are any results.
    pub(super) fn result_names(&mut self, results: &[Value]) {
        let Some(&first) = results.first() else { return };
        match self.names.values[first] {
            ValueName::OneOfMany(number, _) => {
                self.numbered("%", number);
                self.numbered(":", results.len() as u32);
            }
            _ => self.value(first),
        }
        self.write(" = ");
    }

    pub(super) fn block_name(&mut self, block: Block) {
        self.numbered("^bb", self.names.blocks[block]);
    }

    pub(super) fn numbered(&mut self, prefix: &str, number: u32) {
        self.write(prefix);
        self.display(number);
    }
}
