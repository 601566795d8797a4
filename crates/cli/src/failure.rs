//! Errors, as the user sees them.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use annotate_snippets::{Group, Level, Renderer};

pub type Result<T = ()> = std::result::Result<T, Failure>;

/// The exit status for a fault of the command line.
pub const BAD_USAGE: u8 = 2;

/// Why the command stops: a message that is ready to print, and an exit status.
pub struct Failure {
    text: String,
    /// The message without decoration, to be quoted in another.
    plain: String,
    status: u8,
}

impl Failure {
    pub fn new(message: impl Display) -> Self {
        let plain = message.to_string();
        Self { text: render(Level::ERROR, &plain), plain, status: 1 }
    }

    /// The command line is at fault, not the input.
    pub fn usage(message: impl Display) -> Self {
        Self { status: BAD_USAGE, ..Self::new(message) }
    }

    #[cfg(not(feature = "cranelift"))]
    pub fn needs_cranelift(what: &str) -> Self {
        Self::usage(format_args!("{what} needs a build with the cargo feature `cranelift`"))
    }

    pub fn rendered(group: Group<'_>) -> Self {
        let groups = [group];
        Self { text: renderer().render(&groups), plain: Renderer::plain().render(&groups), status: 1 }
    }

    pub fn print(self) -> ExitCode {
        crate::output::to_stderr(|out| writeln!(out, "{}", self.text));
        ExitCode::from(self.status)
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.plain)
    }
}

/// For the files that we keep for ourselves. An error about a user's file says which file it is.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(error)
    }
}

/// A warning that is ready to print.
pub fn warning(message: impl Display) -> String {
    render(Level::WARNING, &message.to_string()) + "\n"
}

pub fn is_coloured() -> bool {
    io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()
}

fn renderer() -> Renderer {
    if is_coloured() { Renderer::styled() } else { Renderer::plain() }
}

fn render(level: Level<'_>, message: &str) -> String {
    renderer().render(&[Group::with_title(level.primary_title(message))])
}
