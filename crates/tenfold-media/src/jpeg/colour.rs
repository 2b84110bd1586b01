//! From the components of a file to grey or RGB.

use bytemuck::cast;
use wide::{i16x8, u8x16};

use super::dct::{narrow, weigh};
use super::markers::Reader;

/// Lines are converted in groups of this many pixels.
pub const GROUP: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Gray,
    YCbCr,
    Rgb,
    /// Adobe's programs store each ink inverted.
    Cmyk {
        is_adobe: bool,
    },
    Ycck,
}

impl Space {
    pub fn of(reader: &Reader) -> Option<Space> {
        let ids: Vec<u8> = reader.frame.components.iter().map(|component| component.id).collect();
        Some(match (ids.len(), reader.adobe_transform) {
            (1, _) => Space::Gray,
            (3, _) if reader.is_jfif => Space::YCbCr,
            (3, Some(0)) => Space::Rgb,
            (3, None) if ids == b"RGB" => Space::Rgb,
            (3, _) => Space::YCbCr,
            (4, transform @ (None | Some(0))) => Space::Cmyk { is_adobe: transform.is_some() },
            (4, _) => Space::Ycck,
            _ => return None,
        })
    }

    /// `lines` have whole groups, and `pixels` one byte to spare.
    pub fn to_rgb(self, lines: &[Vec<u8>], pixels: &mut [u8]) {
        if let Space::YCbCr | Space::Ycck = self {
            from_ycc(&lines[0], &lines[1], &lines[2], pixels);
        }
        let pixels = pixels.as_chunks_mut::<3>().0.iter_mut().enumerate();
        let stored = |x: usize| [lines[0][x], lines[1][x], lines[2][x]];
        let darken = |light: u8, by: u8| (u16::from(light) * u16::from(by) / 255) as u8;
        match self {
            Space::YCbCr => {}
            Space::Gray => pixels.for_each(|(x, pixel)| *pixel = [lines[0][x]; 3]),
            Space::Rgb => pixels.for_each(|(x, pixel)| *pixel = stored(x)),
            Space::Ycck => {
                pixels.for_each(|(x, pixel)| *pixel = pixel.map(|v| darken(!v, lines[3][x])))
            }
            Space::Cmyk { is_adobe } => {
                let light = |ink: u8| if is_adobe { ink } else { !ink };
                let black = |x: usize| light(lines[3][x]);
                pixels
                    .for_each(|(x, pixel)| *pixel = stored(x).map(|v| darken(light(v), black(x))));
            }
        }
    }
}

pub fn luminance(rgb: [u8; 3]) -> u8 {
    let [red, green, blue] = rgb.map(u32::from);
    ((19595 * red + 38470 * green + 7471 * blue + (1 << 15)) >> 16) as u8
}

fn from_ycc(y: &[u8], cb: &[u8], cr: &[u8], pixels: &mut [u8]) {
    let [y, cb, cr] = [y, cb, cr].map(|line| line.as_chunks::<GROUP>().0);
    for (group, ((&y, &cb), &cr)) in y.iter().zip(cb).zip(cr).enumerate() {
        let (y, cb, cr) = (u8x16::new(y), u8x16::new(cb), u8x16::new(cr));
        let (low, high) = (i16x8::from_u8x16_low, i16x8::from_u8x16_high);
        let (low, high) = (mix(low(y), low(cb), low(cr)), mix(high(y), high(cb), high(cr)));
        let channel = |at: usize| u8x16::narrow_i16x8(low[at], high[at]);
        let (red, green, blue) = (channel(0), channel(1), channel(2));
        let zip = |a, b| [u8x16::unpack_low(a, b), u8x16::unpack_high(a, b)];
        let (outer, inner) = (zip(red, blue), zip(green, green));
        let words: [[u8; 4]; GROUP] = cast([zip(outer[0], inner[0]), zip(outer[1], inner[1])]);
        // Each pixel overwrites the fourth byte of the one before it.
        let pixels = &mut pixels[3 * GROUP * group..][..3 * GROUP + 1];
        for (at, word) in words.iter().enumerate() {
            pixels[3 * at..][..4].copy_from_slice(word);
        }
    }
}

/// BT.601, with factors of 16 bits whose whole parts are added separately.
#[inline(always)]
fn mix(y: i16x8, cb: i16x8, cr: i16x8) -> [i16x8; 3] {
    let (cb, cr) = (cb - i16x8::splat(128), cr - i16x8::splat(128));
    let times = |x: i16x8, factor: i16| {
        (i16x8::mul_keep_high(x + x, i16x8::splat(factor)) + i16x8::splat(1)) >> 1
    };
    let green = y - cr + narrow::<16>(weigh(cb, -22554, cr, 18734));
    [y + cr + times(cr, 26345), green, y + cb + cb + times(cb, -14942)]
}
