//! A delimited text with few distinct rows, as a gate file is: each is split into cells only once.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use foldhash::HashMap;

use crate::context::Context;
use crate::error::{Error, Result};

/// A column's distinct cells, and which of them each distinct row holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Column {
    pub cells: Vec<Vec<u8>>,
    pub codes: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Distinct {
    pub columns: Vec<Column>,
    /// Per row of the text, its number among the distinct rows.
    pub rows: Vec<i64>,
}

/// The rows of `width` cells that follow the first `skip` lines.
///
/// A blank line of another width is passed over, and any other is an error.
pub fn read(
    context: &Context,
    text: &[u8],
    separator: u8,
    skip: usize,
    width: usize,
) -> Result<Distinct> {
    let mut splitter = ReaderBuilder::new().delimiter(separator).build();
    let (mut columns, mut numbers) =
        (vec![Column::default(); width], vec![HashMap::default(); width]);
    let mut known: HashMap<&[u8], i64> = HashMap::default();
    let (mut rows, mut unquoted, mut ends) = (Vec::new(), Vec::new(), Vec::new());
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    for (index, line) in lines(text).enumerate().skip(skip) {
        context.check()?;
        if let Some(&row) = known.get(line) {
            rows.push(row);
            continue;
        }
        split(&mut splitter, line, &mut unquoted, &mut ends);
        if ends.len() != width {
            if line.iter().all(|byte| *byte == separator || b" \t\x1a".contains(byte)) {
                continue;
            }
            let (number, found) = (index + 1, ends.len());
            let shown = String::from_utf8_lossy(&line[..line.len().min(80)]);
            return Err(Error::Invalid(format!(
                "the rows have {width} cells, but line {number} has {found}: {shown}"
            )));
        }
        let mut start = 0;
        for ((column, numbers), &end) in columns.iter_mut().zip(&mut numbers).zip(&ends) {
            let cell = &unquoted[std::mem::replace(&mut start, end)..end];
            column.codes.push(numbers.get(cell).copied().unwrap_or_else(|| {
                numbers.insert(cell.to_vec(), column.cells.len() as u32);
                column.cells.push(cell.to_vec());
                column.cells.len() as u32 - 1
            }));
        }
        rows.push(known.len() as i64);
        known.insert(line, known.len() as i64);
    }
    Ok(Distinct { columns, rows })
}

/// Lines end with a line feed, a carriage return, or both.
fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end =
            memchr::memchr2(b'\n', b'\r', text).or((!text.is_empty()).then_some(text.len()))?;
        let (line, rest) = text.split_at(end);
        text = rest.strip_prefix(b"\r\n").or(rest.get(1..)).unwrap_or_default();
        Some(line)
    })
}

/// Writes the cells of `line` end to end, and where each ends.
fn split(splitter: &mut Reader, mut line: &[u8], unquoted: &mut Vec<u8>, ends: &mut Vec<usize>) {
    splitter.reset();
    unquoted.resize(line.len() + 1, 0);
    ends.clear();
    let mut written = 0;
    loop {
        let (result, read, wrote) = splitter.read_field(line, &mut unquoted[written..]);
        (line, written) = (&line[read..], written + wrote);
        if result != ReadFieldResult::InputEmpty {
            ends.push(written);
        }
        if matches!(result, ReadFieldResult::Field { record_end: true } | ReadFieldResult::End) {
            return;
        }
    }
}
