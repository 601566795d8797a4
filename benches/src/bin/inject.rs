//! Fault injection: flips one bit of one value in each run of a kernel, with and without `harden`.

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use loopwright_benches::{clang, kernel_folder, kernel_sources, to_llvm};
use loopwright_interp::{Datum, Frame, Host, Libc, Machine, Observer, Reply, Request, Settings, Stop};
use loopwright_ir::{Flags, Inst, Module, SymbolData};
use loopwright_transforms::{Backend, Level, Options, Pipeline, optimize};
use rayon::prelude::*;
use std::io::{self, Sink};
use std::path::Path;
use std::process::Command;

/// What follows `-O2`.
const VARIANTS: [&str; 4] = ["", "harden", "harden<loads=none>", "harden<loads=all>"];

/// The code of the trap with which `harden` ends a run.
const FAULT: Stop = Stop::Trap(loopwright_interp::Trap::Code(250));

/// A run that takes this many times as long as it should has hung.
const PATIENCE: u64 = 4;

/// Flips one bit of one value in each run of a kernel, with and without `harden`
#[derive(Parser)]
struct Args {
    /// The runs of each kernel in each variant
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u64).range(1..))]
    runs: u64,
    /// Seeds the choice of faults
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Only the kernels whose names contain this
    #[arg(long, default_value = "")]
    only: String,
    /// Do not time the kernels as machine code
    #[arg(long)]
    no_native: bool,
}

#[derive(Clone, Copy)]
enum Outcome {
    Benign,
    Detected,
    Crashed,
    SilentlyWrong,
}

/// One kernel in one variant.
struct Figures {
    /// By [`Outcome`].
    runs: [u64; 4],
    /// The values that a run computes, each a target.
    values: f64,
    seconds: Option<f64>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let mut kernels = Vec::new();
    println!("{:28}{}", "silently wrong", VARIANTS.map(|variant| format!("{:>20}", title(variant))).concat());
    for source in kernel_sources()? {
        let name = source.file_stem().unwrap_or_default().to_string_lossy();
        if name.contains(&args.only) {
            let figures = measure(&to_llvm(&source)?, &args).with_context(|| format!("in {name}"))?;
            let cell = |one: &Figures| format!("{:20}", one.runs[Outcome::SilentlyWrong as usize]);
            println!("{name:28}{}", figures.iter().map(cell).collect::<String>());
            kernels.push(figures);
        }
    }
    ensure!(!kernels.is_empty(), "no kernel's name contains `{}`", args.only);
    summarize(&kernels);
    Ok(())
}

fn title(variant: &str) -> &str {
    if variant.is_empty() { "plain" } else { variant }
}

fn summarize(kernels: &[Vec<Figures>]) {
    let count = |at: usize, outcome: usize| kernels.iter().map(|all| all[at].runs[outcome]).sum::<u64>();
    let silent = |at| count(at, Outcome::SilentlyWrong as usize) as f64;
    println!("\n{:18}  benign detected crashed  silent  silent falls  values  run time", "");
    for (at, variant) in VARIANTS.into_iter().enumerate() {
        let growth = |measure: fn(&Figures) -> Option<f64>| {
            let logs = kernels.iter().map(|all| Some((measure(&all[at])? / measure(&all[0])?).ln()));
            let mean = logs.sum::<Option<f64>>().map(|sum| (sum / kernels.len() as f64).exp());
            mean.map_or("-".to_owned(), |mean| format!("{mean:.2}x"))
        };
        let [benign, detected, crashed, wrong] = [0, 1, 2, 3].map(|outcome| count(at, outcome));
        let fall = if wrong == 0 { "to none".to_owned() } else { format!("{:.1}x", silent(0) / silent(at)) };
        let (values, time) = (growth(|one| Some(one.values)), growth(|one| one.seconds));
        let name = title(variant);
        println!("{name:18}{benign:8}{detected:9}{crashed:8}{wrong:8}{fall:>14}{values:>8}{time:>10}");
    }
}

fn measure(text: &str, args: &Args) -> Result<Vec<Figures>> {
    let (mut plain, source) = loopwright_llvm::read(text)?;
    optimize(&mut plain, &Pipeline::standard(Level::O2, Backend::Llvm), &Options::default())?;
    let mut expected = None;
    let variant = |passes: &str| {
        let mut module = plain.clone();
        optimize(&mut module, &passes.parse()?, &Options::default())?;
        let native = if args.no_native { None } else { Some(time_natively(&module, &source)?) };
        let (printed, seconds) = native.unzip();
        drop_poison_flags(&mut module);

        let mut counter = Striker::default();
        let (checksum, steps) =
            run(&module, u64::MAX, &mut counter).with_context(|| format!("with `{passes}`"))?;
        let results = (checksum.clone(), printed);
        ensure!(
            *expected.get_or_insert_with(|| results.clone()) == results,
            "`{passes}` changes the checksum"
        );

        let mut random = SplitMix(args.seed);
        let faults: Vec<_> = (0..args.runs).map(|_| (random.next() % counter.seen, random.next())).collect();
        let strike = |&(target, bit): &(u64, u64)| match run(
            &module,
            PATIENCE * steps,
            &mut Striker { seen: 0, fault: Some((target, bit)) },
        ) {
            Ok((result, _)) if result == checksum => Outcome::Benign,
            Ok(_) => Outcome::SilentlyWrong,
            Err(stop) if stop == FAULT => Outcome::Detected,
            Err(_) => Outcome::Crashed,
        };
        let mut runs = [0; 4];
        faults
            .par_iter()
            .map(strike)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|outcome| runs[outcome as usize] += 1);
        Ok(Figures { runs, values: counter.seen as f64, seconds })
    };
    VARIANTS.into_iter().map(variant).collect()
}

