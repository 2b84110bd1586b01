//! From a file to its pixels: scans fill a plane for each component, and rows are then mixed.

use std::ops::Range;

use super::colour::{GROUP, Space, luminance};
use super::dct::Inverse;
use super::markers::{Frame, Reader, Scan};
use super::upsample::Plane;
use super::{Block, blocks, scan};
use crate::picture::expect_sane_size;
use crate::{Picture, Result, affordable, zeros};

/// Each scan may visit every block at the cost of a few bytes. Encoders write about ten.
const MOST_SCANS: usize = 1000;

#[derive(Clone, Copy)]
pub struct Decoding {
    /// 1 or 3, or 0 for as many as the file has.
    pub channels: usize,
    /// How many times smaller the result is: 1, 2, 4 or 8.
    pub ratio: usize,
    /// Whether halved colour components are interpolated.
    pub is_smooth: bool,
    /// Whether to use the slower inverse transform.
    pub is_accurate: bool,
    /// Whether what is missing from a file is taken to be grey.
    pub recovers: bool,
    /// Otherwise, the share of the rows that must be there. The others are black.
    pub acceptable_fraction: f32,
    /// The top, left, height and width of the wanted part, after shrinking.
    pub crop: Option<[i64; 4]>,
}

impl Default for Decoding {
    fn default() -> Decoding {
        Decoding {
            channels: 0,
            ratio: 1,
            is_smooth: true,
            is_accurate: false,
            recovers: false,
            acceptable_fraction: 1.0,
            crop: None,
        }
    }
}

/// The rows, columns and components that the header states.
pub fn shape(file: &[u8]) -> Result<[usize; 3]> {
    let Frame { size: [width, height], components, .. } = Reader::open(file)?.0.frame;
    Ok([height, width, components.len()])
}

pub fn decode(file: &[u8], options: Decoding) -> Result<Picture> {
    let (mut reader, scan) = Reader::open(file)?;
    let frame = reader.frame.clone();
    let count = frame.components.len();
    let space = Space::of(&reader).ok_or("cannot decode a JPEG file of 2 components")?;
    let channels = if options.channels == 0 { count.min(3) } else { options.channels };
    ensure!(
        channels == 3 || (channels == 1 && count < 4),
        "cannot give {channels} channels of a JPEG file with {count}"
    );
    let window = Window::new(&frame, &options)?;
    let used = if channels == 1 && space != Space::Rgb { 1 } else { count };
    let targets = (0..used).map(|component| Target::new(&frame, component, &window, &options));
    let mut targets = targets.collect::<Result<Vec<_>>>()?;

    let rows = if frame.is_progressive || scan.members.len() < count {
        read_in_passes(&mut reader, scan, &mut targets, &options)?;
        if reader.is_cut_short { 0 } else { window.rows.end }
    } else {
        read_at_once(&mut reader, &scan, &mut targets, &window, &options)?
    };
    let height = window.rows.len();
    let present = match reader.is_cut_short && !options.recovers {
        true => rows.saturating_sub(window.rows.start).min(height),
        false => height,
    };
    ensure!(
        present > 0 && present as f32 / height as f32 >= options.acceptable_fraction.min(1.0),
        "got a JPEG file that ends after {present} of its {height} rows"
    );
    mix(&targets, &window, present, space, channels)
}

/// The wanted pixels.
struct Window {
    rows: Range<usize>,
    columns: Range<usize>,
    /// The first column of the unit in which `columns` starts.
    origin: usize,
    /// The pixels along the side of a block.
    side: usize,
}

impl Window {
    fn new(frame: &Frame, options: &Decoding) -> Result<Window> {
        let [width, height] = frame.size.map(|size| size.div_ceil(options.ratio));
        expect_sane_size(width, height, frame.components.len())?;
        let crop = options.crop.unwrap_or([0, 0, height as i64, width as i64]);
        let range = |start: i64, length: i64, size: usize| {
            let fits = start >= 0 && length > 0 && start.saturating_add(length) <= size as i64;
            fits.then(|| start as usize..(start + length) as usize).ok_or_else(|| {
                format!("cannot crop {crop:?} from an image of {height} rows and {width} columns")
            })
        };
        let (rows, columns) = (range(crop[0], crop[2], height)?, range(crop[1], crop[3], width)?);
        let side = 8 / options.ratio;
        let origin = columns.start - columns.start % (side * frame.unit(0));
        Ok(Window { rows, columns, origin, side })
    }
}

