//! Calls random loops with pointers in and out of range, with and without Loopwright. Results, traps, their places in
//! the module, the memory and the fuel must be the same. Then sees that epochs and fuel stop an endless loop.

use anyhow::{Context, Result, ensure};
use clap::Parser;
use fastrand::Rng;
use loopwright_cranelift::{Level, Options};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use wasmtime::{
    Config, Engine, Extern, Instance, Memory, MemoryType, Module, SharedMemory, Store, Trap, UpdateDeadline,
    WasmBacktrace,
};

const PAGE: i32 = 1 << 16;
const CALLS: usize = 24;

#[derive(Parser)]
struct Args {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The number of modules
    #[arg(long, default_value_t = 1000)]
    count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Sharing {
    Own,
    Imported,
    Shared,
}

/// How Wasmtime is set up.
#[derive(Clone, Copy, Debug)]
struct Setup {
    sharing: Sharing,
    explicit_checks: bool,
    spectre_guards: bool,
    epochs: bool,
    fuel: bool,
}

impl Setup {
    fn engine(self) -> Result<Engine> {
        let mut config = Config::new();
        config.epoch_interruption(self.epochs).consume_fuel(self.fuel).shared_memory(true);
        if self.explicit_checks {
            // With no room to grow into, the memory moves.
            config.memory_reservation(0).memory_guard_size(0).memory_reservation_for_growth(0);
            // SAFETY: these modules are our own, and none looks for secrets.
            unsafe {
                config.cranelift_flag_set(
                    "enable_heap_access_spectre_mitigation",
                    &self.spectre_guards.to_string(),
                )
            };
        }
        Ok(Engine::new(&config)?)
    }
}

fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

/// A function over `$n` rows of `$m` elements at `$a` and `$b`, unrolled as clang does it.
fn module_text(rng: &mut Rng, sharing: Sharing) -> String {
    let (load, store, shift) =
        pick(rng, &[("load", "store", 2), ("load8_u", "store8", 0), ("load16_s", "store16", 1)]);
    let (factor, work, is_column, folds) =
        (pick(rng, &[1, 2, 2, 4]), rng.usize(..7), rng.u8(..4) == 0, rng.u8(..3) == 0);
    let (bias, sign) = (pick(rng, &[0, 0, 4, 1000]), pick(rng, &["add", "add", "sub"]));
    let odd_copy = if rng.u8(..6) == 0 { rng.i32(..factor) } else { -1 };
    let place = |array: &str, copy: i32, is_column: bool| {
        let offset = if folds && !is_column && sign == "add" { copy } else { 0 };
        let j = format!("(i32.add (local.get $j) (i32.const {}))", copy - offset);
        let (major, minor) = if is_column { (&j[..], "(local.get $i)") } else { ("(local.get $i)", &j[..]) };
        let index = format!("(i32.add (i32.mul {major} (local.get $row)) {minor})");
        format!(
            "offset={} (i32.{sign} {array} (i32.shl {index} (i32.const {shift})))",
            bias + (offset << shift)
        )
    };
    let element = |copy: i32| {
        let x = format!(
            "(i32.{load} {})",
            place("(local.get $a)", copy + i32::from(copy == odd_copy), is_column)
        );
        let y = place("(local.get $b)", copy, false);
        match work {
            0 => format!("(local.set $sum (i32.add (local.get $sum) {x}))"),
            1 => format!("(i32.{store} {y} (i32.add {x} (i32.const 1)))"),
            2 => format!("(i32.{store} {y} (i32.xor {x} (i32.{load} {y})))"),
            3 => {
                format!("(local.set $sum (i32.add (local.get $sum) {x})) (i32.{store} {y} (local.get $sum))")
            }
            4 => format!("(if (i32.and {x} (i32.const 1)) (then (i32.{store} {y} (local.get $j))))"),
            // A slice in the memory, which the stores may overwrite.
            5 => format!(
                "(if (i32.ge_u (local.get $j) (i32.load offset=4 (local.get $b))) (then unreachable))
                 (i32.{store} {} {x})",
                place("(i32.load (local.get $b))", copy, false)
            ),
            _ => format!(
                "(if (i32.eq (local.get $j) (i32.const 9)) (then (drop (memory.grow (i32.const 1))))) (i32.{store} {y} {x})"
            ),
        }
    };
    let turn = |label: &str, step: i32, body: String, end: &str| {
        format!(
            "(loop ${label} {body} (br_if ${label} (i32.ne (local.tee $j (i32.add (local.get $j) (i32.const {step}))) {end})))"
        )
    };
    // The rows may grow, and the remainder may come first.
    let count = pick(rng, &["(local.get $m)", "(local.get $m)", "(i32.add (local.get $m) (local.get $i))"]);
    let (left_over, is_first) = (format!("(i32.and {count} (i32.const {}))", factor - 1), rng.bool());
    let rounded = format!("(i32.and {count} (i32.const -{factor}))");
    let [bulk_end, rest_end] = if is_first { [count, &left_over] } else { [&rounded, count] };
    let bulk = turn("bulk", factor, (0..factor).map(element).collect(), bulk_end);
    let rest = match factor {
        2 => element(0) + "(local.set $j (i32.add (local.get $j) (i32.const 1)))",
        _ => turn("rest", 1, element(0), rest_end),
    };
    let mut parts = [
        format!("(if (i32.ge_u {count} (i32.const {factor})) (then {bulk}))"),
        format!("(if {left_over} (then {rest}))"),
    ];
    parts.rotate_left(is_first.into());
    let mut body = format!("(local.set $j (i32.const 0)) {}", parts.concat());
    if rng.bool() {
        body = format!(
            "(loop $rows {body} (i32.{store} {} (local.get $sum))
               (br_if $rows (i32.lt_s (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))",
            pick(rng, &["(i32.const 8)", "(i32.add (local.get $b) (i32.shl (local.get $i) (i32.const 2)))"])
        );
    }
    let memory = match sharing {
        Sharing::Own => "(memory (export \"memory\") 1 3)",
        Sharing::Imported => "(memory (export \"memory\") (import \"h\" \"memory\") 1 3)",
        Sharing::Shared => "(memory (export \"memory\") (import \"h\" \"memory\") 1 3 shared)",
    };
    format!(
        "(module {memory}
           (func (export \"fill\") (param $b i32) (param $data i32) (param $length i32) (local $i i32)
             (loop $all (i32.store (local.get $i) (i32.mul (local.get $i) (i32.const 0x9e3779b1)))
               (br_if $all (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 4))) (i32.const {PAGE}))))
             (i32.store (local.get $b) (local.get $data))
             (i32.store offset=4 (local.get $b) (local.get $length)))
           (func (export \"run\") (param $a i32) (param $b i32) (param $n i32) (param $m i32) (param $row i32) (result i32)
             (local $i i32) (local $j i32) (local $sum i32)
             {body} (i32.add (local.get $sum) (local.get $j))))"
    )
}

