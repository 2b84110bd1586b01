//! The floating-point modes: subnormals as zero, and rounding towards minus infinity.

use std::marker::PhantomData;

/// Flushes subnormals to zero on this thread, as TensorFlow does, until it is dropped.
///
/// Every kernel that takes a [`Context`](crate::Context) does this itself. Holding a guard around
/// many calls saves them the switch.
#[must_use = "the mode is restored when the guard is dropped"]
pub struct FlushSubnormals {
    _switch: Switch,
}

impl FlushSubnormals {
    /// Switches the mode on.
    #[inline]
    pub fn enable() -> Self {
        Self { _switch: Switch::to(|word| word | mode::FLUSH) }
    }
}

/// Rounds every float result on this thread down, on x86-64 and AArch64, until it is dropped.
#[must_use = "the mode is restored when the guard is dropped"]
pub struct RoundDown {
    _switch: Switch,
}

impl RoundDown {
    /// Switches the mode on.
    #[inline]
    pub fn enable() -> Self {
        Self { _switch: Switch::to(|word| word & !mode::ROUNDING | mode::DOWN) }
    }
}

struct Switch {
    restore: Option<mode::Word>,
    on_this_thread: PhantomData<*const ()>,
}

impl Switch {
    #[inline]
    fn to(change: impl Fn(mode::Word) -> mode::Word) -> Self {
        let before = mode::read();
        let restore = (change(before) != before).then(|| {
            mode::write(change(before));
            before
        });
        Self { restore, on_this_thread: PhantomData }
    }
}

impl Drop for Switch {
    #[inline]
    fn drop(&mut self) {
        if let Some(before) = self.restore {
            mode::write(before);
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod mode {
    use std::arch::asm;

    pub type Word = u32;
    /// MXCSR's flush-to-zero and denormals-are-zero bits.
    pub const FLUSH: Word = 0x8040;
    pub const ROUNDING: Word = 3 << 13;
    pub const DOWN: Word = 1 << 13;

    #[inline]
    pub fn read() -> Word {
        let mut word = 0;
        // SAFETY: writes the four bytes of `word`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut word, options(nostack, preserves_flags)) };
        word
    }

    #[inline]
    pub fn write(word: Word) {
        // SAFETY: the word came from `read`, with other bits for flushing or rounding.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const word, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod mode {
    use std::arch::asm;

    pub type Word = u64;
    /// FPCR's flush-to-zero bit.
    pub const FLUSH: Word = 1 << 24;
    pub const ROUNDING: Word = 3 << 22;
    pub const DOWN: Word = 2 << 22;

    #[inline]
    pub fn read() -> Word {
        let word;
        // SAFETY: only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) word, options(nostack, preserves_flags)) };
        word
    }

    #[inline]
    pub fn write(word: Word) {
        // SAFETY: the word came from `read`, with other bits for flushing or rounding.
        unsafe { asm!("msr fpcr, {}", in(reg) word, options(nostack, preserves_flags)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod mode {
    pub type Word = u32;
    pub const FLUSH: Word = 0;
    pub const ROUNDING: Word = 0;
    pub const DOWN: Word = 0;

    pub fn read() -> Word {
        0
    }

    pub fn write(_: Word) {}
}
