//! Inputs as tables, with an example in each row.

use tenfold_ir::{DType, Dim, Result, Tensor, ensure, error};

use super::Target;
use super::cell::{Cells, number};
use super::data::Layout;
use crate::failure::tell;

struct Row {
    line: usize,
    fields: Vec<String>,
}

/// The rows that are not blank.
pub(super) struct Table {
    rows: Vec<Row>,
    /// For one column of a file, its position from 0. Its first row is its header.
    column: Option<usize>,
    separator: u8,
}

/// In the order in which they count as a line's separator: where semicolons separate, commas are
/// decimal marks.
pub(super) const SEPARATORS: [u8; 4] = *b"\t;,|";

impl Table {
    pub fn parse(text: &str) -> Result<Table> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let delimiter = delimiter(&text);
        let mut reader = csv::ReaderBuilder::new();
        reader.has_headers(false).flexible(true).delimiter(delimiter);
        let mut rows = Vec::new();
        for record in reader.from_reader(text.as_bytes()).records() {
            let record = record.map_err(|cause| error!("the CSV is malformed: {cause}"))?;
            // A record's position is before the empty lines that precede it.
            let line = record.position().map_or(0, |position| {
                let rest = text.as_bytes().iter().skip(position.byte() as usize);
                position.line() as usize + rest.take_while(|&&byte| byte == b'\n').count()
            });
            let fields = record.iter().filter(|field| delimiter != b' ' || !field.is_empty());
            rows.push(Row { line, fields: fields.map(String::from).collect() });
        }
        let is_blank = |field: &String| field.trim().is_empty();
        rows.retain(|row| {
            row.fields.len() == 1 && row.fields[0].is_empty() || !row.fields.iter().all(is_blank)
        });
        ensure!(!rows.is_empty(), "expected rows of values, but found none");
        // Spreadsheets end rows with empty columns.
        let used = |row: &Row| {
            row.fields.iter().rposition(|field| !is_blank(field)).map_or(1, |last| last + 1)
        };
        let width = rows.iter().map(used).max().unwrap_or(1);
        rows.iter_mut().for_each(|row| row.fields.truncate(width));
        if delimiter == b';' && may_group_digits(&rows) {
            tell("warning", "reading points in numbers such as 1.000 as decimal points");
        }
        Ok(Table { rows, column: None, separator: delimiter })
    }

    /// The first row.
    pub fn header(&self) -> impl Iterator<Item = &str> {
        self.rows.iter().take(1).flat_map(|row| &row.fields).map(|name| name.trim())
    }

    /// Each column whose header is wanted, with that header.
    pub fn columns(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<(String, Table)>> {
        width(&self.rows)?;
        let column = |(index, name): (usize, &str)| {
            let rows = self
                .rows
                .iter()
                .map(|row| Row { line: row.line, fields: vec![row.fields[index].clone()] });
            (name.to_string(), Table { rows: rows.collect(), column: Some(index), ..*self })
        };
        Ok(self.header().enumerate().filter(|(_, name)| is_wanted(name)).map(column).collect())
    }

    /// Where the values are.
    pub fn layout(&self, target: &Target) -> Result<Layout> {
        let (headings, rows) = self.rows.split_at(self.heading_count(target));
        // With nothing but headings, the error should be about the first value.
        let (header, rows) =
            if rows.is_empty() { (None, headings) } else { (headings.last(), rows) };
        let width = width(rows)?;
        // pandas writes its index in a first column that has no name.
        let has_index = header
            .is_some_and(|row| row.fields.len() == width && width > 1 && row.fields[0].is_empty());
        let skipped = usize::from(has_index);
        match header {
            Some(_) if self.column.is_some() => {}
            Some(header) => {
                let index = if has_index { " and the unnamed first column" } else { "" };
                target.note(format_args!("skipping the header on line {}{index}", header.line));
            }
            None if width > 2 && rows.len() > 1 && counts_up(&rows[0].fields) => {
                target.note("reading the first row as values, although it may number the columns");
            }
            None => {}
        }
        let (separator, first_line) = (self.separator, rows[0].line as u64);
        Ok(Layout {
            separator,
            first_line,
            columns: skipped..width,
            header: None,
            is_spaced: false,
        })
    }

    pub fn read(&self, target: &Target) -> Result<Tensor> {
        let Layout { first_line, columns, .. } = self.layout(target)?;
        let rows = &self.rows[self.rows.partition_point(|row| (row.line as u64) < first_line)..];
        let mut cells = Cells::new(target);
        for row in rows {
            for (column, field) in row.fields.iter().enumerate().skip(columns.start) {
                cells.push(field, || {
                    format!("line {}, column {}", row.line, self.column.unwrap_or(column) + 1)
                })?;
            }
        }
        cells.finish(&shape(rows.len(), columns.len(), target))
    }

    /// How many rows at the top are comments, titles or the header.
    fn heading_count(&self, target: &Target) -> usize {
        if self.column.is_some() || target.dtype == DType::String {
            return usize::from(self.column.is_some() || self.header().eq([target.name]));
        }
        let comments = self.rows.iter().take_while(|row| is_comment(row)).count();
        let headings = self.rows[comments..].iter().take_while(|row| is_heading(row)).count();
        // In one column, a second heading is more likely a bad value.
        let is_narrow = self.rows.last().is_some_and(|row| row.fields.len() == 1);
        comments + if is_narrow { headings.min(1) } else { headings }
    }
}

