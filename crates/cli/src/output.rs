//! Where results go.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use crate::failure::{Failure, Result};

/// Whether `path` is `-`, which stands for a standard stream.
pub fn is_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// Writes to standard output or to a file. A reader that has lost interest is no error.
pub fn to_path(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result {
    let (name, outcome) = if is_stream(path) {
        ("standard output".into(), buffered(io::stdout().lock(), write))
    } else {
        (path.to_string_lossy(), replace(path, write))
    };
    match outcome {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::new(format_args!("cannot write {name}: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result {
    to_path(Path::new("-"), write)
}

pub fn to_stderr(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
    // There is no other place to tell of a failure.
    let _ = buffered(io::stderr().lock(), write);
}

fn buffered(sink: impl Write, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, sink);
    write(&mut out)?;
    out.flush()
}

/// Writes beside `path` and then renames, so that nobody sees half a file.
fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        // A device or a pipe must stay what it is.
        return buffered(File::create(path)?, write);
    }
    let path = if existing.is_some() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
    let folder = path.parent().unwrap_or(&path);
    let mut draft =
        tempfile::Builder::new().prefix(".loopwright").make_in(folder, |name| File::create_new(name))?;
    if let Some(metadata) = existing {
        draft.as_file().set_permissions(metadata.permissions())?;
    }
    buffered(draft.as_file_mut(), write)?;
    draft.persist(&path).map(drop).map_err(|failure| failure.error)
}
