//! The order of the blocks in a scan.

use super::huffman::{Bits, Table};
use super::markers::{Frame, Reader, Scan};
use super::tables::typical_codes;
use crate::Result;

/// What is carried from block to block, until a restart.
#[derive(Default)]
pub struct Carried {
    /// The last DC coefficient of each member.
    pub dc: [i16; 4],
    /// The blocks to come that have no new coefficients.
    pub ended: u32,
}

/// The units of a scan, and the blocks of each.
pub struct Order {
    pub units: [usize; 2],
    /// For each block, its member, that member's blocks in a unit, and its place among them.
    blocks: Vec<(usize, [usize; 2], [usize; 2])>,
}

impl Order {
    pub fn new(frame: &Frame, components: &[usize]) -> Order {
        if let &[alone] = components {
            let units = [0, 1].map(|axis| frame.samples(alone, axis, 1));
            return Order { units, blocks: vec![(0, [1, 1], [0, 0])] };
        }
        let of_member = |(member, &component): (usize, &usize)| {
            let sampling @ [across, down] = frame.components[component].sampling;
            (0..across * down).map(move |at| (member, sampling, [at % across, at / across]))
        };
        let blocks = components.iter().enumerate().flat_map(of_member).collect();
        Order { units: [0, 1].map(|axis| frame.units(axis)), blocks }
    }

    /// The member, column and row of each block of a unit.
    pub fn blocks(&self, unit: usize) -> impl Iterator<Item = (usize, [usize; 2])> {
        let (x, y) = (unit % self.units[0], unit / self.units[0]);
        self.blocks.iter().map(move |&(member, sampling, place)| {
            (member, [x * sampling[0] + place[0], y * sampling[1] + place[1]])
        })
    }
}

/// The DC and AC table of each member. Motion JPEG leaves the typical ones out.
pub fn tables(reader: &Reader, scan: &Scan) -> Result<Vec<[Box<Table>; 2]>> {
    let table = |class: usize, number: usize| match reader.codes[class].get(number) {
        Some(Some(lengths)) if scan.uses_table(class) => Table::new(lengths),
        _ if number < 2 || !scan.uses_table(class) => {
            Table::new(&typical_codes(class == 1, number == 1))
        }
        _ => Err(format!("got a JPEG file without its Huffman table {number}")),
    };
    let pair = |[dc, ac]: [usize; 2]| Ok([table(0, dc)?, table(1, ac)?]);
    scan.members.iter().map(|member| pair(member.codes)).collect()
}

/// Calls `read` for each block in the first `rows` rows of units, with its member and place. A
/// block for which there is no data is skipped. Gives the number of whole rows that had data.
pub fn walk(
    reader: &mut Reader,
    scan: &Scan,
    rows: usize,
    mut read: impl FnMut(&mut Bits, &mut Carried, usize, [usize; 2]),
) -> usize {
    let components: Vec<usize> = scan.members.iter().map(|member| member.component).collect();
    let order = Order::new(&reader.frame, &components);
    let total = order.units[0] * order.units[1].min(rows);
    let interval = if reader.interval == 0 { total } else { reader.interval };
    let (mut data, mut done) = (Vec::new(), 0);
    for first in (0..total).step_by(interval) {
        if first > 0 && !reader.restart() {
            break;
        }
        reader.read_coded(&mut data);
        let (mut bits, mut carried) = (Bits::new(&data), Carried::default());
        for unit in first..total.min(first + interval) {
            for (member, place) in order.blocks(unit) {
                read(&mut bits, &mut carried, member, place);
            }
            if bits.is_overdrawn() {
                break;
            }
            done = unit + 1;
        }
    }
    done / order.units[0]
}
