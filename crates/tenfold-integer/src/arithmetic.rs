//! What the kernels compute, one element at a time.

/// An element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    I8,
    U8,
    I16,
    I32,
    I64,
}

impl Kind {
    /// In bytes.
    pub fn width(self) -> usize {
        match self {
            Kind::I8 | Kind::U8 => 1,
            Kind::I16 => 2,
            Kind::I32 => 4,
            Kind::I64 => 8,
        }
    }

    /// The least and greatest value.
    pub fn range(self) -> [i64; 2] {
        let unused = 64 - 8 * self.width();
        if self == Kind::U8 { [0, 255] } else { [i64::MIN >> unused, i64::MAX >> unused] }
    }

    pub fn holds(self, value: i64) -> bool {
        let [low, high] = self.range();
        (low..=high).contains(&value)
    }

    /// The value of this type that has the low bits of `value`.
    pub fn wrap(self, value: i64) -> i64 {
        let unused = 64 - 8 * self.width();
        if self == Kind::U8 { value & 0xff } else { value << unused >> unused }
    }

    /// `source` must point to an element.
    #[cfg(test)]
    pub(crate) unsafe fn read(self, source: *const u8) -> i64 {
        // SAFETY: the caller vouches for the element.
        unsafe {
            match self {
                Kind::I8 => source.cast::<i8>().read().into(),
                Kind::U8 => source.read().into(),
                Kind::I16 => source.cast::<i16>().read_unaligned().into(),
                Kind::I32 => source.cast::<i32>().read_unaligned().into(),
                Kind::I64 => source.cast::<i64>().read_unaligned(),
            }
        }
    }

    /// Writes `element(index)`, wrapped, for each index below `count`. `target` must have room.
    #[inline(always)]
    pub(crate) unsafe fn write(
        self,
        target: *mut u8,
        count: usize,
        element: impl Fn(usize) -> i64,
    ) {
        macro_rules! each {
            ($t:ty) => {
                for index in 0..count {
                    // SAFETY: the caller vouches for the room.
                    unsafe { target.cast::<$t>().add(index).write_unaligned(element(index) as $t) }
                }
            };
        }
        match self {
            Kind::I8 | Kind::U8 => each!(u8),
            Kind::I16 => each!(i16),
            Kind::I32 => each!(i32),
            Kind::I64 => each!(i64),
        }
    }
}

/// Stored integers that each stand for `stored - zero`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Centred {
    pub kind: Kind,
    pub zero: i32,
}

impl Centred {
    /// The zero point once an unsigned byte has had its top bit flipped, which makes it signed.
    pub(crate) fn signed_zero(self) -> i32 {
        self.zero - i32::from(self.flip())
    }

    /// The bits to flip to make a stored byte signed.
    pub(crate) fn flip(self) -> u8 {
        if self.kind == Kind::U8 { 0x80 } else { 0 }
    }
}

/// `(x * multiplier + offsets[x >= 0]) >> shift` in 64 bits, which is how a sum changes its scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scaling {
    pub multiplier: i64,
    pub offsets: [i64; 2],
    /// Below 64.
    pub shift: u32,
}

impl Scaling {
    pub const IDENTITY: Scaling = Scaling { multiplier: 1, offsets: [0, 0], shift: 0 };

    #[inline(always)]
    pub fn apply(self, x: i64) -> i64 {
        let offset = if x < 0 { self.offsets[0] } else { self.offsets[1] };
        x.wrapping_mul(self.multiplier).wrapping_add(offset) >> self.shift
    }

    /// Whether, for an `x` of 32 bits, the result is in the high half of a sum that cannot wrap.
    pub(crate) fn fits_lanes(self) -> bool {
        Kind::I32.holds(self.multiplier)
            && self.offsets.iter().all(|offset| offset.unsigned_abs() < 1 << 62)
            && (32..64).contains(&self.shift)
    }

    /// Whether the offset for `x >= 0` gives the right result for every `x`, after `narrowing`.
    /// After a ReLU, it does.
    pub(crate) fn needs_one_offset(self, narrowing: Narrowing) -> bool {
        let [below, above] = self.offsets;
        let is_cut = |offset: i64| {
            (offset - self.multiplier) >> self.shift <= narrowing.low.saturating_sub(narrowing.zero)
        };
        below == above || (self.multiplier >= 0 && is_cut(below) && is_cut(above))
    }

    /// The multiplier, the shift of the high half, and the halves of each offset.
    pub(crate) fn words(self) -> [i32; 6] {
        let [below, above] = self.offsets;
        [self.multiplier, i64::from(self.shift) - 32, below, below >> 32, above, above >> 32]
            .map(|word| word as i32)
    }
}

/// `clamp(x + zero, low, high)` as a `kind`, which holds both bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Narrowing {
    pub kind: Kind,
    pub zero: i64,
    pub low: i64,
    pub high: i64,
}

impl Narrowing {
    /// It only saturates.
    pub fn to(kind: Kind) -> Narrowing {
        let [low, high] = kind.range();
        Narrowing { kind, zero: 0, low, high }
    }

    #[inline(always)]
    pub fn apply(self, x: i64) -> i64 {
        x.wrapping_add(self.zero).max(self.low).min(self.high)
    }

    /// The same for vectors, if its numbers fit their lanes.
    pub(crate) fn bounds(self) -> Option<Bounds> {
        let lane = if self.kind.width() == 1 { Kind::I16 } else { Kind::I32 };
        let fit = |value: Option<i64>| Some(value.filter(|&value| lane.holds(value))? as i32);
        (self.low <= self.high && self.kind != Kind::I64).then_some(())?;
        Some(Bounds {
            low: fit(self.low.checked_sub(self.zero))?,
            high: fit(self.high.checked_sub(self.zero))?,
            zero: fit(Some(self.zero))?,
        })
    }
}

/// `clamp(x, low, high) + zero`. For a result in bytes, all three fit 16 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bounds {
    pub low: i32,
    pub high: i32,
    pub zero: i32,
}

impl Bounds {
    #[inline(always)]
    pub fn apply(self, x: i32) -> i64 {
        (x.max(self.low).min(self.high) + self.zero).into()
    }
}
