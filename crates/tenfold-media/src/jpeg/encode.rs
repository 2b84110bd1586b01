//! From pixels to a file, with libjpeg's choices, so that the bytes are TensorFlow's.

use std::array::from_fn;

use wide::i16x8;

use super::colour::luminance;
use super::emit::{Coder, Counter, Sink, Writer};
use super::markers::{Component, Frame, Member, Scan};
use super::scan::Order;
use super::tables::{ZIGZAG, typical_codes, typical_steps};
use super::{Block, dct};
use crate::{Result, affordable};

#[derive(Clone, Copy)]
pub struct Encoding<'a> {
    /// From 0 to 100.
    pub quality: u8,
    pub is_progressive: bool,
    /// Whether to fit the Huffman codes to the image. A progressive file always has that.
    pub optimizes: bool,
    /// Whether colour has half the resolution.
    pub halves_chroma: bool,
    /// The pixels in an inch, or else in a centimetre, across and down.
    pub density: [u16; 2],
    pub is_metric: bool,
    pub xmp: &'a [u8],
}

impl Default for Encoding<'_> {
    fn default() -> Self {
        Encoding {
            quality: 95,
            is_progressive: false,
            optimizes: false,
            halves_chroma: true,
            density: [300, 300],
            is_metric: false,
            xmp: &[],
        }
    }
}

/// Encodes one image of grey or RGB pixels.
pub fn encode(samples: &[u8], shape: [usize; 3], options: Encoding) -> Result<Vec<u8>> {
    let [height, width, channels] = shape;
    ensure!(channels == 1 || channels == 3, "needs 1 or 3 channels, but got {channels}");
    let fits = [width, height].iter().all(|size| (1..=65500).contains(size));
    ensure!(fits, "cannot put {width} x {height} pixels in a JPEG file");
    ensure!(
        options.xmp.len() <= 65504,
        "cannot put {} bytes of XMP in a JPEG file",
        options.xmp.len()
    );
    let unit = if channels == 3 && options.halves_chroma { 2 } else { 1 };
    let component = |index: usize| Component {
        id: index as u8 + 1,
        sampling: [if index == 0 { unit } else { 1 }; 2],
        quantization: index.min(1),
    };
    let components = (0..channels).map(component).collect();
    let frame = Frame { size: [width, height], is_progressive: options.is_progressive, components };

    let mut file = header(&frame, &options);
    let planes =
        (0..channels).map(|component| transform(samples, &frame, component, options.quality));
    let planes = planes.collect::<Result<Vec<_>>>()?;
    for scan in scans(&frame) {
        write_scan(&mut file, &frame, &scan, &planes, options.optimizes || options.is_progressive);
    }
    file.extend([0xff, 0xd9]);
    Ok(file)
}

fn segment(file: &mut Vec<u8>, marker: u8, parts: &[&[u8]]) {
    let body = parts.concat();
    file.extend([[0xff, marker], (body.len() as u16 + 2).to_be_bytes()].as_flattened());
    file.extend(body);
}

fn header(frame: &Frame, options: &Encoding) -> Vec<u8> {
    let mut file = vec![0xff, 0xd8];
    let (unit, density) = (1 + u8::from(options.is_metric), options.density.map(u16::to_be_bytes));
    segment(&mut file, 0xe0, &[b"JFIF\0", &[1, 1, unit], density.as_flattened(), &[0, 0]]);
    if !options.xmp.is_empty() {
        segment(&mut file, 0xe1, &[b"http://ns.adobe.com/xap/1.0/\0", options.xmp]);
    }
    for number in 0..frame.components.len().min(2) as u8 {
        let steps = typical_steps(number == 1, options.quality);
        segment(
            &mut file,
            0xdb,
            &[&[number], &from_fn::<_, 64, _>(|at| steps[usize::from(ZIGZAG[at])])],
        );
    }
    let describe =
        |c: &Component| [c.id, (c.sampling[0] << 4 | c.sampling[1]) as u8, c.quantization as u8];
    let components: Vec<u8> = frame.components.iter().flat_map(describe).collect();
    let [width, height] = frame.size.map(|size| (size as u16).to_be_bytes());
    let parts: [&[u8]; 5] = [&[8], &height, &width, &[frame.components.len() as u8], &components];
    segment(&mut file, if frame.is_progressive { 0xc2 } else { 0xc0 }, &parts);
    file
}

/// The quantized blocks of a component, each in the order of coding.
fn transform(samples: &[u8], frame: &Frame, component: usize, quality: u8) -> Result<Vec<Block>> {
    let [across, down] = [0, 1].map(|axis| frame.samples(component, axis, 1));
    let factor = frame.unit(0) / frame.components[component].sampling[0];
    let divisors = typical_steps(component > 0, quality).map(|step| 8.0 * f32::from(step));
    let mut blocks = Vec::with_capacity(affordable::<Block>(&[down, across])?);
    let (mut lines, mut strip) =
        ([(); 2].map(|()| vec![0; 8 * across * factor]), vec![0; 64 * across]);
    for top in (0..down * 8).step_by(8) {
        for (y, row) in (top..).zip(strip.chunks_exact_mut(8 * across)) {
            let y = y.min(frame.samples(component, 1, 8) - 1) * factor;
            if factor == 1 {
                read_line(samples, frame, component, y, row);
                continue;
            }
            (y..)
                .zip(&mut lines)
                .for_each(|(y, line)| read_line(samples, frame, component, y, line));
            let squares = lines[0].as_chunks::<2>().0.iter().zip(lines[1].as_chunks::<2>().0);
            for (x, (mean, ([a, b], [c, d]))) in row.iter_mut().zip(squares).enumerate() {
                *mean = (a + b + c + d + 1 + (x % 2) as i16) >> 2;
            }
        }
        for x in 0..across {
            let rows = from_fn(|y| i16x8::from_slice_unaligned(&strip[8 * (y * across + x)..]));
            let mut block = dct::forward(rows);
            for (value, divisor) in block.iter_mut().zip(divisors) {
                // Adding 1.5 * 2^23 leaves the nearest integer in the low bits. The nudge, smaller
                // than any fraction that there can be, rounds halves away from zero.
                let quotient = f32::from(*value) / divisor;
                *value = (quotient + 2e-4_f32.copysign(quotient) + 12_582_912.0).to_bits() as i16;
            }
            blocks.push(from_fn(|at| block[usize::from(ZIGZAG[at])]));
        }
    }
    Ok(blocks)
}

