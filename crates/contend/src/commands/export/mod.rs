//! `export`.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use contend_analysis::query::{Filter, Query};
use contend_export::{Export, Painter, Paje, Parquet, Perfetto, Staged, write_behind};

use crate::arguments::DEFAULT_TRACE;
use crate::destination;
use crate::ending::Ending;
use crate::failure::Failure;
use crate::options::filter::Filters;
use crate::recording;
use crate::terminal::{self, paragraph};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A timeline for ui.perfetto.dev
    Perfetto,
    /// A timeline for ViTE and pj_dump
    Paje,
    /// A folder of tables for DuckDB and Spark, partitioned by host and rank
    Parquet,
}

/// Write a recording in another tool's format
#[derive(clap::Args)]
#[command(after_help = "Example: contend export --format perfetto -o app.pftrace")]
pub struct Arguments {
    /// For Parquet, also several recordings or folders of them
    #[arg(value_name = "TRACE", default_value = DEFAULT_TRACE)]
    traces: Vec<PathBuf>,
    #[arg(long, ignore_case = true)]
    format: Format,
    /// The file to write, or - for standard output; for Parquet, a folder
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    #[command(flatten)]
    filters: Filters,
}

pub fn run(Arguments { traces, format, output, filters }: Arguments) -> Result<Ending, Failure> {
    let (traces, filter, name) = (recording::gather(&traces)?, filters.resolve()?, output.display());
    let next = match (format, &traces[..]) {
        (Format::Parquet, _) => {
            tables(&traces, &filter, &output)?;
            format!("duckdb -c \"FROM '{name}/states/*/*/*.parquet'\"")
        }
        (_, [trace]) => {
            if format == Format::Paje { destination::PAJE } else { destination::PERFETTO }.check(&output, [trace])?;
            recording::query(trace, &filter, |query| timeline(trace, query, format, &output))?;
            if format == Format::Paje { format!("pj_dump {name}") } else { "open it at ui.perfetto.dev".into() }
        }
        _ => return Err(Failure::Usage("only Parquet takes several recordings; export each one by itself".into())),
    };
    if output != Path::new("-") && (output.is_file() || output.is_dir()) {
        terminal::to_stdout(&paragraph("", &format!("Wrote {name}. Next: {next}")));
    }
    Ok(Ending::Code(0))
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Failure {
    |cause| Failure::Write { path: path.to_owned(), cause }
}

fn feed<'a>(trace: &Path, mut query: Query<'a>, mut export: impl Export<'a>, output: &Path) -> Result<(), Failure> {
    let damage = recording::read(trace, true, |mut item| {
        let seen = query.take(&mut item);
        export.take(&query, Some((&item, seen))).map_err(unwritable(output))
    })?;
    query.finish();
    export.take(&query, None).and_then(|()| export.finish(&query)).map_err(unwritable(output))?;
    let missing = query.missing(damage).into_iter();
    missing.for_each(|line| terminal::to_stderr(&paragraph("contend: ", &format!("missing from {trace:?}: {line}"))));
    Ok(())
}

fn timeline(trace: &Path, query: Query<'_>, format: Format, output: &Path) -> Result<(), Failure> {
    let write = |file: &mut (dyn Write + Send), scratch: &Path| {
        let paint = |file: &mut dyn Write| match format {
            Format::Paje => feed(trace, query, Painter::new(Paje::new(file, scratch)), output),
            _ => feed(trace, query, Painter::new(Perfetto::new(file)), output),
        };
        write_behind(file, paint).map_err(unwritable(output))?
    };
    let written = if output == Path::new("-") {
        write(&mut io::stdout(), &std::env::temp_dir())
    } else if std::fs::metadata(output).is_ok_and(|existing| !existing.is_file()) {
        write(&mut File::options().write(true).open(output).map_err(unwritable(output))?, &std::env::temp_dir())
    } else {
        let mut staged = Staged::new(output).map_err(unwritable(output))?;
        let folder = staged.folder().to_owned();
        write(&mut staged, &folder).and_then(|()| staged.commit().map_err(unwritable(output)))
    };
    match written {
        Err(Failure::Write { cause, .. }) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

fn tables(traces: &[PathBuf], filter: &Filter, output: &Path) -> Result<(), Failure> {
    if output == Path::new("-") || std::fs::metadata(output).is_ok_and(|existing| !existing.is_dir()) {
        return Err(Failure::Usage(format!(
            "Parquet is several tables, so -o needs a folder, which {output:?} is not"
        )));
    }
    let mut written = HashSet::new();
    traces.iter().try_for_each(|trace| {
        recording::query(trace, filter, |query| {
            let part = Parquet::part(query.names.catalog, &trace.file_name().unwrap_or_default().to_string_lossy());
            if !written.insert(part.clone()) {
                return Err(Failure::Usage(format!("{trace:?} is a copy of another of the recordings; leave it out")));
            }
            let export = Parquet::new(output, &part).map_err(unwritable(output))?;
            feed(trace, query, export, output)
        })
    })
}
