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
    let mut splitter = Splitter::new(separator);
    let mut columns = vec![Column::default(); width];
    let mut numbers = vec![HashMap::default(); width];
    let mut known: HashMap<&[u8], i64> = HashMap::default();
    let (mut rows, mut distinct) = (Vec::new(), 0);
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let mut lines = (1..).zip(lines(text)).skip(skip);
    while let Some((number, line)) = lines.next() {
        context.check()?;
        if let Some(&row) = known.get(line) {
            rows.push(row);
            continue;
        }
        let is_whole = splitter.start(line);
        if !is_whole && !lines.any(|(_, more)| splitter.extend(more)) {
            return Err(Error::Invalid(format!("a quote on line {number} is never closed")));
        }
        if splitter.ends.len() != width {
            if line.iter().all(|byte| *byte == separator || b" \t\x1a".contains(byte)) {
                continue;
            }
            let (found, shown) = (splitter.ends.len(), &line[..line.len().min(80)]);
            return Err(Error::Invalid(format!(
                "the rows have {width} cells, but line {number} has {found}: {}",
                String::from_utf8_lossy(shown)
            )));
        }
        for ((column, numbers), cell) in columns.iter_mut().zip(&mut numbers).zip(splitter.cells())
        {
            column.codes.push(numbers.get(cell).copied().unwrap_or_else(|| {
                numbers.insert(cell.to_vec(), column.cells.len() as u32);
                column.cells.push(cell.to_vec());
                column.cells.len() as u32 - 1
            }));
        }
        if is_whole {
            known.insert(line, distinct);
        }
        rows.push(distinct);
        distinct += 1;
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

/// The cells of one row, unquoted and end to end.
struct Splitter {
    reader: Reader,
    text: Vec<u8>,
    written: usize,
    ends: Vec<usize>,
}

impl Splitter {
    fn new(separator: u8) -> Self {
        let reader = ReaderBuilder::new().delimiter(separator).build();
        Self { reader, text: Vec::new(), written: 0, ends: Vec::new() }
    }

    /// Begins a row, and says whether it ends with this line: a quoted cell may go on.
    fn start(&mut self, line: &[u8]) -> bool {
        self.written = 0;
        self.ends.clear();
        // The reader would pass over an empty line, which is a row of one empty cell.
        self.extend(if line.is_empty() { b"\"\"" } else { line })
    }

    fn extend(&mut self, line: &[u8]) -> bool {
        self.text.resize(self.written + line.len() + 2, 0);
        for mut input in [line, b"\n"] {
            while !input.is_empty() {
                let (result, read, wrote) =
                    self.reader.read_field(input, &mut self.text[self.written..]);
                (input, self.written) = (&input[read..], self.written + wrote);
                if let ReadFieldResult::Field { record_end } = result {
                    self.ends.push(self.written);
                    if record_end {
                        return true;
                    }
                }
            }
        }
        false
    }

    fn cells(&self) -> impl Iterator<Item = &[u8]> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| &self.text[start..end])
    }
}
