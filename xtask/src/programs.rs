//! `cargo xtask programs`: what Loopwright does to real programs, and how long it takes beside LLVM's passes.

use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Instant;
use xshell::{Cmd, Shell, cmd};

/// LLVM's passes for the job that `-O2` does.
const LLVM_PASSES: &str = "-passes=function(sroa,early-cse,simplifycfg),cgscc(inline),\
    function(sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,\
    loop-mssa(licm,loop-rotate,licm,simple-loop-unswitch<nontrivial>),simplifycfg,\
    loop(indvars,loop-deletion,loop-unroll-full),irce,gvn,loop-unroll<O2>,\
    instcombine<no-verify-fixpoint>,simplifycfg,adce)";

/// A file in `benches/programs`, and the library that it drives, whose C source is in a Cargo package.
struct Program {
    name: &'static str,
    package: (&'static str, &'static str),
    folder: &'static str,
    /// The stems of its C files; empty for all that the folder has.
    sources: &'static [&'static str],
    flags: &'static [&'static str],
}

const PROGRAMS: [Program; 4] = [
    Program {
        name: "bzip2",
        package: ("bzip2-sys", "0.1.13"),
        folder: "bzip2-1.0.8",
        sources: &["blocksort", "bzlib", "compress", "crctable", "decompress", "huffman", "randtable"],
        flags: &[],
    },
    Program { name: "lua", package: ("lua-src", "551.1.1"), folder: "lua-5.4.9", sources: &[], flags: &[] },
    Program {
        name: "sqlite",
        package: ("libsqlite3-sys", "0.41.0"),
        folder: "sqlite3",
        sources: &["sqlite3"],
        flags: &["-DSQLITE_THREADSAFE=0", "-DSQLITE_OMIT_LOAD_EXTENSION"],
    },
    Program {
        name: "zlib",
        package: ("libz-sys", "1.1.33"),
        folder: "src/zlib",
        sources: &[
            "adler32", "compress", "crc32", "deflate", "infback", "inffast", "inflate", "inftrees", "trees",
            "uncompr", "zutil",
        ],
        flags: &["-g"],
    },
];

