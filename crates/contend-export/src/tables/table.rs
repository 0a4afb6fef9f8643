//! One Parquet file. Rows are gathered as columns of numbers, and another thread encodes each group of them.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::thread::JoinHandle;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;
use rustc_hash::FxHashMap;

use crate::Staged;

/// Rows wait in memory until they fill a group.
const GROUP_ROWS: usize = 1 << 16;
const GROUP_TEXT_BYTES: usize = 16 << 20;
const BATCH_ROWS: usize = 1024;
/// Stands for null.
const NOTHING: i64 = i64::MIN;

/// What a column's numbers mean.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Number,
    Flag,
    /// From [`Table::name`].
    Name,
    /// From [`Table::text`]. A table has at most one such column.
    Text,
}

#[derive(Clone, Copy)]
pub struct Cell(i64);

pub const NULL: Cell = Cell(NOTHING);

impl From<u64> for Cell {
    /// Past the range of a signed number, it keeps its bits.
    fn from(number: u64) -> Cell {
        Cell(number as i64)
    }
}

impl From<u32> for Cell {
    fn from(number: u32) -> Cell {
        Cell(number.into())
    }
}

impl From<bool> for Cell {
    fn from(truth: bool) -> Cell {
        Cell(truth.into())
    }
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Cell {
        value.map_or(NULL, T::into)
    }
}

struct Group<const N: usize> {
    columns: [Vec<i64>; N],
    /// Those that no earlier group had.
    names: Vec<ByteArray>,
    text: Vec<u8>,
}

impl<const N: usize> Default for Group<N> {
    fn default() -> Group<N> {
        Group { columns: std::array::from_fn(|_| Vec::new()), names: Vec::new(), text: Vec::new() }
    }
}

pub struct Table<const N: usize> {
    group: Group<N>,
    names: FxHashMap<Box<str>, u32>,
    /// The encoder stops taking groups when it fails. `None` says that the table is whole.
    full: SyncSender<Option<Group<N>>>,
    empty: Receiver<Group<N>>,
    encoder: Option<JoinHandle<io::Result<Staged>>>,
}

impl<const N: usize> Table<N> {
    pub fn new(path: &Path, columns: &'static [(&'static str, Form); N]) -> io::Result<Table<N>> {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        let mut encoder = Encoder::new(Staged::new(path)?, columns).map_err(as_io)?;
        let ((full, groups), (used, empty)) = (sync_channel::<Option<Group<N>>>(1), channel());
        let encode = move || {
            while let Some(mut group) = groups.recv().map_err(io::Error::other)? {
                encoder.write(&mut group).map_err(as_io)?;
                _ = used.send(group);
            }
            encoder.file.into_inner().map_err(as_io)
        };
        let encoder = Some(std::thread::Builder::new().spawn(encode)?);
        Ok(Table { group: Group::default(), names: FxHashMap::default(), full, empty, encoder })
    }

    /// For a column with few different texts.
    #[inline]
    pub fn name<'a>(&mut self, text: impl Into<Option<&'a str>>) -> Cell {
        let Some(text) = text.into() else { return NULL };
        Cell::from(self.names.get(text).copied().unwrap_or_else(|| {
            let number = self.names.len() as u32;
            self.names.insert(text.into(), number);
            self.group.names.push(text.into());
            number
        }))
    }

    /// Only for the next row.
    #[inline]
    pub fn text(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Cell {
        write(&mut self.group.text);
        Cell::from(self.group.text.len() as u64)
    }

    #[inline]
    pub fn row(&mut self, cells: [Cell; N]) -> io::Result<()> {
        self.group.columns.iter_mut().zip(cells).for_each(|(column, cell)| column.push(cell.0));
        let is_full = self.group.columns[0].len() == GROUP_ROWS || self.group.text.len() >= GROUP_TEXT_BYTES;
        if is_full { self.hand_over() } else { Ok(()) }
    }

    fn hand_over(&mut self) -> io::Result<()> {
        let group = std::mem::replace(&mut self.group, self.empty.try_recv().unwrap_or_default());
        self.full.send(Some(group)).or_else(|_| self.join().map(drop))
    }

    fn join(&mut self) -> io::Result<Staged> {
        let outcome = self.encoder.take().and_then(|encoder| encoder.join().ok());
        outcome.unwrap_or_else(|| Err(io::Error::other("the Parquet encoder stopped")))
    }

    /// The whole file, which has yet to be given its name.
    pub fn finish(mut self) -> io::Result<Staged> {
        if !self.group.columns[0].is_empty() {
            self.hand_over()?;
        }
        _ = self.full.send(None);
        self.join()
    }
}