/// Hardware wraps where the interpreter would make poison and then stop.
fn drop_poison_flags(module: &mut Module) {
    for func in &mut module.functions {
        for inst in func.blocks().flat_map(|block| func.insts(block)).collect::<Vec<_>>() {
            func.set_flags(inst, func.flags(inst) - Flags::POISON);
        }
    }
}

/// Runs a kernel at its tiny size, and returns its checksum and the steps taken. Only `kernel` is struck.
fn run(module: &Module, steps: u64, striker: &mut Striker) -> Result<(Vec<Datum>, u64), Stop> {
    let function = |name: &str| {
        module.function(name).ok_or_else(|| Stop::Unsupported(format!("a kernel without @{name}")))
    };
    let mut driver = Driver { libc: Libc::new(io::sink(), io::sink()), random: SplitMix(1) };
    let mut settings = Settings::default();
    settings.steps = steps;
    let mut machine = Machine::new(module, settings, &mut driver)?;
    machine.call(function("setup")?, &[Datum::new(0)], &mut driver, &mut ())?;
    machine.call(function("kernel")?, &[], &mut driver, striker)?;
    Ok((machine.call(function("checksum")?, &[], &mut driver, &mut ())?, machine.steps()))
}

/// Counts the results of instructions, and flips a bit in one of them.
#[derive(Default)]
struct Striker {
    seen: u64,
    /// Which result, and which bit modulo its width.
    fault: Option<(u64, u64)>,
}

impl Observer for Striker {
    fn after(&mut self, frame: Frame<'_>, inst: Inst, results: &mut [Datum]) {
        let func = frame.func();
        for (value, datum) in func.results(inst).zip(results) {
            if let Some((target, bit)) = self.fault
                && target == self.seen
                && let Some((bits, width)) = datum.bits().zip(func.ty(value).bits(func.pointer_bits()))
            {
                *datum = datum.with_bits(bits ^ 1 << (bit % u64::from(width)));
            }
            self.seen += 1;
        }
    }
}

/// What `driver.c` gives a kernel.
struct Driver {
    libc: Libc<Sink, Sink>,
    random: SplitMix,
}

impl Host for Driver {
    fn call(&mut self, callee: &SymbolData, request: Request<'_>) -> Result<Reply, Stop> {
        let result = match (callee.name.as_str(), request.args) {
            ("next_random", []) => self.random.next(),
            ("bounds_fail", _) => return Err(Stop::Abort),
            ("hash_bytes", &[hash, bytes, length]) => {
                let memory = &*request.memory;
                (0..length.required()? as i64).try_fold(hash.required()? as u64, |hash, at| {
                    let byte = memory.load(memory.offset(bytes, at), 1)?.required()? as u64;
                    Ok::<_, Stop>(
                        (hash ^ byte).wrapping_mul(0x100_0000_01b3).wrapping_add(0xcbf2_9ce4_8422_2325),
                    )
                })?
            }
            _ => return self.libc.call(callee, request),
        };
        Ok(Datum::new(result.into()).into())
    }
}

struct SplitMix(u64);

impl SplitMix {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mix = |z: u64, shift: u32, factor| (z ^ z >> shift).wrapping_mul(factor);
        mix(mix(mix(self.0, 30, 0xbf58_476d_1ce4_e5b9), 27, 0x94d0_49bb_1331_11eb), 31, 1)
    }
}

/// Compiles a kernel with `clang -O2`, and returns its checksum and the best of three times at full size.
fn time_natively(module: &Module, source: &loopwright_llvm::Source<'_>) -> Result<(Vec<u8>, f64)> {
    let folder = tempfile::tempdir()?;
    let (ir, binary) = (folder.path().join("kernel.ll"), folder.path().join("kernel"));
    let mut text = Vec::new();
    loopwright_llvm::write(module, source, &mut text)?;
    std::fs::write(&ir, text)?;
    clang("-w -O2 -o", &[&binary, &ir, &kernel_folder().join("driver.c"), Path::new("-lm")])?;
    (0..2).try_fold(time_once(&binary)?, |(printed, best), _| Ok((printed, best.min(time_once(&binary)?.1))))
}

fn time_once(binary: &Path) -> Result<(Vec<u8>, f64)> {
    let output = Command::new(binary).output()?;
    if !output.status.success() {
        bail!("the compiled kernel failed: {}", output.status);
    }
    Ok((output.stdout, String::from_utf8(output.stderr)?.trim().parse::<f64>()?.max(1e-6)))
}
