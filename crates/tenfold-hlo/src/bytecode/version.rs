//! StableHLO's version numbers.

use std::fmt;
use std::str::FromStr;

use tenfold_ir::{Error, error};

/// A version of StableHLO, such as 1.9.0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub(super) major: u32,
    minor: u32,
    patch: u32,
}

impl Version {
    /// The first version that had portable artifacts.
    pub const OLDEST: Version = Version::new(0, 9);
    /// The newest version that is read and written.
    pub const CURRENT: Version = Version::new(1, 17);

    pub(super) const fn new(major: u32, minor: u32) -> Version {
        Version { major, minor, patch: 0 }
    }

    /// Whether this version has ops that [`Version::CURRENT`] may lack. Patches add none.
    pub fn is_too_new(self) -> bool {
        Version { patch: 0, ..self } > Version::CURRENT
    }

    /// The newest container format that this version's readers know.
    pub(super) fn container(self) -> u64 {
        match (self.major, self.minor) {
            (0, ..=9) => 0,
            (0, 10..=11) => 1,
            (0, 12..=13) => 3,
            (0, 14) => 4,
            _ => 6,
        }
    }
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Version, Error> {
        let numbers: Option<Vec<u32>> = text.split('.').map(|part| part.parse().ok()).collect();
        match numbers.as_deref() {
            Some(&[major, minor, patch]) => Ok(Version { major, minor, patch }),
            _ if text == "current" => Ok(Version::CURRENT),
            _ => Err(error!("expected a version such as {}, but got '{text}'", Version::CURRENT)),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}
