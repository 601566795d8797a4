//! `cargo xtask ecosystem`: other people's crates, and their own tests, through `cargo loopwright`.
//!
//! `ecosystem/Cargo.toml` lists the crates. Each is copied, and built and tested in three ways from nothing. Its row
//! of the table is then saved, so that a later run can go on from there.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use xshell::{Cmd, Shell, cmd};

const MANIFEST: &str = "ecosystem/Cargo.toml";
/// The flags of Loopwright in each way to build. The first is plain cargo.
const WAYS: [Option<&str>; 3] = [None, Some("--strict"), Some("--strict --force")];
/// Cargo builds all that a crate's benchmarks need for its tests too, so these are taken out of its manifest.
const BENCHMARK_TABLES: [&str; 4] =
    ["[bench]]", "dev-dependencies.criterion]", "dev-dependencies.zenbench]", "dev-dependencies.bencher]"];
/// These test programs need a crate that is not in the registry.
const UNPUBLISHED_TESTS: [(&str, &str); 1] = [("ndarray", "oper")];
/// The unit tests of these crates include a file that their package lacks.
const WITHOUT_UNIT_TESTS: [&str; 1] = ["weezl"];
const TEST_SECONDS: &str = "1800";
/// Runs of each built workload; the fastest counts. A shared machine can be slow for seconds on end.
const ROUNDS: usize = 40;

#[derive(clap::Args)]
pub struct Args {
    /// The crates to try; all of `ecosystem/Cargo.toml` if absent
    crates: Vec<String>,
    /// Keeps the rows that earlier runs have finished
    #[arg(long)]
    resume: bool,
    /// Only times the workloads
    #[arg(long, conflicts_with = "no_timing")]
    no_tests: bool,
    /// Only runs the tests
    #[arg(long)]
    no_timing: bool,
    /// A built command to try; by default a release build is made
    #[arg(long)]
    loopwright: Option<PathBuf>,
}

struct Crate<'a> {
    sh: &'a Shell,
    loopwright: &'a Path,
    name: &'a str,
    /// Where it is built. That stays only if something fails.
    folder: PathBuf,
}

/// What came of the tests in one way to build.
struct Outcome {
    passed: usize,
    failed: BTreeSet<String>,
    loops: usize,
    seconds: f64,
    bytes: u64,
}

pub fn run(args: &Args) -> Result<()> {
    let (sh, home) = (&crate::shell()?, crate::target_directory()?.join("ecosystem"));
    let loopwright = &crate::command(sh, args.loopwright.as_deref())?;
    let metadata =
        cmd!(sh, "cargo metadata --locked --all-features --format-version 1 --manifest-path {MANIFEST}")
            .read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let packages = list(&metadata["packages"]);
    let own =
        packages.iter().find(|package| package["name"] == "ecosystem").context("the list has no package")?;
    let mut chosen = list(&own["dependencies"]);
    for name in &args.crates {
        ensure!(chosen.iter().any(|listed| listed["name"] == *name), "{MANIFEST} does not list {name}");
    }
    chosen.retain(|listed| args.crates.is_empty() || args.crates.contains(&text(&listed["name"])));

    let (mut tests, mut times, mut failures) = (String::new(), String::new(), 0);
    for listed in &chosen {
        let (name, version) = (&text(&listed["name"]), text(&listed["req"]).replace('=', ""));
        let package =
            packages.iter().find(|package| package["name"] == *name && package["version"] == version);
        let source = PathBuf::from(text(&package.context("a version is not fixed")?["manifest_path"]));
        let subject = Crate { sh, loopwright, name, folder: home.join(name) };
        let mut add_row = |table: &mut String, kind: &str, make: &dyn Fn() -> Result<String>| -> Result<()> {
            let saved = home.join(format!("{name}-{version}.{kind}"));
            if !(args.resume && saved.exists()) {
                sh.remove_path(&saved)?;
                sh.remove_path(&subject.folder)?;
                match make() {
                    Ok(cells) => {
                        sh.write_file(&saved, cells).and_then(|()| sh.remove_path(&subject.folder))?
                    }
                    Err(error) => {
                        failures += 1;
                        eprintln!("{name} fails, and stays in {}: {error:#}", subject.folder.display());
                    }
                }
            }
            let row = format!("| {name} {version} | {} |\n", sh.read_file(&saved).unwrap_or("failed".into()));
            eprint!("{row}");
            table.push_str(&row);
            Ok(())
        };
        if !args.no_timing && list(&own["targets"]).iter().any(|target| target["name"] == *name) {
            add_row(&mut times, "time", &|| subject.time())?;
        }
        if !args.no_tests {
            add_row(&mut tests, "tests", &|| subject.test(&source.with_file_name("")))?;
        }
    }
    println!("| Crate | Tests passed | Failed with cargo too | Loops changed | Build time | Size |");
    println!("| --- | ---: | ---: | ---: | ---: | ---: |\n{tests}");
    println!("| Workload | With cargo | Speed-up |\n| --- | ---: | ---: |\n{times}");
    ensure!(failures == 0, "{failures} of the crates failed");
    Ok(())
}

