//! What Loopwright itself costs. Each figure is for all kernels together, or for the LLVM IR file that
//! `$BENCH_INPUT` names, on one thread.

use cranelift_codegen::Context;
use cranelift_codegen::ir::Function as ClifFunction;
use cranelift_codegen::settings::{self, Configurable};
use criterion::{BatchSize, Criterion, Throughput};
use loopwright_benches::{as_clif, cleaned, kernels};
use loopwright_cfg::{DomTree, Frontiers, PostDomTree, RegionTree};
use loopwright_cranelift::Options;
use loopwright_ir::{Block, Function, Globals, Module};
use loopwright_loops::LoopForest;
use loopwright_memory::{Aliases, Dependences, LoopMemory};
use loopwright_scev::Scev;
use loopwright_transforms::{Backend, Level, Pipeline};
use std::hint::black_box;

fn text(criterion: &mut Criterion, inputs: &[String]) {
    let read: Vec<_> = inputs.iter().map(|text| loopwright_llvm::read(text).unwrap()).collect();
    let printed: Vec<_> = read.iter().map(|(module, _)| module.to_string()).collect();
    let bytes = |texts: &[String]| Throughput::Bytes(texts.iter().map(|text| text.len() as u64).sum());
    let mut group = criterion.benchmark_group("text");
    group.throughput(bytes(inputs));
    group.bench_function("read .ll", |b| {
        b.iter(|| inputs.iter().for_each(|text| drop(black_box(loopwright_llvm::read(text).unwrap()))));
    });
    group.bench_function("write .ll", |b| {
        let mut out = Vec::new();
        b.iter(|| {
            out.clear();
            read.iter()
                .for_each(|(module, source)| loopwright_llvm::write(module, source, &mut out).unwrap());
        });
    });
    group.throughput(bytes(&printed));
    group.bench_function("read .lw", |b| {
        b.iter(|| printed.iter().for_each(|text| drop(black_box(loopwright_ir::text::parse(text).unwrap()))));
    });
    group.bench_function("write .lw", |b| {
        b.iter(|| read.iter().for_each(|(module, _)| drop(black_box(module.to_string()))));
    });
}

/// A function, with what the analyses build on.
struct Subject<'a> {
    func: &'a Function,
    globals: &'a Globals,
    dom: DomTree<Block>,
    post: PostDomTree<Block>,
    loops: LoopForest<Block>,
}

fn analyses(criterion: &mut Criterion, modules: &[Module]) {
    let modules: Vec<_> = modules.iter().map(|module| cleaned(module.clone()).unwrap()).collect();
    let functions =
        modules.iter().flat_map(|module| module.functions.iter().map(|func| (func, &module.globals)));
    let subjects: Vec<_> = functions
        .map(|(func, globals)| {
            let dom = DomTree::new(func);
            Subject {
                func,
                globals,
                post: PostDomTree::new(func, &dom),
                loops: LoopForest::new(func, &dom),
                dom,
            }
        })
        .collect();
    let mut group = criterion.benchmark_group("analysis");
    let mut measure = |name: &str, analysis: fn(&Subject)| {
        group.bench_function(name, |b| b.iter(|| subjects.iter().for_each(analysis)));
    };
    measure("verifier", |s| loopwright_ir::verify(s.func).unwrap());
    measure("dominators", |s| drop(black_box(DomTree::new(s.func))));
    measure("post-dominators", |s| drop(black_box(PostDomTree::new(s.func, &s.dom))));
    measure("frontiers", |s| drop(black_box(Frontiers::new(s.func, &s.dom))));
    measure("regions", |s| drop(black_box(RegionTree::new(s.func, &s.dom, &s.post))));
    measure("loops", |s| drop(black_box(LoopForest::new(s.func, &s.dom))));
    measure("trip counts", |s| {
        let scev = Scev::new(s.func, s.globals, &s.dom, &s.loops);
        black_box(s.loops.loops().filter(|&lp| scev.count(lp).is_ok()).count());
    });
    measure("dependences", |s| {
        let (scev, aliases) =
            (Scev::new(s.func, s.globals, &s.dom, &s.loops), Aliases::new(s.func, s.globals));
        for nest in s.loops.roots().map(|root| Dependences::new(&scev, &aliases, &s.loops, root)) {
            for store in nest.references().iter().filter(|reference| reference.is_store()) {
                nest.references().iter().for_each(|other| drop(black_box(nest.between(store, other))));
            }
        }
    });
    measure("aliases", |s| {
        let aliases = Aliases::new(s.func, s.globals);
        for memory in s.loops.loops().map(|lp| LoopMemory::new(&aliases, &s.loops, lp)) {
            black_box(memory.readers().iter().filter(|&&reader| memory.clobbers(reader)).count());
        }
    });
}

