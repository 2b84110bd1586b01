//! The segments of a file: what they say of the frame, of its tables and of each scan.

use super::huffman::{Lengths, PADDING};
use super::tables::ZIGZAG;
use crate::Result;

#[derive(Clone, Default)]
pub struct Frame {
    /// Columns and rows, as in every pair here.
    pub size: [usize; 2],
    pub is_progressive: bool,
    pub components: Vec<Component>,
}

#[derive(Clone, Copy)]
pub struct Component {
    pub id: u8,
    /// The blocks that it has in one coded unit.
    pub sampling: [usize; 2],
    pub quantization: usize,
}

impl Frame {
    /// The size of a coded unit, in blocks of the finest component.
    pub fn unit(&self, axis: usize) -> usize {
        self.components.iter().map(|component| component.sampling[axis]).max().unwrap_or(1)
    }

    pub fn units(&self, axis: usize) -> usize {
        self.size[axis].div_ceil(8 * self.unit(axis))
    }

    /// The samples that a component has if each block gives `side` by `side`.
    pub fn samples(&self, component: usize, axis: usize, side: usize) -> usize {
        let sampling = self.components[component].sampling[axis];
        (self.size[axis] * sampling * side).div_ceil(8 * self.unit(axis))
    }

    /// The blocks of a component, with those that only fill the last units.
    pub fn blocks(&self, component: usize) -> [usize; 2] {
        [0, 1].map(|axis| self.units(axis) * self.components[component].sampling[axis])
    }
}

pub struct Scan {
    pub members: Vec<Member>,
    /// The first and last coefficient, in the order of coding.
    pub band: [usize; 2],
    /// Whether an earlier scan gave the higher bits.
    pub refines: bool,
    /// The lowest bit that it gives.
    pub shift: u32,
}

impl Scan {
    /// Whether it has codes of the class 0, for DC, or 1, for AC.
    pub fn uses_table(&self, class: usize) -> bool {
        if class == 0 { self.band[0] == 0 && !self.refines } else { self.band[1] > 0 }
    }
}

#[derive(Clone, Copy)]
pub struct Member {
    pub component: usize,
    /// The numbers of its DC and AC tables.
    pub codes: [usize; 2],
}

/// A place in a file, and what the segments before it have said.
#[derive(Default)]
pub struct Reader<'a> {
    rest: &'a [u8],
    pub frame: Frame,
    pub quantization: [Option<[u16; 64]>; 4],
    /// For DC and for AC.
    pub codes: [[Option<Lengths>; 4]; 2],
    /// The units between restart markers, or 0.
    pub interval: usize,
    pub is_jfif: bool,
    pub adobe_transform: Option<u8>,
    /// Whether the data has run out before the marker that ends an image.
    pub is_cut_short: bool,
}

const CUT_SHORT: &str = "got a JPEG file that ends in its header";

impl<'a> Reader<'a> {
    /// Reads up to the data of the first scan.
    pub fn open(file: &'a [u8]) -> Result<(Reader<'a>, Scan)> {
        let rest = file.strip_prefix(&[0xff, 0xd8]).ok_or("needs a JPEG file")?;
        let mut reader = Reader { rest, ..Reader::default() };
        let scan = reader.next_scan()?.ok_or(CUT_SHORT)?;
        Ok((reader, scan))
    }

    pub fn next_scan(&mut self) -> Result<Option<Scan>> {
        while let Some((marker, body)) = self.segment() {
            match marker {
                0xc0..=0xc2 => self.read_frame(body, marker == 0xc2)?,
                0xc4 => self.read_codes(body).ok_or("got a JPEG file with a bad Huffman table")?,
                0xc9..=0xcc => return Err("does not support JPEG's arithmetic coding".into()),
                0xc3..=0xcf => return Err("does not support lossless or hierarchical JPEG".into()),
                0xd9 => return Ok(None),
                0xda => return self.read_scan(body).map(Some),
                0xdb => {
                    let read = self.read_quantization(body);
                    read.ok_or("got a JPEG file with a bad quantization table")?;
                }
                0xdd if body.len() == 2 => self.interval = word(body),
                0xe0 if body.len() >= 14 && body.starts_with(b"JFIF\0") => self.is_jfif = true,
                0xee if body.starts_with(b"Adobe") => self.adobe_transform = body.get(11).copied(),
                0x01 | 0xd0..=0xd7 | 0xdc | 0xe0..=0xef | 0xfe => {}
                _ => return Err(format!("got a JPEG file with the stray marker {marker:#x}")),
            }
        }
        self.is_cut_short = true;
        Ok(None)
    }

    /// Replaces `data` with the coded bytes up to the next marker, and their padding.
    pub fn read_coded(&mut self, data: &mut Vec<u8>) {
        data.clear();
        self.skip_to_marker(|bytes| data.extend_from_slice(bytes));
        data.extend([0; PADDING]);
        self.is_cut_short = self.rest.is_empty();
    }

