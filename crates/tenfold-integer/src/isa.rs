//! The inner loops of each instruction set. All that calls them is compiled only once.

use tenfold_kernels::{Isa, Restorer, Saver, Storable};

use crate::elementwise::{self, Elementwise};
use crate::pooling::{self, Rows};
use crate::product::leaves::{Leaves, Quads};
#[cfg(target_arch = "aarch64")]
use crate::simd::neon;
use crate::simd::portable::Portable;
use crate::simd::{Dot, Pairs};
use crate::table::{self, ByteTable};
#[cfg(target_arch = "x86_64")]
use crate::{product::sifted, simd::avx2, simd::avx512};

/// The kernels for an instruction set that this CPU has.
#[derive(Debug)]
pub struct Kernels {
    name: &'static str,
    pub(crate) product: Leaves,
    pub(crate) elementwise: unsafe fn(&Elementwise, [*const u8; 2], usize, *mut u8),
    pub(crate) look_up: unsafe fn(&ByteTable, &[u8], &mut [u8]),
    pub(crate) pool: unsafe fn(&Rows, &mut [u8]),
}

static PORTABLE: Kernels = Kernels::of::<Pairs<Portable<4, 2>>>("portable", None);

#[cfg(target_arch = "x86_64")]
static X86: [Kernels; 4] = [
    Kernels::of::<Pairs<avx2::Avx2>>("avx2", Some(Quads::Sifted(&sifted::avx2::SIEVE))),
    Kernels::of::<avx2::VnniPairs>("avx-vnni", Some(Quads::native::<avx2::VnniQuads>(true))),
    Kernels::of::<Pairs<avx512::Avx512>>("avx512", None),
    Kernels::of::<avx512::VnniPairs>("avx512-vnni", Some(Quads::native::<avx512::VnniQuads>(true))),
];

#[cfg(target_arch = "aarch64")]
static ARM: [Kernels; 2] = [
    Kernels::of::<Pairs<neon::Neon>>("neon", None),
    Kernels::of::<Pairs<neon::Neon>>("neon-dot", Some(Quads::native::<neon::DotQuads>(false))),
];

impl Kernels {
    /// `P` multiplies pairs.
    pub(crate) const fn of<P: Dot>(name: &'static str, quads: Option<Quads>) -> Kernels {
        Kernels {
            name,
            product: Leaves::of::<P>(quads),
            elementwise: elementwise::run::<P::S>,
            look_up: table::look_up_bytes::<P::S>,
            pool: pooling::run::<P::S>,
        }
    }

    /// The fastest kernels with the vectors of `isa`, or with narrower ones.
    pub fn best(isa: Isa) -> &'static Kernels {
        Kernels::up_to(isa).last().unwrap_or(&PORTABLE)
    }

    /// All that this CPU has, slowest first.
    pub(crate) fn up_to(isa: Isa) -> impl Iterator<Item = &'static Kernels> {
        let sets = vector_sets(isa).into_iter();
        [&PORTABLE].into_iter().chain(sets.filter_map(|(set, is_there)| is_there.then_some(set)))
    }

    /// Packed weights belong to the set of this name.
    pub fn name(&self) -> &'static str {
        self.name
    }
}

impl Storable for &'static Kernels {
    fn save(&self, saver: &mut Saver) {
        saver.number(self.name.len());
        self.name.bytes().for_each(|byte| saver.number(byte.into()));
    }

    fn restore(restorer: &mut Restorer) -> Option<Self> {
        let name = Vec::<usize>::restore(restorer)?;
        let is_named = |set: &&Kernels| set.name.bytes().map(usize::from).eq(name.iter().copied());
        Kernels::up_to(*Isa::available().last()?).find(is_named)
    }
}

#[cfg(target_arch = "x86_64")]
fn vector_sets(isa: Isa) -> [(&'static Kernels, bool); 4] {
    let narrow = isa >= Isa::Avx2 && Isa::Avx2.is_available();
    let wide = isa == Isa::Avx512 && isa.is_available() && is_x86_feature_detected!("avx512bw");
    [
        (&X86[0], narrow),
        (&X86[1], narrow && is_x86_feature_detected!("avxvnni")),
        (&X86[2], wide),
        (&X86[3], wide && is_x86_feature_detected!("avx512vnni")),
    ]
}

#[cfg(target_arch = "aarch64")]
fn vector_sets(isa: Isa) -> [(&'static Kernels, bool); 2] {
    let has_dot = std::arch::is_aarch64_feature_detected!("dotprod");
    [(&ARM[0], isa == Isa::Neon), (&ARM[1], isa == Isa::Neon && has_dot)]
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn vector_sets(_: Isa) -> [(&'static Kernels, bool); 0] {
    []
}
