//! The powers of two that bring all rows and columns of a weight to one magnitude.

use std::ptr::null;
use std::sync::{Mutex, OnceLock};

use super::pays;
use super::stage::{inverse, power_of_two};
use crate::Context;
use crate::isa::with_simd;
use crate::matmul::block::Rhs;
use crate::matmul::tile::Kernels;
use crate::simd::{Simd, Vector};
use crate::threads::part;

/// A weight is negligible below this share of its column's mean magnitude.
const NEGLIGIBLE: f32 = 1.0 / 1024.0;
/// Each result of a pair carries the rounding of both its inputs. A column that ignores more than
/// this share of its inputs, as in a filter bank, could be lost beside them, so it is never paired.
const MOST_NEGLIGIBLE: f32 = 0.25;
/// Panels that are measured apart. Sums are added in this order, whatever the threads.
const PARTS: usize = 8;

/// A weight's scales, found when a product first needs them.
#[derive(Default)]
pub(crate) struct Balance {
    factors: OnceLock<Option<Factors>>,
}

struct Factors {
    depths: Vec<f32>,
    inverse_depths: Vec<f32>,
    columns: Vec<f32>,
}

crate::storable!(Balance { factors });
crate::storable!(Factors { depths, inverse_depths, columns });

/// Weight `(k, j)` is about as large as `depths[k] * columns[j]`. All are null or none is.
#[derive(Clone, Copy)]
pub(crate) struct Scales {
    pub(super) depths: *const f32,
    pub(super) inverse_depths: *const f32,
    pub(super) columns: *const f32,
}

impl Scales {
    pub const NONE: Scales = Scales { depths: null(), inverse_depths: null(), columns: null() };

    #[inline]
    pub fn is_some(&self) -> bool {
        !self.columns.is_null()
    }

    /// Those of the block that starts at `depth` and `column`.
    #[inline]
    pub fn at(self, depth: usize, column: usize) -> Scales {
        if !self.is_some() {
            return self;
        }
        Scales {
            depths: self.depths.wrapping_add(depth),
            inverse_depths: self.inverse_depths.wrapping_add(depth),
            columns: self.columns.wrapping_add(column),
        }
    }
}

impl Balance {
    /// The packed weight that this belongs to, for a product of these rows, depth and columns.
    #[inline]
    pub fn panels(
        &self,
        context: &Context,
        kernels: &Kernels,
        packed: &[f32],
        [rows, depth, columns]: [usize; 3],
    ) -> Rhs {
        let rhs = Rhs::packed(kernels, packed.as_ptr(), depth, columns);
        if !pays([rows, columns], depth) || !context.tuning().pairs_terms(context.isa()) {
            return rhs;
        }
        let whole = &packed[..columns / kernels.panel * rhs.panel_stride];
        self.factors.get_or_init(|| measure(context, kernels, whole, depth));
        Rhs { scales: self.known_scales([rows, depth, columns]), ..rhs }
    }

    /// The scales for such a product, if it pays and they have been found.
    #[inline]
    pub fn known_scales(&self, [rows, depth, columns]: [usize; 3]) -> Scales {
        match self.factors.get() {
            Some(Some(factors)) if pays([rows, columns], depth) => Scales {
                depths: factors.depths.as_ptr(),
                inverse_depths: factors.inverse_depths.as_ptr(),
                columns: factors.columns.as_ptr(),
            },
            _ => Scales::NONE,
        }
    }
}

/// The scales of whole panels, unless they are not fit for pairing.
fn measure(context: &Context, kernels: &Kernels, packed: &[f32], depth: usize) -> Option<Factors> {
    let panel_len = depth * kernels.panel;
    let parts: [Mutex<Option<Measured>>; PARTS] = Default::default();
    context.parallel_for(PARTS, &|index, _| {
        let panels = part(packed.len() / panel_len, PARTS, index);
        let panels = &packed[panels.start * panel_len..panels.end * panel_len];
        // SAFETY: `with_simd` vouches for the CPU.
        let measured = with_simd!(context.isa(), S => unsafe {
            S::run(#[inline(always)] |s| measure_panels(s, panels, depth))
        });
        *parts[index].lock().unwrap_or_else(|poisoned| poisoned.into_inner()) = measured;
    });
    let (mut columns, mut depths) = (Vec::new(), vec![0.0; depth]);
    for measured in parts {
        let measured = measured.into_inner().ok()??;
        columns.extend(measured.columns);
        depths.iter_mut().zip(measured.row_sums).for_each(|(sum, part)| *sum += part);
    }
    depths.iter_mut().for_each(|sum| *sum = power_of_two(*sum / columns.len() as f32));
    let inverse_depths = depths.iter().map(|&scale| inverse(scale)).collect();
    Some(Factors { depths, inverse_depths, columns })
}

struct Measured {
    columns: Vec<f32>,
    /// Of the magnitudes, each over its column's scale.
    row_sums: Vec<f32>,
}

#[inline(always)]
fn measure_panels<S: Simd>(s: S, panels: &[f32], depth: usize) -> Option<Measured> {
    let width = S::PANEL_VECTORS * S::LANES;
    let mut columns = vec![0.0; panels.len() / depth];
    let mut row_sums = vec![0.0; depth * S::LANES];
    let mut negligible = vec![0.0; S::LANES];
    for (panel, scales) in panels.chunks_exact(depth * width).zip(columns.chunks_exact_mut(width)) {
        for (vector, scales) in scales.chunks_exact_mut(S::LANES).enumerate() {
            // SAFETY: each access is a whole vector of `panel`, or of a slice of that length.
            unsafe {
                let magnitude = |k: usize| panel.as_ptr().add(k * width + vector * S::LANES);
                let mut sums = [s.zero(); 2];
                for k in 0..depth {
                    sums = [sums[1], sums[0] + s.abs(s.load(magnitude(k)))];
                }
                let mean = (sums[0] + sums[1]) / s.splat(depth as f32);
                s.store(scales.as_mut_ptr(), mean);
                // Within these bounds no scale, or product of scales, leaves the normal numbers.
                if !scales.iter().all(|&mean| mean == 0.0 || (1e-18..1e18).contains(&mean)) {
                    return None;
                }
                let scale = s.map_lanes(mean, power_of_two);
                s.store(scales.as_mut_ptr(), scale);
                let (factor, small) = (s.map_lanes(scale, inverse), mean * s.splat(NEGLIGIBLE));
                let mut count = s.zero();
                for (k, sum) in row_sums.chunks_exact_mut(S::LANES).enumerate() {
                    let value = s.abs(s.load(magnitude(k)));
                    count = count + S::V::select(value.less(small), s.splat(1.0), s.zero());
                    s.store(sum.as_mut_ptr(), value.mul_add(factor, s.load(sum.as_ptr())));
                }
                s.store(negligible.as_mut_ptr(), count);
            }
            if negligible.iter().any(|&count| count > MOST_NEGLIGIBLE * depth as f32) {
                return None;
            }
        }
    }
    let row_sums = row_sums.chunks_exact(S::LANES).map(|lanes| lanes.iter().sum()).collect();
    Some(Measured { columns, row_sums })
}