fn is_comment(row: &Row) -> bool {
    row.fields[0] == "#" && row.fields.get(1).is_some_and(|next| number(next).is_none())
        || row.fields[0].starts_with("# ")
}

/// Whether a row is a title or a header, in a table of numbers.
fn is_heading(row: &Row) -> bool {
    let is_word = |field: &String| {
        let starts_with_letter =
            field.trim().starts_with(|first: char| first.is_alphabetic() || first == '_');
        starts_with_letter && !is_missing_value(field)
    };
    let is_from_pandas =
        row.fields.len() > 1 && row.fields[0].is_empty() && counts_up(&row.fields[1..]);
    let has_number = row.fields.iter().any(|field| number(field).is_some());
    is_from_pandas || (row.fields.iter().any(is_word) && !has_number)
}

/// Whether the fields are 0, 1, 2 and so on.
fn counts_up(fields: &[String]) -> bool {
    fields.iter().enumerate().all(|(index, field)| *field == index.to_string())
}

/// Whether every point in a number could just as well separate thousands.
fn may_group_digits(rows: &[Row]) -> bool {
    let numbers = rows.iter().flat_map(|row| &row.fields).filter(|field| number(field).is_some());
    let mut pointed =
        numbers.filter_map(|field| field.trim().trim_start_matches('-').split_once('.')).peekable();
    pointed.peek().is_some()
        && pointed.all(|(whole, rest)| rest.len() == 3 && whole.len() <= 3 && whole != "0")
}

fn is_missing_value(field: &str) -> bool {
    ["na", "n/a", "null", "none"].iter().any(|word| field.trim().eq_ignore_ascii_case(word))
}

/// The separator on the last line, which unlike the first is no title.
fn delimiter(text: &str) -> u8 {
    let line = text.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
    let unquoted: String = line.split('"').step_by(2).collect();
    let separator = SEPARATORS.into_iter().find(|&byte| unquoted.contains(char::from(byte)));
    let is_spaced =
        line.trim().contains(' ') && line.split_whitespace().all(|word| number(word).is_some());
    separator.unwrap_or(if is_spaced { b' ' } else { b',' })
}

/// The number of values in every row.
fn width(rows: &[Row]) -> Result<usize> {
    let first = &rows[0];
    match rows.iter().find(|row| row.fields.len() != first.fields.len()) {
        None => Ok(first.fields.len()),
        Some(row) => Err(error!(
            "expected {} values on line {}, as on line {}, but found {}",
            first.fields.len(),
            row.line,
            first.line,
            row.fields.len()
        )),
    }
}

/// The first reading of a table that fits the input. If none does, the plain one is refused later.
fn shape(rows: usize, columns: usize, target: &Target) -> Vec<usize> {
    let example = target.shape.dims().and_then(|dims| dims.get(1..)).unwrap_or_default();
    let flattened: Option<Vec<usize>> =
        [Dim::from(rows)].iter().chain(example).map(|dim| dim.get()).collect();
    let readings = [
        Some(vec![rows, columns]),
        (rows == 1 || columns == 1).then(|| vec![rows * columns]),
        (rows * columns == 1).then(Vec::new),
        flattened.filter(|_| example.iter().copied().product::<Dim>() == columns),
        (columns == 1).then(|| vec![1, rows]),
        Some(vec![1, rows, columns]),
        Some(vec![rows, columns, 1]),
        Some(vec![1, rows, columns, 1]),
    ];
    readings.into_iter().flatten().find(|dims| target.accepts(dims)).unwrap_or(vec![rows, columns])
}
