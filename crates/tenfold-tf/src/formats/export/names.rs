//! Makes names that TensorFlow accepts, each once.

use rustc_hash::FxHashMap;

/// For each name that is taken, the last number that was tried after it.
#[derive(Default)]
pub struct Names(FxHashMap<String, usize>);

impl Names {
    /// `wish`, or the nearest name that is legal and free.
    pub fn fresh(&mut self, wish: &str) -> String {
        let legal = |c: char| if c.is_ascii_alphanumeric() || "_./-".contains(c) { c } else { '_' };
        let mut stem: String = wish.strip_suffix(":0").unwrap_or(wish).chars().map(legal).collect();
        if !stem.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '.') {
            stem.insert(0, 'n');
        }
        let mut name = stem.clone();
        while self.0.contains_key(&name) {
            let number = self.0.entry(stem.clone()).or_default();
            *number += 1;
            name = format!("{stem}_{number}");
        }
        self.0.insert(name.clone(), 0);
        name
    }
}
