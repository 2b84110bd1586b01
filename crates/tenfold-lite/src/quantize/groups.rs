//! Sets of values that are joined as the ops are gone through.

use rustc_hash::FxHashMap;
use tenfold_ir::Value;

#[derive(Default)]
pub(super) struct Groups {
    leaders: FxHashMap<Value, Value>,
    /// For the leader of each group of several values, all of them.
    members: FxHashMap<Value, Vec<Value>>,
}

impl Groups {
    /// The value that stands for all in the group of `value`.
    pub fn leader(&self, value: Value) -> Value {
        self.leaders.get(&value).copied().unwrap_or(value)
    }

    pub fn members(&self, value: Value) -> Vec<Value> {
        self.members.get(&self.leader(value)).cloned().unwrap_or_else(|| vec![value])
    }

    pub fn join(&mut self, a: Value, b: Value) {
        let leaders = [self.leader(a), self.leader(b)];
        if leaders[0] == leaders[1] {
            return;
        }
        let mut groups = leaders.map(|it| (it, self.members.remove(&it).unwrap_or(vec![it])));
        groups.sort_by_key(|(_, members)| members.len());
        let [(_, few), (leader, mut many)] = groups;
        self.leaders.extend(few.iter().map(|&member| (member, leader)));
        many.extend(few);
        self.members.insert(leader, many);
    }
}