/// All that can be seen of one call.
#[derive(PartialEq)]
struct Outcome {
    ending: Result<i32, (Option<Trap>, Option<usize>)>,
    fuel: Option<u64>,
    memory: Vec<u8>,
}

fn call(module: &Module, setup: Setup, mut rng: Rng) -> Result<Outcome> {
    let mut store = Store::new(module.engine(), ());
    let imports: Vec<Extern> = match setup.sharing {
        Sharing::Own => Vec::new(),
        Sharing::Imported => vec![Memory::new(&mut store, MemoryType::new(1, Some(3)))?.into()],
        Sharing::Shared => vec![SharedMemory::new(module.engine(), MemoryType::shared(1, 3))?.into()],
    };
    let (n, m) = (rng.i32(0..6), rng.i32(0..80));
    let row = pick(&mut rng, &[m, m, m + 3, 0, 1, -m, 1 << 30, 5000]);
    let mut pointer = || match rng.u8(..10) {
        0..5 => 2000 + rng.i32(0..64),
        5..7 => rng.i32(0..PAGE),
        7 | 8 => PAGE - rng.i32(0..=4 * m * n.max(1) + 8),
        _ => rng.i32(-300..300),
    };
    let (a, b, data) = (pointer(), pointer(), pointer());
    store.set_epoch_deadline(1);
    if setup.fuel {
        store.set_fuel(1 << 40)?;
    }
    let instance = Instance::new(&mut store, module, &imports)?;
    let fill = instance.get_typed_func::<(i32, i32, i32), ()>(&mut store, "fill")?;
    fill.call(&mut store, (b.clamp(0, PAGE - 8), data, m - rng.i32(-3..2)))?;
    if setup.fuel && rng.bool() {
        store.set_fuel(rng.u64(..6000))?;
    }
    if setup.epochs && rng.u8(..4) == 0 {
        store.set_epoch_deadline(0);
        store.epoch_deadline_callback(|_| Ok(UpdateDeadline::Continue(0)));
    }
    let run = instance.get_typed_func::<(i32, i32, i32, i32, i32), i32>(&mut store, "run")?;
    let ending = run.call(&mut store, (a, b, n, m, row)).map_err(|error| {
        let frame = error.downcast_ref::<WasmBacktrace>().and_then(|trace| trace.frames().first());
        (error.downcast_ref::<Trap>().copied(), frame.and_then(|frame| frame.module_offset()))
    });
    let memory = match instance.get_export(&mut store, "memory").context("no memory")? {
        // SAFETY: no other thread has this memory.
        Extern::SharedMemory(memory) => memory.data().iter().map(|byte| unsafe { *byte.get() }).collect(),
        other => other.into_memory().context("no memory")?.data(&store).to_vec(),
    };
    Ok(Outcome { ending, fuel: store.get_fuel().ok(), memory })
}