#[derive(clap::Args)]
pub struct Args {
    /// Only the programs whose name contains this
    #[arg(long, default_value = "")]
    only: String,
    /// Runs of each built program; the fastest counts
    #[arg(long, default_value_t = 40, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// What follows `clang`, `opt`, `llvm-link` and `llvm-size` in the names of LLVM's tools
    #[arg(long, default_value = "-22", allow_hyphen_values = true)]
    suffix: String,
    /// A built command to measure; by default a release build is made
    #[arg(long)]
    loopwright: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<()> {
    let sh = &crate::shell()?;
    let target = crate::target_directory()?;
    let suffix = &args.suffix;
    cmd!(sh, "clang{suffix} --version")
        .read()
        .context("this needs LLVM's tools; name yours with --suffix")?;
    let loopwright = crate::command(sh, args.loopwright.as_deref())?;
    println!("| program | LLVM's passes | `-O2` | on two threads | run time | instructions | machine code |");
    println!("| --- | ---: | ---: | ---: | ---: | ---: | ---: |");
    for program in PROGRAMS.iter().filter(|program| program.name.contains(&args.only)) {
        let folder = sh.create_dir(target.join("programs").join(program.name))?;
        let (sources, flags) = program.fetch(sh, &folder)?;
        let (input, output) = (to_ir(sh, suffix, &sources, &flags, &folder)?, folder.join("output.ll"));
        let ours = |jobs: &str| cmd!(sh, "{loopwright} opt {input} -O2 --jobs {jobs} -o {output}");
        let [llvm, one, two] =
            race([cmd!(sh, "opt{suffix} -S {LLVM_PASSES} {input} -o {output}"), ours("1"), ours("2")], 3)?;

        // Valgrind gives up on debug information that is newer than itself.
        let [before, after] = ["plain", "wrapped"].map(|name| folder.join(name));
        for (compiler, executable) in
            [(cmd!(sh, "clang{suffix}"), &before), (cmd!(sh, "{loopwright} cc"), &after)]
        {
            compiler
                .args(&flags)
                .args(&sources)
                .args(["-lm", "-Wl,--strip-debug", "-o"])
                .arg(executable)
                .quiet()
                .run()?;
        }
        let [plain, wrapped] = race([cmd!(sh, "{before}"), cmd!(sh, "{after}")], args.rounds)?;
        let work = instructions(sh, &after)? / instructions(sh, &before)?;
        let growth = code_size(sh, suffix, &after)? / code_size(sh, suffix, &before)?;
        let [time, work, size] = [wrapped / plain, work, growth].map(|ratio| 100.0 * (ratio - 1.0));
        let name = program.name;
        println!(
            "| {name} | {llvm:.2} s | {one:.2} s | {two:.2} s | {time:+.1}% | {work:+.1}% | {size:+.1}% |"
        );
    }
    Ok(())
}

impl Program {
    /// The C files, and the flags that compile them.
    fn fetch(&self, sh: &Shell, folder: &Path) -> Result<(Vec<PathBuf>, Vec<OsString>)> {
        let (package, version) = self.package;
        let (manifest, vendor) = (folder.join("Cargo.toml"), folder.join("vendor"));
        let dependency = format!("[dependencies]\n{package} = \"={version}\"\n");
        sh.write_file(
            &manifest,
            format!("[workspace]\n[package]\nname = \"sources\"\nedition = \"2024\"\n{dependency}"),
        )?;
        sh.write_file(folder.join("src/lib.rs"), "")?;
        cmd!(sh, "cargo vendor --quiet --respect-source-config --manifest-path {manifest} {vendor}")
            .read()?;

        let library = vendor.join(package).join(self.folder);
        let mut sources = sh.read_dir(&library)?;
        sources.retain(|path| {
            path.extension().is_some_and(|extension| extension == "c")
                && (self.sources.is_empty()
                    || self.sources.iter().any(|&stem| path.file_stem() == Some(stem.as_ref())))
        });
        sources.insert(0, Path::new("benches/programs").join(self.name).with_extension("c"));
        let flags = self.flags.iter().chain(&["-w", "-O2", "-I"]).map(OsString::from).chain([library.into()]);
        Ok((sources, flags.collect()))
    }
}

/// The whole program as clang's front end leaves it.
fn to_ir(
    sh: &Shell,
    suffix: &str,
    sources: &[PathBuf],
    flags: &[OsString],
    folder: &Path,
) -> Result<PathBuf> {
    let parts: Vec<PathBuf> =
        (0..sources.len()).map(|index| folder.join(format!("part{index}.ll"))).collect();
    for (source, part) in sources.iter().zip(&parts) {
        cmd!(sh, "clang{suffix} -Xclang -disable-llvm-passes -S -emit-llvm {flags...} {source} -o {part}")
            .quiet()
            .run()?;
    }
    let input = folder.join("input.ll");
    cmd!(sh, "llvm-link{suffix} -S {parts...} -o {input}").quiet().run()?;
    Ok(input)
}

/// The best wall time of each command, which must all print the same. They take turns, so that a slow spell of
/// the machine hits them all.
fn race<const N: usize>(commands: [Cmd<'_>; N], rounds: u32) -> Result<[f64; N]> {
    let (mut best, mut expected) = ([f64::INFINITY; N], None);
    for _ in 0..rounds {
        for (command, best) in commands.iter().zip(&mut best) {
            let started = Instant::now();
            let printed = command.output()?.stdout;
            *best = best.min(started.elapsed().as_secs_f64());
            ensure!(
                *expected.get_or_insert_with(|| printed.clone()) == printed,
                "`{command}` prints something else"
            );
        }
    }
    Ok(best)
}

/// How many instructions one run takes. Unlike its time, that is the same on a busy machine.
fn instructions(sh: &Shell, executable: &Path) -> Result<f64> {
    let counts = executable.with_extension("counts");
    cmd!(sh, "valgrind -q --tool=cachegrind --cache-sim=no --cachegrind-out-file={counts} {executable}")
        .output()?;
    let counts = sh.read_file(counts)?;
    let total = counts.lines().find_map(|line| line.strip_prefix("summary: "));
    Ok(total.context("Valgrind gave no total")?.parse()?)
}

fn code_size(sh: &Shell, suffix: &str, executable: &Path) -> Result<f64> {
    let sections = cmd!(sh, "llvm-size{suffix} -A {executable}").read()?;
    let size = sections.lines().find_map(|line| line.strip_prefix(".text ")?.split_whitespace().next());
    Ok(size.context("the program has no .text section")?.parse()?)
}