impl Crate<'_> {
    fn cargo(&self, way: Option<&str>) -> Cmd<'_> {
        let Self { sh, loopwright, .. } = *self;
        let command = match way {
            Some(flags) => {
                cmd!(sh, "timeout {TEST_SECONDS} {loopwright} cargo").env("LOOPWRIGHT_FLAGS", flags)
            }
            None => cmd!(sh, "timeout {TEST_SECONDS} cargo"),
        };
        command.env("CARGO_TARGET_DIR", self.folder.join("target")).env("CARGO_TERM_COLOR", "never").quiet()
    }

    /// The cells of its tests. Where there are two numbers, the second is with `--force`.
    fn test(&self, source: &Path) -> Result<String> {
        let (sh, copy) = (self.sh, self.sh.create_dir(&self.folder)?.join("source"));
        cmd!(sh, "cp -r {source} {copy}").quiet().run()?;
        let mut manifest = sh.read_file(copy.join("Cargo.toml"))?;
        if WITHOUT_UNIT_TESTS.contains(&self.name) {
            manifest = manifest.replace("\n[lib]\n", "\n[lib]\ntest = false\n");
        }
        let mut unwanted = BENCHMARK_TABLES.map(str::to_owned).to_vec();
        for (_, test) in UNPUBLISHED_TESTS.into_iter().filter(|&(owner, _)| owner == self.name) {
            unwanted.push(format!("[test]]\nname = \"{test}\""));
            sh.remove_path(copy.join(format!("tests/{test}.rs")))?;
        }
        let tables =
            manifest.split("\n[").filter(|table| !unwanted.iter().any(|name| table.starts_with(name)));
        sh.write_file(copy.join("Cargo.toml"), tables.collect::<Vec<_>>().join("\n[") + "\n[workspace]\n")?;
        let _inside = sh.push_dir(&copy);
        sh.remove_path("benches")?;
        cmd!(sh, "cargo fetch --quiet").quiet().run()?;

        let [plain, strict, forced] =
            [self.test_way(WAYS[0])?, self.test_way(WAYS[1])?, self.test_way(WAYS[2])?];
        ensure!(plain.passed > 0, "no test passes with plain cargo");
        for (ours, way) in [(&strict, WAYS[1]), (&forced, WAYS[2])] {
            let Outcome { passed, failed, .. } = ours;
            ensure!(
                (passed, failed) == (&plain.passed, &plain.failed),
                "with {way:?}, {passed} of {} tests pass, and {failed:?} fail",
                plain.passed
            );
        }
        let ratios = |of: fn(&Outcome) -> f64| {
            format!("{:.2}×, {:.2}×", of(&strict) / of(&plain), of(&forced) / of(&plain))
        };
        let (time, size) = (ratios(|outcome| outcome.seconds), ratios(|outcome| outcome.bytes as f64));
        Ok(format!(
            "{} | {} | {}, {} | {time} | {size}",
            plain.passed,
            plain.failed.len(),
            strict.loops,
            forced.loops
        ))
    }

    fn test_way(&self, way: Option<&str>) -> Result<Outcome> {
        let test =
            || self.cargo(way).args(["test", "--release", "--tests", "--no-fail-fast"]).ignore_status();
        let started = processor_seconds()?;
        let built = test().args(["--no-run", "--message-format=json-render-diagnostics"]).output()?;
        let (seconds, log) = (processor_seconds()? - started, String::from_utf8_lossy(&built.stderr));
        ensure!(built.status.success(), "the build with {way:?} fails:\n{log}");
        let loops = log
            .rsplit_once("Loopwright improved ")
            .and_then(|(_, rest)| rest.split(' ').next()?.replace(',', "").parse().ok());
        let mut bytes = 0;
        for message in serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>() {
            bytes += message?["executable"]
                .as_str()
                .map_or(Ok(0), |path| Path::new(path).metadata().map(|file| file.len()))?;
        }

        let ran = test().output()?;
        let log = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
        self.sh.write_file(
            self.folder.join(format!("test{}.log", way.unwrap_or_default().replace(' ', ""))),
            &log,
        )?;
        // A program that crashes prints no summary, and so passes nothing.
        let summary =
            |line: &str| line.strip_prefix("test result: ")?.split(' ').nth(1)?.parse::<usize>().ok();
        let failure = |line: &str| Some(line.strip_prefix("test ")?.strip_suffix(" ... FAILED")?.to_owned());
        let (passed, failed) =
            (log.lines().filter_map(summary).sum(), log.lines().filter_map(failure).collect());
        Ok(Outcome { passed, failed, loops: loops.unwrap_or(0), seconds, bytes })
    }

    /// The cells of its workload.
    fn time(&self) -> Result<String> {
        let Self { sh, name, .. } = *self;
        for way in &WAYS[..2] {
            let build = self.cargo(*way).args([
                "build",
                "--quiet",
                "--release",
                "--locked",
                "--manifest-path",
                MANIFEST,
            ]);
            build.args(["--features", name, "--bin", name]).run()?;
        }
        let (mut best, mut hashes) = ([f64::INFINITY; 2], BTreeSet::new());
        for _ in 0..ROUNDS {
            for (best, place) in best.iter_mut().zip(["target/release", "target/loopwright/release"]) {
                let printed = sh.cmd(self.folder.join(place).join(name)).read()?;
                let (seconds, hash) = printed.split_once(' ').context("a workload prints two words")?;
                *best = best.min(seconds.parse()?);
                hashes.insert(hash.to_owned());
            }
        }
        ensure!(hashes.len() == 1, "the results of the workload differ");
        Ok(format!("{:.1} ms | {:.2}×", 1000.0 * best[0], best[0] / best[1]))
    }
}

/// The processor time of all the programs that this one has run, which other work on the machine hardly changes.
fn processor_seconds() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/stat").context("this needs Linux")?;
    let fields = status.rsplit(')').next().unwrap_or_default().split_whitespace();
    Ok(fields.skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
}
