//! `loopwright cargo`: cargo runs as usual, with this program as its wrapper of rustc.
//!
//! ```text
//! loopwright cargo ──> cargo ──> loopwright rustc ──> rustc ──> loopwright as the linker ──> the linker
//!     session                    compiles the members           compiles the objects
//!                                of archives, afterwards        of programs and shared libraries
//! ```
//!
//! rustc leaves each crate as one module of bitcode, and we turn it into the object that rustc would have
//! made. Libraries thus hold machine code as always, and no linker has to understand bitcode.

mod backend;
mod explain;
mod graft;
pub mod linker;
mod prepare;
pub mod rustc;
mod session;
mod unit;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use super::flags::Flags;
use crate::failure::{Failure, Result};
use crate::tools::{self, LLVM_VERSION};
use crate::{interrupt, output, process};
use explain::Request;
pub use session::is_in_session;
use session::{Session, Tools};

/// Our builds live in this folder of the target directory, so that they never replace a plain one.
const FOLDER: &str = "loopwright";
/// A build for `explain` has line tables, so the two would keep rebuilding each other.
const EXPLAIN_FOLDER: &str = "loopwright/explain";

pub fn cargo(args: &[OsString]) -> Result<ExitCode> {
    let flags = Flags::from_environment()?;
    let mut line = CommandLine::new(args);
    let asked = line.own.split_first().filter(|(command, _)| *command == "explain");
    let (request, build_args) = asked.map(|(_, words)| Request::parse_out(words)).unzip();
    line.own = build_args.as_deref().unwrap_or(line.own);
    let config = cargo_config2::Config::load().map(|config| config.build).unwrap_or_default();
    let this = env::current_exe()?;
    let mut cargo = line.program("cargo");

    let deferral = interrupt::defer();
    let scratch = tempfile::Builder::new().prefix("loopwright-").tempdir()?;
    // Without a workspace, as for `cargo install NAME`, nothing that is built is kept.
    let [target, build] = line.directories().unwrap_or_else(|| [(); 2].map(|()| scratch.path().into()));
    let folder = if request.is_some() { EXPLAIN_FOLDER } else { FOLDER };
    let (target, build) = (target.join(folder), build.join(folder));
    cargo
        .args(line.without_target_dir())
        .env("CARGO_TARGET_DIR", &target)
        .env("CARGO_BUILD_BUILD_DIR", &build);

    let tools = find_tools(|| line.program(config.rustc.as_deref().unwrap_or(Path::new("rustc"))));
    // Any other profile may not optimize. If it does, its first crate reports the missing tools.
    if line.has("--release") || line.has("-r") || line.has("bench") {
        tools.as_ref().map_err(Failure::new)?;
    }
    let session = Session {
        folder: scratch.path().to_owned(),
        home: env::current_dir()?,
        build,
        tools,
        wrapper: config.rustc_wrapper.filter(|wrapper| *wrapper != this && !wrapper.as_os_str().is_empty()),
        explains: request.is_some(),
    };
    session.publish(&mut cargo)?;
    // A new version of this program makes different code, so it counts as a change to every optimized crate.
    let installed =
        fs::metadata(&this)?.modified()?.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
    cargo.env(session::STAMP, installed.as_nanos().to_string()).env("RUSTC_WRAPPER", &this);

    if let Some(request) = request {
        return request.run(cargo, &session);
    }
    let status = process::run(&mut cargo)?;
    if !line.has("-q")
        && !line.has("--quiet")
        && let Some(summary) = session.summary(&flags, status.success())
    {
        output::to_stderr(|out| writeln!(out, "{:>12} {summary}", "Loopwright"));
    }
    if status.code().is_some() {
        // The program under `cargo run` has dealt with any signal, and its status counts.
        std::mem::forget(deferral);
    }
    Ok(process::exit_code(status))
}