/// Where the blocks of a component go.
struct Target {
    plane: Plane,
    /// The samples along the side of a block.
    side: usize,
    /// The columns and rows of the blocks that are needed.
    blocks: [Range<usize>; 2],
    /// Made when the component's first scan starts, since tables may be replaced.
    inverse: Option<Inverse>,
}

impl Target {
    fn new(frame: &Frame, component: usize, window: &Window, options: &Decoding) -> Result<Target> {
        let sampling = frame.components[component].sampling;
        let covers = |side: usize| {
            (0..2)
                .all(|axis| (frame.unit(axis) * window.side).is_multiple_of(sampling[axis] * side))
        };
        // A coarse component shrinks less, so that it needs less upsampling.
        let mut side = window.side;
        ensure!(covers(side), "does not support the JPEG sampling factors {sampling:?}");
        while side < 8 && covers(2 * side) {
            side *= 2;
        }
        let factors = [0, 1].map(|axis| frame.unit(axis) * window.side / (sampling[axis] * side));
        let columns = window.origin / factors[0]..window.columns.end.div_ceil(factors[0]);
        let is_wide = frame.samples(component, 0, side) > 2 && columns.len() > 1;
        let is_smooth = options.is_smooth && window.side > 1 && (is_wide || factors[0] == 1);

        let [across, down] = frame.blocks(component);
        let first_row = (window.rows.start / factors[1]).saturating_sub(1);
        let last_row = (window.rows.end - 1) / factors[1] + 1;
        let blocks = [
            columns.start / side..columns.end.div_ceil(side),
            first_row / side..(last_row / side + 1).min(down),
        ];
        let (stride, rows) = (across * side, frame.samples(component, 1, side));
        let samples = vec![128; affordable::<u8>(&[blocks[1].end * side, stride])?];
        let plane = Plane { samples, stride, rows, columns, factors, is_smooth };
        Ok(Target { plane, side, blocks, inverse: None })
    }

    #[inline(always)]
    fn write(&mut self, [x, y]: [usize; 2], block: &Block, is_flat: bool) {
        if let Some(inverse) = &self.inverse
            && self.blocks[0].contains(&x)
            && self.blocks[1].contains(&y)
        {
            let Plane { samples, stride, .. } = &mut self.plane;
            inverse.write(
                block,
                is_flat,
                &mut samples[(y * *stride + x) * inverse.side..],
                *stride,
            );
        }
    }
}

fn prepare(reader: &Reader, scan: &Scan, targets: &mut [Target], options: &Decoding) -> Result<()> {
    for member in &scan.members {
        let number = reader.frame.components[member.component].quantization;
        let steps = reader.quantization.get(number).and_then(Option::as_ref);
        let steps = steps.ok_or("got a JPEG file that lacks a quantization table")?;
        if let Some(Target { inverse, side, .. }) = targets.get_mut(member.component) {
            inverse.get_or_insert_with(|| Inverse::new(steps, *side, options.is_accurate));
        }
    }
    Ok(())
}