    /// Whether the next marker is a restart marker, which is then dropped.
    pub fn restart(&mut self) -> bool {
        let [0xff, 0xd0..=0xd7, rest @ ..] = self.rest else { return false };
        self.rest = rest;
        true
    }

    fn skip_to_marker(&mut self, mut keep: impl FnMut(&[u8])) {
        while let Some(at) = memchr::memchr(0xff, self.rest) {
            let (before, rest) = self.rest.split_at(at);
            keep(before);
            self.rest = match rest {
                [_, 0, after @ ..] => {
                    keep(&[0xff]);
                    after
                }
                [_] | [_, 0xff, ..] => &rest[1..],
                _ => {
                    self.rest = rest;
                    return;
                }
            };
        }
        keep(std::mem::take(&mut self.rest));
    }

    fn segment(&mut self) -> Option<(u8, &'a [u8])> {
        self.skip_to_marker(|_| {});
        let marker = self.rest.split_off(..2)?[1];
        if let 0x01 | 0xd0..=0xd9 = marker {
            return Some((marker, &[]));
        }
        let length = word(self.rest.split_off(..2)?);
        Some((marker, self.rest.split_off(..length.saturating_sub(2))?))
    }

    fn read_frame(&mut self, body: &[u8], is_progressive: bool) -> Result<()> {
        ensure!(self.frame.components.is_empty(), "got a JPEG file with two frames");
        let (header, rest) = body.split_first_chunk::<6>().ok_or(CUT_SHORT)?;
        let (bits, count) = (header[0], usize::from(header[5]));
        ensure!(bits == 8, "needs JPEG samples of 8 bits, but got {bits}");
        ensure!(
            (1..=4).contains(&count) && rest.len() == 3 * count,
            "got a JPEG frame with {count} components in {} bytes",
            rest.len()
        );
        let size = [word(&header[3..]), word(&header[1..])];
        let [width, height] = size;
        let fits = size.iter().all(|size| (1..=65500).contains(size));
        ensure!(fits, "got a JPEG file of {width} x {height} pixels");
        self.frame = Frame { size, is_progressive, components: Vec::new() };
        for &[id, sampling, quantization] in rest.as_chunks().0 {
            let sampling = halves(sampling);
            let fits = sampling.iter().all(|factor| (1..=4).contains(factor));
            ensure!(fits, "got a JPEG file with the sampling factors {sampling:?}");
            self.frame.components.push(Component {
                id,
                sampling,
                quantization: quantization.into(),
            });
        }
        Ok(())
    }

    fn read_codes(&mut self, mut body: &[u8]) -> Option<()> {
        while let Some(&name) = body.split_off_first() {
            let counts: [u8; 16] = body.split_off(..16)?.try_into().ok()?;
            let total: usize = counts.iter().map(|&count| usize::from(count)).sum();
            let symbols = body.split_off(..total).filter(|_| total <= 256)?.to_vec();
            let [class, number] = halves(name);
            *self.codes.get_mut(class)?.get_mut(number)? = Some(Lengths { counts, symbols });
        }
        Some(())
    }

    fn read_quantization(&mut self, mut body: &[u8]) -> Option<()> {
        while let Some(&name) = body.split_off_first() {
            let ([is_wide, number], mut steps) = (halves(name), [0; 64]);
            for &place in &ZIGZAG[..64] {
                steps[usize::from(place)] = match is_wide {
                    0 => (*body.split_off_first()?).into(),
                    _ => word(body.split_off(..2)?) as u16,
                };
            }
            *self.quantization.get_mut(number)? = Some(steps);
        }
        Some(())
    }

    fn read_scan(&self, body: &[u8]) -> Result<Scan> {
        const BAD: &str = "got a JPEG file with a bad scan header";
        let &[count @ 1..=4, ref listed @ .., first, last, bits] = body else {
            return Err(BAD.into());
        };
        ensure!(listed.len() == 2 * usize::from(count), "{BAD}");
        let (components, mut members) = (&self.frame.components, Vec::<Member>::new());
        for &[id, codes] in listed.as_chunks().0 {
            let is_new = |index| members.iter().all(|member| member.component != index);
            let component = (0..components.len()).find(|&at| components[at].id == id && is_new(at));
            members.push(Member { component: component.ok_or(BAD)?, codes: halves(codes) });
        }
        if !self.frame.is_progressive {
            return Ok(Scan { members, band: [0, 63], refines: false, shift: 0 });
        }
        let [earlier, shift] = halves(bits);
        let has_band =
            if first == 0 { last == 0 } else { (first..64).contains(&last) && count == 1 };
        ensure!(has_band && shift <= 13 && (earlier == 0 || earlier == shift + 1), "{BAD}");
        let band = [first.into(), last.into()];
        Ok(Scan { members, band, refines: earlier != 0, shift: shift as u32 })
    }
}

fn word(bytes: &[u8]) -> usize {
    u16::from_be_bytes([bytes[0], bytes[1]]).into()
}

fn halves(byte: u8) -> [usize; 2] {
    [(byte >> 4).into(), (byte & 15).into()]
}
