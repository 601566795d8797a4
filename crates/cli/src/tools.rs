//! Finds LLVM's programs, and uses them for bitcode. We link no LLVM.

use std::env;
use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::failure::{Failure, Result};
use crate::process;

/// The version of LLVM whose text we read and write.
pub const LLVM_VERSION: u32 = 22;

/// Later versions are tried too, since their text seldom differs. The bound only ends the search by suffix.
pub const VERSIONS: RangeInclusive<u32> = LLVM_VERSION..=LLVM_VERSION + 16;

/// Names the folder that has the programs. No other is searched then.
const SETTING: &str = "LOOPWRIGHT_LLVM";

/// Finds programs that belong together, in one of `versions`. `preferred` is searched before the path.
pub fn find<const N: usize>(
    names: [&str; N],
    versions: RangeInclusive<u32>,
    preferred: impl FnOnce() -> Option<PathBuf>,
) -> Result<[PathBuf; N]> {
    let setting = env::var_os(SETTING).filter(|folder| !folder.is_empty());
    let places: Vec<OsString> = match &setting {
        Some(folder) => vec![folder.clone()],
        None => preferred().map(OsString::from).into_iter().chain(env::var_os("PATH")).collect(),
    };
    let oldest = *versions.start();
    let suffixes: Vec<Option<u32>> =
        [Some(oldest), None].into_iter().chain(versions.clone().skip(1).map(Some)).collect();
    let mut unfit = None;
    for (place, suffix) in places.iter().flat_map(|place| suffixes.iter().map(move |suffix| (place, suffix)))
    {
        let locate = |name: &&str| {
            let name = suffix.map_or(name.to_string(), |version| format!("{name}-{version}"));
            std::path::absolute(which::which_in(name, Some(place), ".").ok()?).ok()
        };
        let found = names.iter().map(locate).collect::<Option<Vec<_>>>();
        let Some(Ok(programs)) = found.map(<[PathBuf; N]>::try_from) else { continue };
        match suffix.or_else(|| version_of(&programs[0])) {
            Some(version) if versions.contains(&version) => return Ok(programs),
            Some(version) => unfit = Some(format!("; {} is version {version}", programs[0].display())),
            None => {}
        }
    }
    let within = setting.map(|folder| format!(" in {SETTING}={}", folder.display())).unwrap_or_default();
    let packages = if names[0].starts_with("clang") {
        format!("clang {oldest} (`apt install clang-{oldest}`)")
    } else {
        format!("them with `rustup component add llvm-tools` or `apt install llvm-{oldest}`")
    };
    Err(Failure::new(format_args!(
        "cannot find {} of LLVM {oldest}{within}{}\ninstall {packages}, or name the folder in {SETTING}",
        names.join(", "),
        unfit.unwrap_or_default(),
    )))
}

/// Where `rustup component add llvm-tools` puts the programs for this compiler.
pub fn rustup_folder(rustc: &mut Command) -> Option<PathBuf> {
    let libraries = PathBuf::from(process::read(rustc.args(["--print", "target-libdir"])).ok()?);
    Some(libraries.with_file_name("bin"))
}

fn version_of(program: &Path) -> Option<u32> {
    let banner = process::read(Command::new(program).arg("--version")).ok()?;
    version_after(&banner, "LLVM version ").or_else(|| version_after(&banner, "clang version "))
}

/// The major version that follows `label` in a program's banner.
pub fn version_after(banner: &str, label: &str) -> Option<u32> {
    banner.split_once(label)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// Whether this is LLVM bitcode, bare or in its wrapper.
pub fn is_bitcode(bytes: &[u8]) -> bool {
    bytes.starts_with(b"BC\xc0\xde") || bytes.starts_with(b"\xde\xc0\x17\x0b")
}

pub fn disassemble(bitcode: &[u8]) -> Result<Vec<u8>> {
    let text = process::filter(&mut bitcode_tool("llvm-dis")?, bitcode)?;
    // A ThinLTO summary lists each function's calls, so it would be untrue of our output. It comes last.
    let lines = text.split_inclusive(|&byte| byte == b'\n').take_while(|line| !line.starts_with(b"^"));
    Ok(text[..lines.map(<[u8]>::len).sum()].to_vec())
}

pub fn assemble(text: &[u8]) -> Result<Vec<u8>> {
    process::filter(&mut bitcode_tool("llvm-as")?, text)
}

fn bitcode_tool(name: &str) -> Result<Command> {
    // Asking rustc takes time, so the path is tried first.
    let in_rustup = |_| find([name], VERSIONS, || rustup_folder(&mut Command::new("rustc")));
    let [program] = find([name], VERSIONS, || None).or_else(in_rustup)?;
    let mut command = Command::new(program);
    command.args(["-", "-o", "-"]);
    Ok(command)
}
