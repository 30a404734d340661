//! CSV as people save it. Traces, event lists and exchange calendars are all read through here.

mod number;
mod stamp;

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::StringRecord;

pub use number::NumberReader;
pub use stamp::StampReader;

/// How far down a header may be, below titles and notes.
const HEAD_LINES: usize = 30;

/// Reads a text file of at most `limit_mib` MiB, in UTF-8 or in what its byte order mark says.
pub fn read_text(path: &Path, limit_mib: u64) -> Result<String> {
    let cannot_read = || format!("cannot read {}", path.display());
    let file = std::fs::File::open(path).with_context(cannot_read)?;
    let limit = limit_mib << 20;
    let mut bytes = Vec::new();
    let size = file.metadata().with_context(cannot_read)?.len();
    if size > limit || file.take(limit + 1).read_to_end(&mut bytes).with_context(cannot_read)? as u64 > limit {
        bail!("{} is larger than the limit of {limit_mib} MiB", path.display());
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

pub struct Table<'a> {
    text: &'a str,
    reader: csv::Reader<&'a [u8]>,
    delimiter: u8,
    /// In lower case, and empty when the file has no header.
    names: Vec<String>,
    first: StringRecord,
    first_taken: bool,
    current: StringRecord,
}

impl<'a> Table<'a> {
    /// The data begins at the first row with a cell that `is_data` accepts. The row above it is the header.
    pub fn open(text: &'a str, is_data: impl Fn(&str) -> bool) -> Result<Self> {
        let delimiter = delimiter_of(text);
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let (mut names, mut first) = (Vec::new(), StringRecord::new());
        for _ in 0..HEAD_LINES {
            if !read_filled(&mut reader, &mut first)? {
                ensure!(!names.is_empty(), "it is empty; it needs at least a header");
                if names.iter().any(|name: &String| name.contains(|c: char| c.is_ascii_digit())) {
                    break;
                }
                return Ok(Self { text, reader, delimiter, names, first_taken: true, current: first.clone(), first });
            }
            let filled = first.iter().filter(|cell| !cell.trim().is_empty()).count();
            // A title such as "Exported,2027-01-04" holds a date too, but nothing like a header is above it.
            let titled = names.len() < 2 && filled == 2 && first[0].trim().starts_with(char::is_alphabetic);
            if first.iter().any(|cell| is_data(cell.trim())) && !titled {
                return Ok(Self { text, reader, delimiter, names, first_taken: false, current: first.clone(), first });
            }
            names = if filled < 2 && first.len() > 1 { Vec::new() } else { first.iter().map(normalised).collect() };
        }
        bail!("no column holds a date in its first rows; write times like 2027-01-04 09:30:00")
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The first row of data, from which callers work out what each column holds.
    pub fn first_row(&self) -> Vec<&str> {
        if self.first_taken { Vec::new() } else { self.first.iter().map(str::trim).collect() }
    }

    pub fn column(&self, aliases: &[&str]) -> Option<usize> {
        aliases.iter().find_map(|alias| self.names.iter().position(|name| *name == normalised(alias)))
    }

    pub fn required_column(&self, aliases: &[&str], header: &str) -> Result<usize> {
        self.column(aliases)
            .ok_or_else(|| anyhow!("there is no {:?} column; the header should be {header}", aliases[0]))
    }

    pub fn numbers(&self) -> NumberReader {
        NumberReader::new(self.delimiter)
    }

    /// Calls `each` for every row of data, and adds the line number to its errors.
    pub fn for_each(mut self, mut each: impl FnMut(Row<'_>) -> Result<()>) -> Result<()> {
        let width = self.names.len();
        let mut more = !self.first_taken;
        while more {
            let row = &self.current;
            let overflows = width > 0 && row.iter().skip(width).any(|cell| !cell.trim().is_empty());
            let outcome = match overflows {
                true => Err(anyhow!("the header and the rows disagree: {width} names over {} fields", row.len())),
                false => each(Row(row)),
            };
            outcome.with_context(|| format!("line {}", self.line()))?;
            more = read_filled(&mut self.reader, &mut self.current)?;
        }
        Ok(())
    }

    /// The reader's own count stops short of the line ends and empty lines before a row.
    fn line(&self) -> usize {
        let (before, rest) = self.text.as_bytes().split_at(self.current.position().map_or(0, |at| at.byte() as usize));
        let skipped = rest.iter().take_while(|byte| matches!(byte, b'\r' | b'\n'));
        1 + before.iter().chain(skipped).filter(|&&byte| byte == b'\n').count()
    }
}

#[derive(Clone, Copy)]
pub struct Row<'a>(&'a StringRecord);

impl<'a> Row<'a> {
    /// Trimmed, and empty where the row is short.
    pub fn cell(self, column: usize) -> &'a str {
        self.0.get(column).map_or("", str::trim)
    }

    pub fn filled(self, column: Option<usize>) -> Option<&'a str> {
        column.map(|column| self.cell(column)).filter(|cell| !cell.is_empty())
    }
}

fn normalised(name: &str) -> String {
    name.trim().to_lowercase()
}

fn read_filled(reader: &mut csv::Reader<&[u8]>, record: &mut StringRecord) -> Result<bool> {
    while reader.read_record(record)? {
        let comment = record.get(0).is_some_and(|cell| cell.starts_with("# "));
        if !comment && record.iter().any(|cell| !cell.trim().is_empty()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The separator found on the most lines. A comma loses ties, since it also appears in numbers.
fn delimiter_of(text: &str) -> u8 {
    let lines_with = |delimiter: &u8| {
        text.split(['\n', '\r']).take(4 * HEAD_LINES).filter(|line| line.as_bytes().contains(delimiter)).count()
    };
    [b',', b'|', b';', b'\t'].into_iter().max_by_key(lines_with).unwrap_or(b',')
}