/// Fills `line` with the centred samples of one row, repeating the image's edges.
fn read_line(samples: &[u8], frame: &Frame, component: usize, y: usize, line: &mut [i16]) {
    let ([width, height], channels) = (frame.size, frame.components.len());
    let row = &samples[y.min(height - 1) * width * channels..][..width * channels];
    let mut convert = |weights: [i32; 3]| {
        for (to, &[red, green, blue]) in line.iter_mut().zip(row.as_chunks().0) {
            let [red, green, blue] = [red, green, blue].map(i32::from);
            *to =
                ((weights[0] * red + weights[1] * green + weights[2] * blue + 32767) >> 16) as i16;
        }
    };
    match (channels, component) {
        (_, 1) => convert([-11059, -21709, 32768]),
        (_, 2) => convert([32768, -27439, -5329]),
        (1, _) => line.iter_mut().zip(row).for_each(|(to, &gray)| *to = i16::from(gray) - 128),
        _ => (line.iter_mut().zip(row.as_chunks().0))
            .for_each(|(to, &rgb)| *to = i16::from(luminance(rgb)) - 128),
    }
    let edge = line[width - 1];
    line[width..].fill(edge);
}

fn scans(frame: &Frame) -> Vec<Scan> {
    let scan = |components: &[usize], band: [usize; 2], refines: bool, shift: u32| {
        let present = components.iter().filter(|&&component| component < frame.components.len());
        let members = present.map(|&component| Member { component, codes: [component.min(1); 2] });
        Scan { members: members.collect(), band, refines, shift }
    };
    let mut scans = match frame.is_progressive {
        false => vec![scan(&[0, 1, 2], [0, 63], false, 0)],
        true => vec![
            scan(&[0, 1, 2], [0, 0], false, 1),
            scan(&[0], [1, 5], false, 2),
            scan(&[2], [1, 63], false, 1),
            scan(&[1], [1, 63], false, 1),
            scan(&[0], [6, 63], false, 2),
            scan(&[0], [1, 63], true, 1),
            scan(&[0, 1, 2], [0, 0], true, 0),
            scan(&[2], [1, 63], true, 0),
            scan(&[1], [1, 63], true, 0),
            scan(&[0], [1, 63], true, 0),
        ],
    };
    scans.retain(|scan| !scan.members.is_empty());
    scans
}

fn write_scan(
    file: &mut Vec<u8>,
    frame: &Frame,
    scan: &Scan,
    planes: &[Vec<Block>],
    optimizes: bool,
) {
    let counter = optimizes.then(|| code(frame, scan, planes, Counter::default()));
    let (mut writer, mut is_sent) = (Writer::default(), [[false; 2]; 2]);
    let mut members = vec![scan.members.len() as u8];
    for member in &scan.members {
        let mut numbers = [0; 2];
        for class in (0..2).filter(|&class| scan.uses_table(class)) {
            let number = member.codes[class];
            numbers[class] = number as u8;
            if !std::mem::replace(&mut is_sent[class][number], true) {
                let lengths = match &counter {
                    Some(counter) => counter.best_codes([class, number]),
                    None => typical_codes(class == 1, number == 1),
                };
                segment(
                    file,
                    0xc4,
                    &[&[(class << 4 | number) as u8], &lengths.counts, &lengths.symbols],
                );
                writer.learn([class, number], &lengths);
            }
        }
        members.extend([frame.components[member.component].id, numbers[0] << 4 | numbers[1]]);
    }
    let bits = scan.shift | if scan.refines { (scan.shift + 1) << 4 } else { 0 };
    segment(file, 0xda, &[&members, &[scan.band[0] as u8, scan.band[1] as u8, bits as u8]]);
    code(frame, scan, planes, writer).finish(file);
}

fn code<S: Sink>(frame: &Frame, scan: &Scan, planes: &[Vec<Block>], sink: S) -> S {
    let components: Vec<usize> = scan.members.iter().map(|member| member.component).collect();
    let sizes: Vec<_> =
        components.iter().map(|&c| [0, 1].map(|axis| frame.samples(c, axis, 1))).collect();
    let (order, mut coder) = (Order::new(frame, &components), Coder::new(sink, scan));
    // A block that only fills a unit is flat, and as bright as the one before it.
    let mut filler = [0; 64];
    for unit in 0..order.units[0] * order.units[1] {
        for (member, [x, y]) in order.blocks(unit) {
            let [across, down] = sizes[member];
            let is_real = x < across && y < down;
            let block = if is_real { &planes[components[member]][y * across + x] } else { &filler };
            coder.block(member, block);
            filler[0] = block[0];
        }
    }
    coder.finish()
}
