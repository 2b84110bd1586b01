//! The instruction sets that kernels are compiled for, and the choice among them.

use std::sync::OnceLock;

/// An instruction set with kernels of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Isa {
    /// Plain Rust, for any CPU.
    Portable,
    /// 64-bit Arm.
    Neon,
    /// x86-64 with AVX2 and FMA.
    Avx2,
    /// x86-64 with AVX-512F.
    Avx512,
    /// AVX-512's lane count and tile shapes, in plain Rust.
    #[cfg(test)]
    Emulated16,
}

impl Isa {
    /// The best set that this CPU has, or the one named by `TENFOLD_ISA` if the CPU has that.
    pub fn detect() -> Isa {
        static DETECTED: OnceLock<Isa> = OnceLock::new();
        *DETECTED.get_or_init(|| Isa::best_or(std::env::var("TENFOLD_ISA").ok().as_deref()))
    }

    pub(crate) fn best_or(wanted: Option<&str>) -> Isa {
        let available = Isa::available();
        let named = available.iter().find(|isa| Some(isa.name()) == wanted);
        *named.or(available.last()).unwrap_or(&Isa::Portable)
    }

    /// Every set that this CPU has, slowest first.
    pub fn available() -> Vec<Isa> {
        let all = [Isa::Portable, Isa::Neon, Isa::Avx2, Isa::Avx512];
        all.into_iter().filter(|isa| isa.is_available()).collect()
    }

    /// Whether this CPU has the set.
    pub fn is_available(self) -> bool {
        match self {
            Isa::Portable => true,
            #[cfg(test)]
            Isa::Emulated16 => true,
            Isa::Neon => cfg!(target_arch = "aarch64"),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => Isa::Avx2.is_available() && is_x86_feature_detected!("avx512f"),
            #[cfg(not(target_arch = "x86_64"))]
            Isa::Avx2 | Isa::Avx512 => false,
        }
    }

    /// The name that `TENFOLD_ISA` takes.
    pub fn name(self) -> &'static str {
        match self {
            Isa::Portable => "portable",
            Isa::Neon => "neon",
            Isa::Avx2 => "avx2",
            Isa::Avx512 => "avx512",
            #[cfg(test)]
            Isa::Emulated16 => "emulated16",
        }
    }

    /// How many `f32` a vector holds.
    pub fn lanes(self) -> usize {
        match self {
            Isa::Portable | Isa::Neon => 4,
            Isa::Avx2 => 8,
            Isa::Avx512 => 16,
            #[cfg(test)]
            Isa::Emulated16 => 16,
        }
    }

    /// Whether this CPU has adders for such vectors beside its two multiply-add units, as AMD's
    /// have from Zen 3 on.
    pub(crate) fn has_spare_adders(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::x86_64::__cpuid;
            static IS_ZEN: OnceLock<bool> = OnceLock::new();
            let is_zen = || {
                let (vendor, version) = (__cpuid(0).ebx, __cpuid(1).eax);
                let family = (version >> 8 & 0xf) + (version >> 20 & 0xff);
                vendor == u32::from_le_bytes(*b"Auth") && family >= 0x19
            };
            matches!(self, Isa::Avx2 | Isa::Avx512) && *IS_ZEN.get_or_init(is_zen)
        }
        #[cfg(not(target_arch = "x86_64"))]
        false
    }

    /// About how many nanoseconds one core takes for `count` multiply-adds.
    pub(crate) fn multiply_add_nanos(self, count: usize) -> usize {
        count / (5 * self.lanes())
    }
}

/// Evaluates `$body` with the type `$simd` set to the token of `$isa`. Panics unless this CPU has
/// the set, so a kernel chosen here may be called.
macro_rules! with_simd {
    ($isa:expr, $simd:ident => $body:expr) => {{
        let isa: $crate::Isa = $isa;
        assert!(isa.is_available(), "this CPU does not have {}", isa.name());
        match isa {
            #[cfg(target_arch = "x86_64")]
            $crate::Isa::Avx2 => {
                type $simd = $crate::simd::Avx2;
                $body
            }
            #[cfg(target_arch = "x86_64")]
            $crate::Isa::Avx512 => {
                type $simd = $crate::simd::Avx512;
                $body
            }
            #[cfg(target_arch = "aarch64")]
            $crate::Isa::Neon => {
                type $simd = $crate::simd::Neon;
                $body
            }
            #[cfg(test)]
            $crate::Isa::Emulated16 => {
                type $simd = $crate::simd::Portable<16>;
                $body
            }
            _ => {
                type $simd = $crate::simd::Portable<4>;
                $body
            }
        }
    }};
}
pub(crate) use with_simd;
