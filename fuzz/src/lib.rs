//! What the targets share. `cargo xtask fuzz` steers it with two variables of the environment:
//!
//! - `LOOPWRIGHT_REPORT` names a file that is kept up to date with the run's figures.
//! - `LOOPWRIGHT_SHRINK` names a file for the shrunk case. The input is then shrunk, not checked.

use loopwright_testgen::{Case, Property, Tally, bytes_from_seed};
use std::cell::RefCell;
use std::time::{Duration, Instant};
use std::{env, fs};

const REPORT_INTERVAL: Duration = Duration::from_secs(1);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

struct Run {
    tally: Tally,
    inputs: u64,
    started: Instant,
    next_report: Duration,
    next_progress: Duration,
}

thread_local! {
    static RUN: RefCell<Run> = RefCell::new(Run {
        tally: Tally::default(),
        inputs: 0,
        started: Instant::now(),
        next_report: Duration::ZERO,
        next_progress: PROGRESS_INTERVAL,
    });
}

/// Checks the case of `bytes`, and panics if it fails.
pub fn check(property: Property, bytes: &[u8]) {
    let case = Case::generate(bytes);
    if let Some(path) = env::var_os("LOOPWRIGHT_SHRINK") {
        // Machine code may crash this process, and the whole case is better than none.
        fs::write(&path, case.to_string()).expect("the case can be saved");
        // libFuzzer's hook would abort at the first of the many panics.
        std::panic::set_hook(Box::new(|_| {}));
        if let Some(text) = property.shrink(&case) {
            fs::write(&path, text).expect("the case can be saved");
        }
        return;
    }
    RUN.with_borrow_mut(|run| property.check(&case, &mut run.tally))
        .unwrap_or_else(|failure| panic!("{failure}"));
    count_input();
}

/// Changes the `size` bytes of a case in `data`, and returns their new number. With libFuzzer's own mutations
/// alone, a run would stay with the few passes and kernels that the first bytes of its corpus choose.
pub fn mutate(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let fresh = bytes_from_seed(seed.into());
    let end = fresh.len().min(max_size);
    let renewed = match seed % 4 {
        0 => return libfuzzer_sys::fuzzer_mutate(data, size, max_size),
        1 => 0..end,
        // Other passes for the same program.
        2 => 0..end.min(32),
        // Another way for the program to go on.
        _ => (4 * usize::from(fresh[0])).min(size).min(end)..end,
    };
    data[renewed.clone()].copy_from_slice(&fresh[renewed.clone()]);
    size.max(renewed.end).min(max_size)
}

/// Shows progress, and saves the figures: libFuzzer ends the process without a last word to its target.
pub fn count_input() {
    RUN.with_borrow_mut(|run| {
        run.inputs += 1;
        let elapsed = run.started.elapsed();
        if elapsed >= run.next_progress {
            run.next_progress += PROGRESS_INTERVAL;
            eprintln!("{elapsed:.0?}: {} inputs", run.inputs);
        }
        if elapsed >= run.next_report && run.tally.programs() > 0 {
            run.next_report = elapsed + REPORT_INTERVAL;
            if let Some(path) = env::var_os("LOOPWRIGHT_REPORT") {
                fs::write(path, format!("{:#}\n", run.tally)).expect("the report can be saved");
            }
        }
    });
}
