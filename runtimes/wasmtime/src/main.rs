//! Runs a module that imports `h.start` and `h.stop` and exports `run: () -> i64`. Prints that result, and on
//! standard error the CPU seconds between the two calls.

use anyhow::Result;
use clap::Parser;
use loopwright_cranelift::{Level, Options, Pipeline};
use rustix::time::{ClockId, clock_gettime};
use std::path::PathBuf;
use wasmtime::{Caller, Config, Engine, Linker, Module, Store};

#[derive(Parser)]
struct Args {
    file: PathBuf,
    /// The level; 0 is stock Wasmtime
    #[arg(short = 'O', default_value_t = 2, value_parser = clap::value_parser!(u8).range(0..=3))]
    level: u8,
    /// A list of passes in place of the level's
    #[arg(long)]
    passes: Option<Pipeline>,
    /// Check each access, with a Spectre guard, and do not rely on guard pages
    #[arg(long)]
    explicit_checks: bool,
    /// Keep the guard pages, and give the accesses of fast copies Spectre guards
    #[arg(long)]
    guarded: bool,
    /// Poll the epoch in each loop
    #[arg(long)]
    epochs: bool,
    /// Count fuel
    #[arg(long)]
    fuel: bool,
    /// Print the bytes of machine code, and on standard error the CPU seconds of compiling
    #[arg(long)]
    compile_only: bool,
    /// Say what each pass did to each loop
    #[arg(long)]
    remarks: bool,
    /// Write the machine code to this ELF file
    #[arg(long)]
    object: Option<PathBuf>,
}

#[derive(Default)]
struct Watch {
    started: Option<f64>,
    elapsed: f64,
}

fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

fn main() -> Result<()> {
    let args = Args::parse();
    let level = [None, Some(Level::O1), Some(Level::O2), Some(Level::O3)][usize::from(args.level)];
    let options = args.passes.map(Options::with_pipeline).or(level.map(Options::new));
    wasm_run::install(
        options.map(|options| options.remarks(args.remarks)),
        args.explicit_checks || args.guarded,
    );

    let mut config = Config::new();
    config.epoch_interruption(args.epochs).consume_fuel(args.fuel);
    if args.explicit_checks {
        config.memory_reservation(0).memory_guard_size(0);
    }
    let (engine, bytes) = (Engine::new(&config)?, std::fs::read(&args.file)?);
    let before = cpu_seconds();
    let module = Module::new(&engine, bytes)?;
    let compiling = cpu_seconds() - before;
    if let Some(path) = args.object {
        std::fs::write(path, module.serialize()?)?;
    }
    if args.compile_only {
        println!("{}", module.text().len());
        eprintln!("{compiling:.6}");
        return Ok(());
    }

    let mut linker = Linker::new(&engine);
    linker.func_wrap("h", "start", |mut caller: Caller<'_, Watch>| {
        caller.data_mut().started = Some(cpu_seconds())
    })?;
    linker.func_wrap("h", "stop", |mut caller: Caller<'_, Watch>| {
        let watch = caller.data_mut();
        watch.elapsed += watch.started.take().map_or(0.0, |started| cpu_seconds() - started);
    })?;
    // A C library imports more than a benchmark calls.
    linker.define_unknown_imports_as_traps(&module)?;
    let mut store = Store::new(&engine, Watch::default());
    store.set_epoch_deadline(1);
    if args.fuel {
        store.set_fuel(1 << 60)?;
    }
    let run = linker.instantiate(&mut store, &module)?.get_typed_func::<(), i64>(&mut store, "run")?;
    println!("{}", run.call(&mut store, ())?);
    eprintln!("{:.6}", store.data().elapsed);
    Ok(())
}
