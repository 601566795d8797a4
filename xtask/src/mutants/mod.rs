//! `cargo xtask mutants`: switches off the optimizer's legality tests one at a time, and sees whether a test notices.
//!
//! A copy of the tree is built once, with [all switches](plant) in it. A mutant then costs only a run of the
//! [`trials`] that reach its switch.

mod plant;
mod trials;

use anyhow::{Context, Result};
use loopwright_testgen::bytes_from_seed;
use plant::Mutant;
use std::collections::BTreeMap;
use std::path::Path;
use trials::{Fate, Trials};
use xshell::{Shell, cmd};

/// The code that decides what is legal.
const LEGALITY: [&str; 12] = [
    "crates/affine/src/",
    "crates/memory/src/",
    "crates/transforms/src/passes/checks/",
    "crates/transforms/src/passes/induction/",
    "crates/transforms/src/passes/motion/",
    "crates/transforms/src/passes/nests/carry.rs",
    "crates/transforms/src/passes/nests/dependences.rs",
    "crates/transforms/src/passes/nests/generate/cells.rs",
    "crates/transforms/src/passes/nests/region/",
    "crates/transforms/src/passes/restructure/",
    "crates/transforms/src/passes/runtime/",
    "crates/transforms/src/passes/vectorize/",
];
/// Files among those that only judge profit or word remarks.
const NOT_LEGALITY: [&str; 3] = ["/profit.rs", "/forecast.rs", "/cause.rs"];

#[derive(clap::Args)]
pub struct Args {
    /// Only the mutants whose `FILE:LINE:` contains one of these
    places: Vec<String>,
    /// Tries only so many, drawn by the seed
    #[arg(long)]
    sample: Option<usize>,
    /// Draws the sample, and is the fuzzer's first
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many programs to generate for the mutants that the tests let through
    #[arg(long, default_value_t = 4000)]
    programs: u64,
    /// Prints the mutants, and tries none
    #[arg(long)]
    list: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let (sh, home) = (&crate::shell()?, crate::target_directory()?.join("mutants"));
    let mut chosen: Vec<_> = copy_tree(sh, &home.join("tree"))?.into_iter().enumerate().collect();
    chosen.retain(|(_, place)| {
        args.places.is_empty() || args.places.iter().any(|wanted| place.contains(wanted))
    });
    let total = chosen.len();
    if let Some(size) = args.sample {
        chosen.sort_by_cached_key(|&(number, _)| bytes_from_seed(args.seed << 32 ^ number as u64));
        chosen.truncate(size);
        chosen.sort();
    }
    if args.list {
        chosen.iter().for_each(|(number, place)| println!("{number} at {place}"));
        return Ok(());
    }
    let _inside = sh.push_dir(home.join("tree"));
    let trials = Trials::build(sh, &home.join("target"), args.seed..args.seed.saturating_add(args.programs))?;
    let mut counts = BTreeMap::<Fate, usize>::new();
    for (number, place) in &chosen {
        let fate = trials.fate(sh, *number);
        println!("{fate:?}: {number} at {place}");
        *counts.entry(fate).or_default() += 1;
    }
    println!("{} of {total} mutants: {counts:?}", chosen.len());
    Ok(())
}

/// Copies the tree with the switches in it. Returns the description of each mutant.
fn copy_tree(sh: &Shell, copy: &Path) -> Result<Vec<String>> {
    remove_leftovers(sh, &sh.create_dir(copy)?, &sh.current_dir())?;
    let mut mutants = Vec::new();
    for path in cmd!(sh, "git ls-files --cached --others --exclude-standard").read()?.lines() {
        let Ok(mut bytes) = sh.read_binary_file(path) else { continue };
        let is_code = path.ends_with(".rs") && !NOT_LEGALITY.iter().any(|end| path.ends_with(end));
        if is_code && LEGALITY.iter().any(|start| path.starts_with(start)) {
            let (text, found) =
                plant::plant(str::from_utf8(&bytes)?, mutants.len()).with_context(|| path.to_owned())?;
            mutants.extend(found.into_iter().map(|Mutant { line, what }| format!("{path}:{line}: {what}")));
            bytes = text.into_bytes();
        } else if path == "crates/ir/src/lib.rs" {
            bytes.extend(plant::SWITCH.bytes());
        }
        // A file that stays as it is need not be built again.
        if sh.read_binary_file(copy.join(path)).ok().as_ref() != Some(&bytes) {
            sh.write_file(copy.join(path), bytes)?;
        }
    }
    Ok(mutants)
}

/// Removes from an earlier `copy` what `original` no longer has, such as a file test that would now fail.
fn remove_leftovers(sh: &Shell, copy: &Path, original: &Path) -> Result<()> {
    for path in sh.read_dir(copy)? {
        let twin = original.join(path.strip_prefix(copy)?);
        if !twin.exists() {
            sh.remove_path(&path)?;
        } else if path.is_dir() {
            remove_leftovers(sh, &path, &twin)?;
        }
    }
    Ok(())
}