/// Reads the only scan, as far as it is needed. Gives the rows of pixels that had data.
fn read_at_once(
    reader: &mut Reader,
    scan: &Scan,
    targets: &mut [Target],
    window: &Window,
    options: &Decoding,
) -> Result<usize> {
    prepare(reader, scan, targets, options)?;
    let tables = scan::tables(reader, scan)?;
    let height = window.side * if scan.members.len() == 1 { 1 } else { reader.frame.unit(1) };
    let needed = (window.rows.end + 1) / height + 1;
    let rows = scan::walk(reader, scan, needed, |bits, carried, member, place| {
        let ([dc, ac], mut block) = (&tables[member], [0; 64]);
        let has_ac = blocks::sequential(bits, [dc, ac], &mut carried.dc[member], &mut block);
        if let Some(target) = targets.get_mut(scan.members[member].component) {
            target.write(place, &block, !has_ac);
        }
    });
    let is_whole = rows * height >= reader.frame.size[1].div_ceil(options.ratio);
    // Smoothing holds a row back until the next unit is there.
    let waits = !is_whole && targets.iter().any(|t| t.plane.is_smooth && t.plane.factors[1] == 2);
    Ok((rows * height).saturating_sub(2 * usize::from(waits)))
}

/// Gathers the coefficients from all scans, and then transforms them.
fn read_in_passes(
    reader: &mut Reader,
    first: Scan,
    targets: &mut [Target],
    options: &Decoding,
) -> Result<()> {
    let frame = reader.frame.clone();
    expect_sane_size(frame.size[0], frame.size[1], 1)?;
    let mut stores = Vec::new();
    for [across, down] in (0..frame.components.len()).map(|component| frame.blocks(component)) {
        stores.push((across, zeros::<i16>(&[down, across, 64])?));
    }
    let (mut next, mut count) = (Some(first), 0);
    while let Some(scan) = next {
        count += 1;
        ensure!(count <= MOST_SCANS, "got a JPEG file with more than {MOST_SCANS} scans");
        prepare(reader, &scan, targets, options)?;
        let tables = scan::tables(reader, &scan)?;
        scan::walk(reader, &scan, usize::MAX, |bits, carried, member, [x, y]| {
            let (across, store) = &mut stores[scan.members[member].component];
            let block = &mut store.as_chunks_mut().0[y * *across + x];
            let ([dc, ac], last) = (&tables[member], &mut carried.dc[member]);
            match scan.band {
                [0, 0] => blocks::dc(bits, dc, &scan, last, block),
                [0, _] => _ = blocks::sequential(bits, [dc, ac], last, block),
                _ if scan.refines => blocks::refine_ac(bits, ac, &scan, &mut carried.ended, block),
                _ => blocks::first_ac(bits, ac, &scan, &mut carried.ended, block),
            }
        });
        next = reader.next_scan()?;
    }
    for (target, (across, store)) in targets.iter_mut().zip(&stores) {
        for (y, row) in store.as_chunks().0.chunks_exact(*across).enumerate() {
            row.iter().enumerate().for_each(|(x, block)| target.write([x, y], block, false));
        }
    }
    Ok(())
}

/// Makes the first `present` rows of the window from the planes. The others are black.
fn mix(
    targets: &[Target],
    window: &Window,
    present: usize,
    space: Space,
    channels: usize,
) -> Result<Picture> {
    let shape = [1, window.rows.len(), window.columns.len(), channels];
    let count = affordable::<u8>(&shape)?;
    let mut samples = Vec::with_capacity(count);
    let kept = window.columns.start - window.origin..window.columns.end - window.origin;
    // Upsampling may overshoot by 3.
    let length = (kept.end + 3).next_multiple_of(GROUP);
    let (mut lines, mut sums) = (vec![vec![0; length]; targets.len()], Vec::new());
    let mut pixels = vec![0; 3 * length + 1];
    for y in window.rows.clone().take(present) {
        for (target, line) in targets.iter().zip(&mut lines) {
            target.plane.upsample(y, &mut sums, line);
        }
        match (channels, &lines[..]) {
            (1, [red, green, blue]) => {
                samples.extend(kept.clone().map(|x| luminance([red[x], green[x], blue[x]])));
            }
            (1, _) => samples.extend_from_slice(&lines[0][kept.clone()]),
            _ => {
                space.to_rgb(&lines, &mut pixels);
                samples.extend_from_slice(&pixels[3 * kept.start..3 * kept.end]);
            }
        }
    }
    samples.resize(count, 0);
    Ok(Picture { shape, samples })
}
