//! CSV that is read row by row. Its first lines tell the separator and the header.

use std::io::{self, Read};
use std::rc::Rc;

use csv::StringRecord;
use tenfold_ir::{DType, Result, ensure, error};

use super::binding::Binding;
use super::record::Record;
use super::source::{Stream, peek, unreadable};
use crate::inputs::csv::{self as whole_file, SEPARATORS};

const SAMPLE: u64 = 1 << 16;
/// How many rows of titles and comments may stand above a header.
const MOST_TITLES: usize = 32;

pub(super) struct Table {
    reader: csv::Reader<Stream>,
    layout: Layout,
}

pub(in crate::inputs) struct Layout {
    pub separator: u8,
    /// Values start on this line or after it.
    pub first_line: u64,
    /// The columns that hold values. Those after them must be blank.
    pub columns: std::ops::Range<usize>,
    pub header: Option<Rc<[String]>>,
    /// Whether spaces after a separator belong to it, as they do in the header.
    pub is_spaced: bool,
}

fn reader<R: Read>(text: R, separator: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .from_reader(text)
}

impl Table {
    pub fn open(text: Stream, binding: &Binding) -> Result<Table> {
        let text = UnixLines { text: Box::new(text.chain(&b"\n"[..])), after_return: false };
        let (mut sample, text) = peek(Box::new(text), SAMPLE).map_err(unreadable)?;
        let lines = sample.iter().rposition(|&byte| byte == b'\n');
        sample.truncate(lines.map_or(sample.len(), |end| end + 1));
        let sample = String::from_utf8_lossy(&sample);
        let layout = match (named_layout(&sample, binding), binding.only_target()) {
            (Some(layout), _) => layout,
            (None, Some(target)) => {
                let layout = whole_file::Table::parse(&sample)?.layout(&target)?;
                if target.dtype == DType::String {
                    target
                        .note("reading the first row as values, since it does not name the input");
                }
                layout
            }
            (None, None) => {
                let line = sample.lines().next().unwrap_or_default();
                return Err(binding.unmatched(&format!("the first line is {line:.200?}")));
            }
        };
        Ok(Table { reader: reader(text, layout.separator), layout })
    }

    /// The next row that is not blank. `line` becomes the line that it starts on.
    pub fn next(&mut self, line: &mut Option<u64>) -> Result<Option<Record>> {
        let (mut record, layout) = (csv::ByteRecord::new(), &self.layout);
        let is_blank = |field: &[u8]| field.trim_ascii().is_empty();
        loop {
            let has_read = self.reader.read_byte_record(&mut record);
            if !has_read.map_err(|cause| error!("cannot read the CSV: {cause}"))? {
                return Ok(None);
            }
            let breaks = record.as_slice().iter().filter(|&&byte| byte == b'\n').count() as u64;
            let start = self.reader.position().line().saturating_sub(1 + breaks).max(1);
            *line = Some(start);
            let is_empty_text = record.len() == 1 && record[0].is_empty();
            if start >= layout.first_line && (is_empty_text || !record.iter().all(is_blank)) {
                break;
            }
        }
        let record = StringRecord::from_byte_record(record)
            .map_err(|_| error!("the text is not UTF-8").help("save the file as CSV in UTF-8"))?;
        let cells = record.iter().filter(|cell| layout.separator != b' ' || !cell.is_empty());
        let mut cells: Vec<String> = cells
            .map(|cell| if layout.is_spaced { cell.trim_start() } else { cell }.into())
            .collect();
        let (found, width) = (cells.len(), layout.columns.end);
        let fits = found >= width && cells[width..].iter().all(|cell| is_blank(cell.as_bytes()));
        ensure!(fits, "expected {width} values, as in the rows before, but found {found}");
        cells.truncate(width);
        cells.drain(..layout.columns.start);
        Ok(Some(Record::Cells(layout.header.clone(), cells)))
    }
}

/// The layout whose header names the most inputs, in any case, if any names one.
fn named_layout(sample: &str, binding: &Binding) -> Option<Layout> {
    let (columns, mut best) = (binding.columns(), None::<(usize, Layout)>);
    for separator in [b','].into_iter().chain(SEPARATORS).chain([b' ']) {
        let (mut rows, mut record) = (reader(sample.as_bytes(), separator), StringRecord::new());
        for _ in 0..MOST_TITLES {
            if !rows.read_record(&mut record).unwrap_or(false) {
                break;
            }
            let names = record.iter().filter(|name| separator != b' ' || !name.is_empty());
            let mut header: Vec<String> = names.map(|name| name.trim().into()).collect();
            for &column in &columns {
                let alike = header.iter().position(|name| name.eq_ignore_ascii_case(column));
                if let Some(at) = alike.filter(|&at| !columns.contains(&&*header[at]))
                    && !header.iter().any(|name| name == column)
                {
                    header[at] = column.into();
                }
            }
            let count = header.iter().filter(|name| columns.contains(&name.as_str())).count();
            // Free text between spaces may hold the name of one input by chance.
            let least = if separator == b' ' { 2 } else { 1 };
            if count >= least && best.as_ref().is_none_or(|(most, _)| count > *most) {
                while header.pop_if(|name| name.is_empty()).is_some() {}
                let layout = Layout {
                    separator,
                    first_line: rows.position().line(),
                    columns: 0..header.len(),
                    is_spaced: record.len() > 1
                        && record.iter().skip(1).all(|name| name.starts_with(' ')),
                    header: Some(header.into()),
                };
                best = Some((count, layout));
            }
        }
    }
    best.map(|(_, layout)| layout)
}

/// Ends every line with `\n` alone.
struct UnixLines {
    text: Stream,
    after_return: bool,
}

impl Read for UnixLines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (count, mut kept) = (self.text.read(buffer)?, 0);
            for at in 0..count {
                let byte = buffer[at];
                if !(std::mem::replace(&mut self.after_return, byte == b'\r') && byte == b'\n') {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
            }
            if kept > 0 || count == 0 {
                return Ok(kept);
            }
        }
    }
}