fn pipelines(criterion: &mut Criterion, modules: &[Module]) {
    let mut group = criterion.benchmark_group("pipeline");
    for level in [Level::O1, Level::O2, Level::O3] {
        let pipeline = Pipeline::standard(level, Backend::Llvm);
        let run = |module: &mut Module| {
            drop(loopwright_transforms::optimize(module, &pipeline, &Default::default()).unwrap())
        };
        group.bench_function(format!("{level:?}"), |b| {
            b.iter_batched_ref(
                || modules.to_vec(),
                |modules| modules.iter_mut().for_each(run),
                BatchSize::LargeInput,
            );
        });
    }
}

/// `optimize` beside Cranelift's own work, on the functions that have loops.
fn cranelift(criterion: &mut Criterion, inputs: &[String]) {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed").unwrap();
    flags.set("enable_verifier", "false").unwrap();
    let isa = cranelift_native::builder().unwrap().finish(settings::Flags::new(flags)).unwrap();
    let (options, mut before, mut after) = (Options::new(Level::O2), Vec::new(), Vec::new());
    for mut program in
        inputs.iter().filter_map(|text| as_clif(text).inspect_err(|e| eprintln!("skipped: {e}")).ok())
    {
        for (_, func) in program.functions_mut() {
            let mut context = Context::for_function(func.clone());
            context.flowgraph();
            context.compute_loop_analysis();
            if context.loop_analysis.loops().next().is_some() {
                loopwright_cranelift::optimize(func, &options).unwrap();
                before.push(context.func);
                after.push(func.clone());
            }
        }
    }

    let mut group = criterion.benchmark_group("cranelift");
    let mut measure = |name: &str, functions: &Vec<ClifFunction>, work: &mut dyn FnMut(ClifFunction)| {
        group.bench_function(name, |b| {
            b.iter_batched(
                || functions.clone(),
                |copies| copies.into_iter().for_each(&mut *work),
                BatchSize::LargeInput,
            );
        });
    };
    let mut context = Context::new();
    let mut compile = |func| {
        context.clear();
        context.func = func;
        context.compile(&*isa, &mut Default::default()).unwrap();
    };
    measure("compile the input", &before, &mut compile);
    measure("compile our output", &after, &mut compile);
    for (name, options) in [("import and export", Options::new(Level::O0)), ("optimize at O2", options)] {
        measure(name, &before, &mut |mut func| {
            drop(loopwright_cranelift::optimize(&mut func, &options).unwrap())
        });
    }
}

fn main() -> anyhow::Result<()> {
    let inputs = match std::env::var_os("BENCH_INPUT") {
        Some(path) => vec![std::fs::read_to_string(path)?],
        None => kernels()?,
    };
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global()?;
    let modules =
        inputs.iter().map(|text| Ok(loopwright_llvm::read(text)?.0)).collect::<anyhow::Result<Vec<_>>>()?;
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    text(&mut criterion, &inputs);
    analyses(&mut criterion, &modules);
    pipelines(&mut criterion, &modules);
    cranelift(&mut criterion, &inputs);
    criterion.final_summary();
    Ok(())
}