impl<const N: usize> Drop for Table<N> {
    /// Lets the encoder of an unfinished table remove its draft.
    fn drop(&mut self) {
        _ = self.full.send(None);
        _ = self.join();
    }
}

fn as_io(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => io::Error::other(cause),
        error => io::Error::other(error),
    }
}

struct Encoder<const N: usize> {
    file: SerializedFileWriter<Staged>,
    columns: &'static [(&'static str, Form); N],
    names: Vec<ByteArray>,
}

impl<const N: usize> Encoder<N> {
    fn new(file: Staged, columns: &'static [(&'static str, Form); N]) -> Result<Encoder<N>, ParquetError> {
        let (mut fields, mut properties) = (String::new(), WriterProperties::builder());
        properties = properties.set_compression(Compression::SNAPPY).set_dictionary_enabled(false);
        properties = properties.set_statistics_enabled(EnabledStatistics::None).set_write_batch_size(BATCH_ROWS);
        properties = properties.set_data_page_row_count_limit(GROUP_ROWS);
        for (name, form) in columns {
            fields += &match form {
                Form::Number => format!("optional int64 {name};"),
                Form::Flag => format!("optional boolean {name};"),
                Form::Name | Form::Text => format!("optional binary {name} (STRING);"),
            };
            properties = match form {
                Form::Number => properties.set_column_encoding((*name).into(), Encoding::DELTA_BINARY_PACKED),
                Form::Name => properties.set_column_dictionary_enabled((*name).into(), true),
                Form::Flag | Form::Text => properties,
            };
            // With these, a query for a range of time skips the other groups.
            if ["start_ns", "time_ns"].contains(name) {
                properties = properties.set_column_statistics_enabled((*name).into(), EnabledStatistics::Chunk);
            }
        }
        let schema = Arc::new(parse_message_type(&format!("message table {{ {fields} }}"))?);
        Ok(Encoder {
            file: SerializedFileWriter::new(file, schema, Arc::new(properties.build()))?,
            columns,
            names: Vec::new(),
        })
    }

    /// Leaves the group empty.
    fn write(&mut self, group: &mut Group<N>) -> Result<(), ParquetError> {
        self.names.append(&mut group.names);
        let (mut rows, text) = (self.file.next_row_group()?, Bytes::from(std::mem::take(&mut group.text)));
        for ((_, form), cells) in self.columns.iter().zip(&mut group.columns) {
            let Some(mut column) = rows.next_column()? else { break };
            let mut start = 0;
            match form {
                Form::Number => write_cells::<Int64Type>(&mut column, cells, 0, |cell, value| *value = cell),
                Form::Flag => write_cells::<BoolType>(&mut column, cells, false, |cell, value| *value = cell != 0),
                // A copy costs two atomic operations, and names mostly repeat.
                Form::Name => write_cells::<ByteArrayType>(&mut column, cells, Bytes::new().into(), |cell, value| {
                    let name = &self.names[cell as usize];
                    if !std::ptr::eq(value.data(), name.data()) {
                        *value = name.clone();
                    }
                }),
                Form::Text => write_cells::<ByteArrayType>(&mut column, cells, Bytes::new().into(), |end, value| {
                    *value = text.slice(std::mem::replace(&mut start, end as usize)..end as usize).into()
                }),
            }?;
            column.close()?;
            cells.clear();
        }
        rows.close().map(drop)
    }
}

/// `set` changes a value to that of a cell.
fn write_cells<T: parquet::data_type::DataType>(
    column: &mut SerializedColumnWriter<'_>,
    cells: &[i64],
    blank: T::T,
    mut set: impl FnMut(i64, &mut T::T),
) -> Result<(), ParquetError> {
    let (mut values, mut levels) = (vec![blank; BATCH_ROWS], Vec::new());
    for batch in cells.chunks(BATCH_ROWS) {
        levels.clear();
        levels.extend(batch.iter().map(|cell| i16::from(*cell != NOTHING)));
        let present = batch.iter().filter(|cell| **cell != NOTHING);
        let mut count = 0;
        for (cell, value) in present.zip(&mut values) {
            set(*cell, value);
            count += 1;
        }
        column.typed::<T>().write_batch(&values[..count], Some(&levels), None)?;
    }
    Ok(())
}
