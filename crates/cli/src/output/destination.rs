//! What the name of an output stands for, and whether two names stand for one file.

use std::path::{Path, PathBuf};
use std::{fs, io};

use same_file::Handle;

use super::is_stream;
use crate::failure::{Failure, Result};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

pub enum Destination {
    Stdout,
    Stderr,
    /// A device, a pipe, or a file that is named by an open descriptor. It must stay what it is.
    Open(PathBuf),
    /// A regular file, or the place for a new one. No link is left in the path.
    File(PathBuf),
}

impl Destination {
    /// Follows one link at a time. `canonicalize` fails on a dangling link, and would go through
    /// `/dev/stdout` to the file that the shell has redirected it to.
    pub fn of(path: &Path) -> io::Result<Self> {
        if is_stream(path) {
            return Ok(Self::Stdout);
        }
        let descriptors = ["/dev/fd", "/proc/self/fd", "/proc/thread-self/fd"].map(fs::canonicalize);
        let mut path = std::path::absolute(path)?;
        for _ in 0..MAX_LINKS {
            let ends_in_slash = path.as_os_str().as_encoded_bytes().ends_with(b"/");
            let (Some(folder), Some(name), false) = (path.parent(), path.file_name(), ends_in_slash) else {
                return Err(io::ErrorKind::IsADirectory.into());
            };
            let folder = fs::canonicalize(folder)?;
            let place = folder.join(name);
            if descriptors.iter().flatten().any(|descriptors| *descriptors == folder) {
                return Ok(match name.to_str() {
                    Some("1") => Self::Stdout,
                    Some("2") => Self::Stderr,
                    _ => Self::Open(place),
                });
            }
            match fs::symlink_metadata(&place) {
                Ok(metadata) if metadata.is_symlink() => path = folder.join(fs::read_link(place)?),
                Ok(metadata) if !metadata.is_file() => return Ok(Self::Open(place)),
                _ => return Ok(Self::File(place)),
            }
        }
        Err(io::Error::other("too many levels of symbolic links"))
    }
}

/// A file that a command uses.
#[derive(Clone, Copy)]
pub enum Role<'a> {
    Input(&'a Path),
    Output(&'a Path),
    Remarks(&'a Path),
    Report(&'a Path),
}

#[derive(PartialEq)]
enum Identity {
    Existing(Handle),
    New(PathBuf),
}

impl Role<'_> {
    fn noun(self) -> &'static str {
        match self {
            Self::Input(_) => "the input",
            Self::Output(_) => "the output",
            Self::Remarks(_) => "the remarks",
            Self::Report(_) => "the report",
        }
    }

    fn destination(self) -> Option<Destination> {
        match self {
            Self::Remarks(path) if is_stream(path) => Some(Destination::Stderr),
            Self::Output(path) | Self::Remarks(path) | Self::Report(path) => Destination::of(path).ok(),
            Self::Input(_) => None,
        }
    }

    /// Nothing but a regular file has an identity here, since only that can lose its contents.
    fn identity(self) -> Option<Identity> {
        // Opening a pipe would block.
        let open = |path: &Path| path.is_file().then(|| Handle::from_path(path));
        let handle = match (self, self.destination()) {
            (Self::Input(path), _) if is_stream(path) => Handle::stdin(),
            (Self::Input(path), _) => open(path)?,
            (_, Some(Destination::Stdout)) => Handle::stdout(),
            (_, Some(Destination::Stderr)) => Handle::stderr(),
            (_, Some(Destination::File(path))) if !path.exists() => return Some(Identity::New(path)),
            (_, Some(Destination::File(path) | Destination::Open(path))) => open(&path)?,
            (_, None) => return None,
        };
        let is_regular = |handle: &Handle| handle.as_file().metadata().is_ok_and(|file| file.is_file());
        handle.ok().filter(is_regular).map(Identity::Existing)
    }
}

/// Refuses to write `written` over `other`. Two streams may lead to one file, as after `2>&1`.
pub fn check_apart(written: Role<'_>, other: Role<'_>) -> Result {
    let is_appended = |role: Role<'_>| !matches!(role.destination(), None | Some(Destination::File(_)));
    let is_shared_stream = is_appended(written) && is_appended(other);
    if !is_shared_stream && written.identity().is_some_and(|identity| Some(identity) == other.identity()) {
        let (Role::Input(path) | Role::Output(path) | Role::Remarks(path) | Role::Report(path)) = written;
        let (written, other) = (written.noun(), other.noun());
        return Err(Failure::usage(format_args!("{written} would overwrite {other}: {}", path.display())));
    }
    Ok(())
}
