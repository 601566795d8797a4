//! Where results go.

mod destination;

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::Path;

use crate::failure::{Failure, Result};
use crate::interrupt;
use destination::Destination;
pub use destination::{Role, check_apart};

/// Whether `path` is `-`, which stands for a standard stream.
pub fn is_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// Writes to a stream, or replaces a file whole.
pub fn to_path(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result {
    deliver(path, write, replace)
}

/// Adds to a stream or a file in one piece, though other processes do the same.
pub fn append(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result {
    deliver(path, write, |path, write| {
        let file = File::options().create(true).append(true).open(path)?;
        file.lock()?;
        buffered(file, write)
    })
}

/// Replaces a file by what `change` makes of its text, though other processes do the same. A stream has no text.
pub fn update(path: &Path, change: impl Fn(&str) -> String) -> Result {
    deliver(
        path,
        |out| out.write_all(change("").as_bytes()),
        |path, _| {
            // The lock belongs to this very file, so it is edited in place.
            let mut file = File::options().create(true).read(true).append(true).open(path)?;
            file.lock()?;
            let mut old = Vec::new();
            file.read_to_end(&mut old)?;
            let new = change(&String::from_utf8_lossy(&old));
            let shared = old.iter().zip(new.as_bytes()).take_while(|(old, new)| old == new).count();
            let _deferral = interrupt::defer();
            file.set_len(shared as u64)?;
            file.write_all(&new.as_bytes()[shared..])
        },
    )
}

pub fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result {
    to_path(Path::new("-"), write)
}

pub fn to_stderr(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
    // There is no other place to tell of a failure.
    let _ = buffered(io::stderr().lock(), write);
}

/// A reader that has lost interest is no error.
fn deliver<W: FnOnce(&mut dyn Write) -> io::Result<()>>(
    path: &Path,
    write: W,
    to_file: impl FnOnce(&Path, W) -> io::Result<()>,
) -> Result {
    let outcome = Destination::of(path).and_then(|destination| match destination {
        Destination::Stdout => buffered(io::stdout().lock(), write),
        Destination::Stderr => buffered(io::stderr().lock(), write),
        Destination::Open(path) => buffered(File::options().append(true).open(path)?, write),
        Destination::File(path) => to_file(&path, write),
    });
    match outcome {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            let name = if is_stream(path) { "standard output".into() } else { path.to_string_lossy() };
            Err(Failure::new(format_args!("cannot write {name}: {error}")))
        }
        _ => Ok(()),
    }
}

fn buffered(sink: impl Write, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, sink);
    write(&mut out)?;
    out.flush()
}

/// Writes beside `path` and then renames, so that nobody sees half a file.
fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let permissions = fs::metadata(path).ok().map(|metadata| metadata.permissions());
    if let Some(permissions) = &permissions {
        // Renaming asks only the folder for permission, so the file is asked here.
        if permissions.readonly() {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "the file is read-only"));
        }
        if let Err(error) = File::options().append(true).open(path)
            && error.kind() == ErrorKind::PermissionDenied
        {
            return Err(error);
        }
    }
    let _deferral = interrupt::defer();
    let folder = path.parent().unwrap_or(path);
    let mut draft =
        tempfile::Builder::new().prefix(".loopwright").make_in(folder, |name| File::create_new(name))?;
    if let Some(permissions) = permissions {
        draft.as_file().set_permissions(permissions)?;
    }
    buffered(draft.as_file_mut(), write)?;
    interrupt::check()?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}
