//! What a caller can ask of a run, and what it is told.

use loopwright_ir::Module;
use loopwright_ir::text::{display_function, parse};
use loopwright_transforms::{Backend, Level, Options, Pipeline, Report, Target, optimize};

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
    let unrolls =
        |backend| is_unrolled(&run(&Pipeline::standard(Level::O2, backend), &Options::default()).1, "sum");
    assert!(unrolls(Backend::Cranelift) && !unrolls(Backend::Llvm));
}