/// Returns whether the machine code has changed, and how many calls have trapped.
fn check(seed: u64) -> Result<(bool, usize)> {
    let mut rng = Rng::with_seed(seed);
    let sharing = pick(&mut rng, &[Sharing::Own, Sharing::Own, Sharing::Imported, Sharing::Shared]);
    let explicit_checks = sharing != Sharing::Shared && rng.u8(..3) == 0;
    let setup = Setup {
        sharing,
        explicit_checks,
        spectre_guards: rng.u8(..3) > 0,
        epochs: rng.u8(..4) == 0,
        fuel: rng.u8(..4) == 0,
    };
    let (text, engine) = (module_text(&mut rng, sharing), setup.engine()?);
    let options = Options::new(pick(&mut rng, &[Level::O2, Level::O3])).verify(true).force(rng.u8(..4) == 0);
    let options = options.poll_interval(pick(&mut rng, &[3, 100, 1 << 20]));
    wasm_run::install(None, false);
    let stock = Module::new(&engine, &text)?;
    wasm_run::install(Some(options), rng.u8(..3) > u8::from(!explicit_checks));
    let ours = Module::new(&engine, &text)?;
    ensure!(wasm_run::errors() == 0, "Loopwright failed on {setup:?}\n{text}");
    // Cranelift may fold a load of a whole word into its user, whose place the trap then has.
    let has_exact_places = !text.contains("(i32.load offset");
    let mut traps = 0;
    for number in 0..CALLS {
        let rng = rng.fork();
        let (old, mut new) = (call(&stock, setup, rng.clone())?, call(&ours, setup, rng)?);
        if let (Err((_, expected)), Err((_, place)), false) = (old.ending, &mut new.ending, has_exact_places)
        {
            *place = expected;
        }
        let ends = |outcome: &Outcome| format!("{:?} with fuel {:?}", outcome.ending, outcome.fuel);
        ensure!(
            old == new,
            "call {number}, or its memory, differs: {} against {}, in {setup:?}\n{text}",
            ends(&old),
            ends(&new)
        );
        traps += usize::from(old.ending.is_err());
    }
    Ok((stock.text() != ours.text(), traps))
}

/// One nest never ends, and the other has 2^62 iterations and a counter for each loop.
fn check_interruption() -> Result<()> {
    const TEXT: &str = "(module (memory 1)
        (func (export \"endless\") (param $n i32) (local $j i32)
          (loop $ever (local.set $j (i32.const 0))
            (loop $row (i32.store8 (local.get $j) (local.get $j))
              (br_if $row (i32.ne (local.tee $j (i32.add (local.get $j) (i32.const 1))) (i32.const 1000))))
            (br $ever)))
        (func (export \"long\") (param $n i32) (local $i i32) (local $j i32)
          (loop $rows (local.set $j (i32.const 0))
            (loop $row
              (i32.store8 (i32.mul (local.get $j) (i32.shr_u (local.get $n) (i32.const 31)))
                (i32.mul (i32.load8_u (i32.const 0)) (i32.const 3)))
              (br_if $row (i32.ne (local.tee $j (i32.add (local.get $j) (i32.const 1))) (local.get $n))))
            (br_if $rows (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))))";
    wasm_run::install(Some(Options::new(Level::O3)), false);
    for (fuel, name) in [(false, "endless"), (false, "long"), (true, "endless"), (true, "long")] {
        let setup = Setup {
            sharing: Sharing::Own,
            explicit_checks: false,
            spectre_guards: true,
            epochs: !fuel,
            fuel,
        };
        let engine = setup.engine()?;
        let (module, mut store, is_over) =
            (Module::new(&engine, TEXT)?, Store::new(&engine, ()), AtomicBool::new(false));
        store.set_epoch_deadline(5);
        if fuel {
            store.set_fuel(10_000_000)?;
        }
        let func = Instance::new(&mut store, &module, &[])?.get_typed_func::<i32, ()>(&mut store, name)?;
        let ending = std::thread::scope(|scope| {
            scope.spawn(|| {
                for tick in 0.. {
                    std::thread::sleep(Duration::from_millis(10));
                    engine.increment_epoch();
                    if is_over.load(Ordering::Relaxed) {
                        return;
                    } else if tick == 200 {
                        eprintln!("`{name}` was not stopped in {setup:?}");
                        std::process::exit(1);
                    }
                }
            });
            let ending = func.call(&mut store, i32::MAX);
            is_over.store(true, Ordering::Relaxed);
            ending
        });
        let trap = ending.err().and_then(|error| error.downcast_ref::<Trap>().copied());
        ensure!(
            trap == Some(if fuel { Trap::OutOfFuel } else { Trap::Interrupt }),
            "`{name}` ended in {trap:?}"
        );
    }
    Ok(())
}

fn main() -> Result<()> {
    let Args { seed, count } = Args::parse();
    let (mut changed, mut traps) = (0, 0);
    for seed in seed..seed + count {
        let (is_changed, trapped) = check(seed).with_context(|| format!("seed {seed}"))?;
        (changed, traps) = (changed + usize::from(is_changed), traps + trapped);
    }
    check_interruption()?;
    println!(
        "{count} modules agree, of which {changed} were changed; {traps} calls trapped; epochs and fuel stop endless loops"
    );
    Ok(())
}
