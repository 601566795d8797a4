//! What a caller can ask of a run, and what it is told.

use loopwright_ir::Module;
use loopwright_ir::text::{display_function, parse};
use loopwright_transforms::{
    Backend, Error, Level, Options, Pipeline, Report, Target, optimize, optimize_function,
};

/// A sum that LLVM would vectorize, with a product to hoist, and a function that calls it.
const SUM: &str = include_str!("sum.lw");

fn run(pipeline: &Pipeline, options: &Options) -> (Module, Report) {
    let mut module = parse(SUM).unwrap();
    let report = optimize(&mut module, pipeline, options).unwrap();
    (module, report)
}

fn text(module: &Module, name: &str) -> String {
    display_function(&module.globals, module.function(name).unwrap()).to_string()
}

fn is_unrolled(report: &Report, name: &str) -> bool {
    report.improved.iter().any(|improved| improved.function == name && improved.passes.contains(&"unroll"))
}

#[test]
fn improved_loops_are_counted_without_remarks() {
    let (_, report) = run(&"rotate,licm,unroll<factor=2>".parse().unwrap(), &Options::default());
    assert_eq!(report.improved_functions().collect::<Vec<_>>(), [("sum", 1)]);
    assert_eq!(report.improved[0].passes, ["licm", "unroll"]);
    assert_eq!(run(&"rotate".parse().unwrap(), &Options::default()).1.improved, []);
}

#[test]
fn a_skipped_function_is_neither_changed_nor_inlined() {
    let mut options = Options::default();
    options.skip_functions.insert("sum".to_owned());
    let (module, report) = run(&Pipeline::standard(Level::O3, Backend::Llvm), &options);
    assert_eq!(text(&module, "sum"), text(&parse(SUM).unwrap(), "sum"));
    assert!(text(&module, "caller").contains("@sum") && report.improved.is_empty());
}

#[test]
fn a_function_can_have_a_target_of_its_own() {
    let mut without_vectors = Target::default();
    without_vectors.vector_bits = 0;
    let mut options = Options::default();
    options.function_targets.insert("sum".to_owned(), without_vectors);
    let (_, report) = run(&Pipeline::standard(Level::O3, Backend::Llvm), &options);
    assert!(is_unrolled(&report, "sum") && !is_unrolled(&report, "caller"));
}

#[test]
fn a_pipeline_for_cranelift_has_its_costs() {
    let pipeline = |backend| Pipeline::standard(Level::O2, backend).without("vectorize").unwrap();
    let unrolls = |backend| is_unrolled(&run(&pipeline(backend), &Options::default()).1, "sum");
    assert!(unrolls(Backend::Cranelift) && !unrolls(Backend::Llvm));
}

#[test]
fn one_function_is_optimized_as_in_its_module() {
    let (pipeline, options) = (Pipeline::standard(Level::O2, Backend::Cranelift), Options::default());
    let mut module = parse(SUM).unwrap();
    let report = optimize_function(&mut module.functions[0], &module.globals, &pipeline, &options).unwrap();
    let whole = run(&pipeline.without("inline").unwrap(), &options).0;
    let body = |module: &Module| text(module, "sum");
    assert!(report.improved[0].passes.contains(&"vectorize") && body(&module) == body(&whole));
    let hardening = "harden<handler=absent>".parse().unwrap();
    let refused = optimize_function(&mut module.functions[0], &module.globals, &hardening, &options);
    assert!(matches!(refused, Err(Error::Handler { .. })));
}

#[test]
fn an_inlined_loop_is_known_by_the_function_that_it_was_written_in() {
    let mut options = Options::default();
    options.remarks = true;
    let (module, report) = run(&Pipeline::standard(Level::O3, Backend::Llvm), &options);
    let [written] = &report.source_loops[..] else { panic!("{:?}", report.source_loops) };
    assert_eq!((&*written.function, &*written.header), ("sum", "head"));
    assert_eq!(report.improved_functions().collect::<Vec<_>>(), [("sum", 1), ("caller", 1)]);
    assert!(report.improved.iter().all(|improved| improved.source == written.id));
    // Writers would otherwise take the loops to have hints.
    assert!(module.functions.iter().all(|func| func.blocks().all(|at| func.loop_hints(at).source.is_none())));
}
