//! The seeded fuzzer: checks the cases of consecutive seeds, and shrinks those that fail.

use anyhow::{Context, bail};
use loopwright_testgen::{Case, Property, Tally, bytes_from_seed};
use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant, SystemTime};

/// A case that takes this long is taken to hang.
const PATIENCE: Duration = Duration::from_secs(60);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

/// Where the last panic happened. Shrinking panics many times, so the hook itself stays silent.
static PANIC_PLACE: Mutex<String> = Mutex::new(String::new());

#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct Args {
    /// The passes to run, such as `rotate,unroll` or `-O3`; a pass without options gets random ones
    #[arg(long, allow_hyphen_values = true)]
    passes: Option<String>,
    /// Checks the analyses, not the passes
    #[arg(long)]
    analyses: bool,
    /// The first seed; one from the clock if absent
    #[arg(long)]
    seed: Option<u64>,
    /// Checks this many programs, however long that takes
    #[arg(long)]
    programs: Option<u64>,
    /// Saves a failing program as it is
    #[arg(long)]
    no_shrink: bool,
    /// Stops after this many failures
    #[arg(long, default_value_t = 1)]
    failures: usize,
    /// Leaves out the reasons for which passes fired or declined
    #[arg(long)]
    brief: bool,
    /// Prints the case of the first seed, and checks nothing
    #[arg(long)]
    show: bool,
}

impl Args {
    fn case(&self, seed: u64) -> anyhow::Result<Case> {
        let bytes = bytes_from_seed(seed);
        Ok(self
            .passes
            .as_ref()
            .map_or_else(|| Ok(Case::generate(&bytes)), |list| Case::with_passes(&bytes, list))?)
    }
}

pub fn run(args: &Args, time: Duration) -> anyhow::Result<()> {
    let first =
        args.seed.map_or_else(|| SystemTime::UNIX_EPOCH.elapsed().map(|now| now.as_micros() as u64), Ok)?;
    let case = args.case(first)?;
    if args.show {
        print!("{case}");
        return Ok(());
    }
    eprintln!("checking the seeds from {first} on");
    let (sender, started) = mpsc::channel();
    let worker = std::thread::spawn({
        let args = args.clone();
        move || work(&args, first, time, &sender)
    });
    let mut seed = first;
    loop {
        match started.recv_timeout(PATIENCE) {
            Ok(next) => seed = next,
            Err(RecvTimeoutError::Timeout) => {
                bail!("seed {seed} hangs; it is in {}", save(seed, &args.case(seed)?.to_string())?.display())
            }
            Err(RecvTimeoutError::Disconnected) => {
                return worker
                    .join()
                    .ok()
                    .with_context(|| format!("seed {seed}: the fuzzer itself {}", panic_place()))?;
            }
        }
    }
}

fn work(args: &Args, first: u64, time: Duration, started: &Sender<u64>) -> anyhow::Result<()> {
    silence_panics();
    let property = if args.analyses { Property::Analyses } else { Property::Passes };
    let (clock, mut reported) = (Instant::now(), Duration::ZERO);
    let (mut tally, mut failures) = (Tally::default(), 0);
    let is_wanted =
        |seed: &u64| args.programs.map_or(clock.elapsed() < time, |programs| seed - first < programs);
    for seed in (first..=u64::MAX).take_while(is_wanted) {
        started.send(seed)?;
        let case = args.case(seed)?;
        if let Err(failure) = property.check(&case, &mut tally) {
            eprintln!("seed {seed} fails after {:.1?}: {failure}\n{}", clock.elapsed(), panic_place());
            let text = (!args.no_shrink)
                .then(|| property.shrink(&case))
                .flatten()
                .unwrap_or_else(|| case.to_string());
            println!("{text}\nsaved as {}\n", save(seed, &text)?.display());
            panic_place();
            failures += 1;
        }
        if failures >= args.failures {
            break;
        }
        if clock.elapsed() > reported + PROGRESS_INTERVAL {
            reported = clock.elapsed();
            eprintln!("{reported:.0?}: {} programs, {failures} failures", tally.programs());
        }
    }
    if args.brief || failures > 0 {
        println!("{tally}")
    } else {
        println!("{tally:#}")
    }
    anyhow::ensure!(failures == 0, "{failures} of the programs failed");
    Ok(())
}

fn silence_panics() {
    std::panic::set_hook(Box::new(|panic| {
        PANIC_PLACE.lock().into_iter().for_each(|mut place| *place = panic.to_string());
    }));
}

/// The last panic's place and message, which are then forgotten.
fn panic_place() -> String {
    PANIC_PLACE.lock().map(|mut place| std::mem::take(&mut *place)).unwrap_or_default()
}

fn save(seed: u64, text: &str) -> anyhow::Result<PathBuf> {
    let directory = crate::root().join("fuzz/artifacts/seeded");
    let path = directory.join(format!("{seed}.lw"));
    fs::create_dir_all(&directory).and_then(|()| fs::write(&path, text))?;
    Ok(path)
}
