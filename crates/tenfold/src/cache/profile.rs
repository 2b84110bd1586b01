//! The choices that `tenfold tune` made on this CPU. They serve every build with the same choices
//! to make, and are never evicted.

use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;

use tenfold_kernels::{Isa, Tuning};

use super::{Folder, Key, folder, key_of};

const EXTENSION: &str = "profile";

/// The kernel choices for one CPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Profile {
    /// The instruction set.
    pub isa: Isa,
    /// The other choices.
    pub tuning: Tuning,
}

impl Default for Profile {
    fn default() -> Profile {
        Profile { isa: Isa::detect(), tuning: Tuning::DEFAULT }
    }
}

impl Profile {
    pub(crate) fn load(folder: &Folder) -> Option<Profile> {
        let key = key();
        let bytes = folder::read(key, &folder.file(key, EXTENSION))?.part(0)?;
        let mut words = std::str::from_utf8(&bytes).ok()?.split(' ');
        let name = words.next()?;
        let isa = Isa::available().into_iter().find(|isa| isa.name() == name)?;
        let mut tuning = Tuning::DEFAULT;
        for choice in Tuning::CHOICES {
            let value = words.next()?.parse().ok().filter(|it| choice.values.contains(it))?;
            *(choice.field)(&mut tuning) = value;
        }
        Some(Profile { isa, tuning })
    }

    pub(crate) fn save(mut self, folder: &Folder) -> io::Result<PathBuf> {
        let values = Tuning::CHOICES.iter().map(|it| format!(" {}", (it.field)(&mut self.tuning)));
        let text = self.isa.name().to_owned() + &String::from_iter(values);
        let key = key();
        let path = folder.file(key, EXTENSION);
        folder.write(key, &[(0, vec![text.as_bytes()])], &path).map(|()| path)
    }
}

/// `TENFOLD_ISA` counts as another CPU.
fn key() -> Key {
    let choices = Vec::from_iter(Tuning::CHOICES.iter().map(|choice| (choice.name, choice.values)));
    key_of((env!("CARGO_PKG_VERSION"), choices, Isa::detect(), cpu_model()))
}

/// The lines that name the first core's model, where the system tells.
fn cpu_model() -> Vec<String> {
    let facts = ["vendor_id", "cpu family", "model", "cache size", "CPU implementer", "CPU part"];
    let file = std::fs::File::open("/proc/cpuinfo").map(|it| BufReader::with_capacity(512, it));
    let lines = file.into_iter().flat_map(BufRead::lines).map_while(Result::ok);
    let first_core = lines.take_while(|line| !line.is_empty());
    first_core.filter(|line| facts.iter().any(|fact| line.starts_with(fact))).collect()
}