/// LLVM's tools in the very version that rustc has, since each must read the other's bitcode.
fn find_tools(rustc: impl Fn() -> Command) -> std::result::Result<Tools, String> {
    let banner = process::read(rustc().arg("-vV")).map_err(|failure| failure.to_string())?;
    let version = tools::version_after(&banner, "LLVM version: ").unwrap_or(0);
    if version < LLVM_VERSION {
        return Err(format!(
            "{} has LLVM {version}, and loopwright needs {LLVM_VERSION}\ninstall a later Rust with `rustup update`",
            banner.lines().next().unwrap_or("rustc")
        ));
    }
    let host = banner.lines().find_map(|line| line.strip_prefix("host: ")).unwrap_or_default().to_owned();
    let found =
        tools::find(["opt", "llc", "llvm-ar"], version..=version, || tools::rustup_folder(&mut rustc()));
    let [opt, llc, ar] = found.map_err(|failure| failure.to_string())?;
    Ok(Tools { opt, llc, ar, host })
}

/// Cargo's arguments, of which we look at very few.
struct CommandLine<'a> {
    /// What follows the `+` of rustup.
    toolchain: Option<&'a str>,
    own: &'a [OsString],
    /// From `--` on, the arguments are another program's.
    passed_on: &'a [OsString],
}

impl<'a> CommandLine<'a> {
    fn new(args: &'a [OsString]) -> Self {
        let toolchain = args.first().and_then(|arg| arg.to_str()?.strip_prefix('+'));
        let args = &args[usize::from(toolchain.is_some())..];
        let (own, passed_on) = args.split_at(args.iter().position(|arg| arg == "--").unwrap_or(args.len()));
        Self { toolchain, own, passed_on }
    }

    fn program(&self, name: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(name);
        command.envs(self.toolchain.map(|toolchain| ("RUSTUP_TOOLCHAIN", toolchain)));
        command
    }

    fn has(&self, word: &str) -> bool {
        self.own.iter().any(|arg| arg == word)
    }

    /// Each `FLAG VALUE` or `FLAG=VALUE`, with the positions of its words.
    fn values(&self, flag: &'a str) -> impl Iterator<Item = (&'a OsStr, std::ops::RangeInclusive<usize>)> {
        let own = self.own;
        own.iter().enumerate().filter_map(move |(at, arg)| match arg.to_str()?.strip_prefix(flag)? {
            "" => Some((own.get(at + 1)?.as_os_str(), at..=at + 1)),
            rest => Some((OsStr::new(rest.strip_prefix('=')?), at..=at)),
        })
    }

    /// All arguments but those that would put the build back into the plain directories.
    fn without_target_dir(&self) -> impl Iterator<Item = &'a OsString> {
        let is_directory = |setting: &OsStr| {
            let key = setting.to_str().and_then(|setting| setting.split('=').next());
            matches!(key.map(str::trim), Some("build.target-dir" | "build.build-dir"))
        };
        let settings = self.values("--config").filter(|(setting, _)| is_directory(setting));
        let dropped: Vec<usize> =
            self.values("--target-dir").chain(settings).flat_map(|(_, at)| at).collect();
        let own = self.own.iter().enumerate().filter(move |(at, _)| !dropped.contains(at));
        own.map(|(_, arg)| arg).chain(self.passed_on)
    }

    /// Where plain cargo would put its results and its intermediate files.
    fn directories(&self) -> Option<[PathBuf; 2]> {
        let mut metadata = self.program("cargo");
        metadata.args(["metadata", "--no-deps", "--format-version=1"]);
        for flag in ["--manifest-path", "--config"] {
            metadata.args(self.values(flag).flat_map(|(value, _)| [OsStr::new(flag), value]));
        }
        if self.has("install") {
            match self.values("--path").next() {
                Some((package, _)) => {
                    metadata.arg("--manifest-path").arg(Path::new(package).join("Cargo.toml"))
                }
                None => return None,
            };
        }
        metadata.envs(self.values("--target-dir").map(|(folder, _)| ("CARGO_TARGET_DIR", folder)));
        let answer: serde_json::Value = serde_json::from_str(&process::read(&mut metadata).ok()?).ok()?;
        let target = answer["target_directory"].as_str()?;
        Some([target, answer["build_directory"].as_str().unwrap_or(target)].map(PathBuf::from))
    }
}
