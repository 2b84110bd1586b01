//! Inputs as tables, with an example in each row.

use tenfold_ir::{DType, Dim, Result, Tensor, ensure, error};

use super::Target;
use super::cell::{Cells, number};

struct Row {
    line: usize,
    fields: Vec<String>,
}

/// The rows that are not blank.
pub(super) struct Table {
    rows: Vec<Row>,
    /// The column of the file at which each row begins, from 0.
    first_column: usize,
}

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
        Ok(Table { rows, first_column: 0 })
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
            (name.to_string(), Table { rows: rows.collect(), first_column: index })
        };
        Ok(self.header().enumerate().filter(|(_, name)| is_wanted(name)).map(column).collect())
    }

    pub fn read(&self, target: &Target) -> Result<Tensor> {
        let is_heading = |row: &Row| match target.dtype {
            DType::String => row.line == self.rows[0].line && row.fields == [target.name],
            _ => is_heading(row),
        };
        let (headings, rows) =
            self.rows.split_at(self.rows.iter().take_while(|row| is_heading(row)).count());
        // With nothing but headings, the error should be about the first value.
        let (header, rows) =
            if rows.is_empty() { (None, headings) } else { (headings.last(), rows) };
        let width = width(rows)?;
        // pandas writes its index in a first column that has no name.
        let has_index = header
            .is_some_and(|row| row.fields.len() == width && width > 1 && row.fields[0].is_empty());
        let skipped = usize::from(has_index);
        if let Some(header) = header {
            let index = if has_index { " and the unnamed first column" } else { "" };
            target.note(format_args!("skipping the header on line {}{index}", header.line));
        } else if width > 2
            && rows.len() > 1
            && rows[0].fields.iter().enumerate().all(|(at, field)| *field == at.to_string())
        {
            target.note("reading the first row as values, although it may number the columns");
        }
        let mut cells = Cells::new(target);
        for row in rows {
            for (column, field) in row.fields.iter().enumerate().skip(skipped) {
                cells.push(field, || {
                    format!("line {}, column {}", row.line, self.first_column + column + 1)
                })?;
            }
        }
        cells.finish(&shape(rows.len(), width - skipped, target))
    }
}

/// Whether a row is a title, a comment or a header, in a table of numbers.
fn is_heading(row: &Row) -> bool {
    let is_word = |field: &String| {
        let starts_with_letter =
            field.trim().starts_with(|first: char| first.is_alphabetic() || first == '_');
        starts_with_letter && number(field).is_none() && !is_missing_value(field)
    };
    let numbers_columns = row.fields.len() > 1
        && row.fields[0].is_empty()
        && row.fields[1..].iter().enumerate().all(|(at, field)| *field == at.to_string());
    let is_comment = row.fields[0].starts_with('#') && !is_missing_value(&row.fields[0]);
    is_comment
        || numbers_columns
        || (row.fields.iter().any(is_word)
            && row.fields.iter().all(|field| number(field).is_none()))
}

fn is_missing_value(field: &str) -> bool {
    ["na", "n/a", "#n/a", "null", "none"].iter().any(|word| field.trim().eq_ignore_ascii_case(word))
}

/// The separator on the last line, which unlike the first is no title.
fn delimiter(text: &str) -> u8 {
    let line = text.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
    let unquoted: String = line.split('"').step_by(2).collect();
    // Where semicolons separate, commas are decimal marks.
    let separator =
        [b'\t', b';', b',', b'|'].into_iter().find(|&byte| unquoted.contains(char::from(byte)));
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
