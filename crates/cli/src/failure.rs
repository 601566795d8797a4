//! Errors, as the user sees them.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use annotate_snippets::{Group, Level, Renderer};

pub type Result<T = ()> = std::result::Result<T, Failure>;

/// Why the command stops: a message that is ready to print, and an exit status.
pub struct Failure {
    text: String,
    status: u8,
}

impl Failure {
    pub fn new(message: impl Display) -> Self {
        Self::rendered(Group::with_title(Level::ERROR.primary_title(message.to_string())))
    }

    /// The command line is at fault, not the input.
    pub fn usage(message: impl Display) -> Self {
        Self { status: 2, ..Self::new(message) }
    }

    #[cfg(not(feature = "cranelift"))]
    pub fn needs_cranelift(what: &str) -> Self {
        Self::usage(format_args!("{what} needs a build with the cargo feature `cranelift`"))
    }

    pub fn rendered(group: Group<'_>) -> Self {
        let colored = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let renderer = if colored { Renderer::styled() } else { Renderer::plain() };
        Self { text: renderer.render(&[group]), status: 1 }
    }

    pub fn print(self) -> ExitCode {
        crate::output::to_stderr(|out| writeln!(out, "{}", self.text));
        ExitCode::from(self.status)
    }
}
