//! Runs the cases in `tests/cases/PASS/*.lw`.
//!
//! A case is a module with directives in comments that start with `;;`:
//!
//! | directive | meaning |
//! | --- | --- |
//! | `;; passes: rotate,unroll<factor=2>` | The pipeline, or `-O1` to `-O3`. It is the directory's name if absent. |
//! | `;; force` | Skips the profit tests. |
//! | `;; backend: cranelift` | Optimizes for Cranelift, not for LLVM. |
//! | `;; run: @f(4, [i32 x 8])` | Runs the call before and after. Results, memory, calls and traps must agree, and the original must be defined. |
//! | `;; run: @f(4) == 6` | The original must also end thus: with these results, or in `trap 3`, `guard 3`, `unwind`, `exit 3`, `abort` or `endless`. |
//! | `;; run: @f(4) == 6; checks <= 2` | At most so many checks run afterwards. `steps <= 40` bounds the instructions. |
//! | `;; run: @f(9); fails early` | A guard fails earlier than it did. Without this clause none may. |
//! | `;; remark: unroll applied` | The pass made such a remark. After a label, it is about the loop with that header. |
//! | `;; remark: unroll missed: too large` | Its reason also contains this text. |
//! | `;; unchanged` | The output equals the input, and there is no snapshot. |
//!
//! Arguments (`[i32 1, 2, 3]`, `[i32 x 64]`, `$0+4`, `@table`) and the stand-ins for external functions are
//! described in [`loopwright_interp::trial`].
//!
//! The IR is verified after each pass, and the output is compared with `NAME.snap` beside the case.
//! `INSTA_UPDATE=always cargo test -p loopwright-transforms --test file_tests -- PASS/` rewrites snapshots,
//! but only those of cases whose directives hold.

use libtest_mimic::{Arguments, Failed};
use loopwright_interp::Stop;
use loopwright_interp::trial::{Trial, Verdict};
use loopwright_ir::Module;
use loopwright_ir::text::{parse, parse_bits};
use loopwright_transforms::{Backend, Level, Options, Pipeline, Remark, Target, optimize};
use std::fs;
use std::path::{Path, PathBuf};

const STEP_LIMIT: u64 = 2_000_000;

fn main() -> std::io::Result<()> {
    let entries = |directory: &Path| fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect();
    let directories: std::io::Result<Vec<PathBuf>> =
        entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases"));
    let mut paths = Vec::new();
    for directory in directories? {
        paths.extend(entries(&directory)?.into_iter().filter(|path| path.extension() == Some("lw".as_ref())));
    }
    paths.sort();
    let tests = paths.into_iter().map(|path| {
        let name = format!("{}/{}", stem(path.parent().unwrap()), stem(&path));
        libtest_mimic::Trial::test(name, move || check(&path))
    });
    libtest_mimic::run(&Arguments::from_args(), tests.collect()).exit()
}

fn stem(path: &Path) -> &str {
    path.file_stem().unwrap().to_str().unwrap()
}

struct Directive<'a> {
    line: usize,
    /// The label that opens its line.
    label: Option<&'a str>,
    name: &'a str,
    value: &'a str,
}

fn directives(text: &str) -> Vec<Directive<'_>> {
    let found = (1..).zip(text.lines()).filter_map(|(line, text)| {
        let (code, comment) = text.split_once(";;")?;
        let (name, value) = comment.split_once(':').unwrap_or((comment, ""));
        let label = code.split_once(['(', ':', '[']).map(|(label, _)| label.trim());
        let label = label.filter(|label| !label.contains([' ', '%']));
        Some(Directive { line, label, name: name.trim(), value: value.trim() })
    });
    found.collect()
}

fn check(path: &Path) -> Result<(), Failed> {
    let text = fs::read_to_string(path)?;
    let directory = path.parent().unwrap();
    let before = parse(&text).map_err(|error| {
        format!("{}:{}: {error}", path.display(), text[..error.offset].matches('\n').count() + 1)
    })?;
    let directives = directives(&text);
    let setting =
        |name: &str| directives.iter().find(|directive| directive.name == name).map(|found| found.value);

    let backend = match setting("backend") {
        None | Some("llvm") => Backend::Llvm,
        Some("cranelift") => Backend::Cranelift,
        Some(other) => return Err(format!("there is no back end `{other}`").into()),
    };
    let pipeline = match setting("passes").unwrap_or(stem(directory)) {
        "-O1" => Pipeline::standard(Level::O1, backend),
        "-O2" => Pipeline::standard(Level::O2, backend),
        "-O3" => Pipeline::standard(Level::O3, backend),
        list => list.parse()?,
    };
    let mut options = Options::default();
    (options.verify_each, options.remarks) = (true, true);
    (options.force, options.target) = (setting("force").is_some(), Target::new(backend));
    let mut after = before.clone();
    let remarks = optimize(&mut after, &pipeline, &options)?.remarks;
    let output = after.to_string();
    parse(&output).map_err(|error| format!("the output cannot be read: {error}\n{output}"))?;

    for directive in &directives {
        let outcome = match directive.name {
            "passes" | "force" | "backend" => Ok(()),
            "run" => check_run(directive.value, &before, &after),
            "remark" => check_remark(directive, &remarks),
            "unchanged" => require(output == before.to_string(), || "the module changed".into()),
            other => Err(format!("there is no directive `{other}`").into()),
        };
        outcome.map_err(|failed| {
            format!(
                "{}:{}: {}\n\n{output}",
                path.display(),
                directive.line,
                failed.message().unwrap_or_default()
            )
        })?;
    }
    if setting("unchanged").is_none() {
        insta::with_settings!({snapshot_path => directory, prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!(stem(path), output.trim_start_matches("version 1").trim_start());
        });
    }
    Ok(())
}

fn require(holds: bool, complaint: impl FnOnce() -> String) -> Result<(), Failed> {
    if holds { Ok(()) } else { Err(complaint().into()) }
}

fn check_remark(directive: &Directive<'_>, remarks: &[Remark]) -> Result<(), Failed> {
    let (subject, reason) = directive.value.split_once(':').unwrap_or((directive.value, ""));
    let (pass, outcome) = subject.split_once(' ').ok_or("expected `PASS applied` or `PASS missed`")?;
    let matches = |remark: &Remark| {
        (remark.pass, remark.outcome.name()) == (pass, outcome.trim())
            && directive.label.is_none_or(|label| remark.header == label)
            && remark.reason.contains(reason.trim())
    };
    require(remarks.iter().any(matches), || {
        let line = |r: &Remark| {
            format!("\n  @{} {}: {} {}: {}", r.function, r.header, r.pass, r.outcome.name(), r.reason)
        };
        format!("no such remark among:{}", remarks.iter().map(line).collect::<String>())
    })
}

fn check_run(directive: &str, before: &Module, after: &Module) -> Result<(), Failed> {
    let mut clauses = directive.split(';').map(str::trim);
    let call = clauses.next().unwrap_or_default();
    let (call, wanted) =
        call.split_once("==").map_or((call, None), |(call, wanted)| (call, Some(wanted.trim())));
    let trial: Trial = call.parse()?;
    let (old, new) = (trial.run(before, STEP_LIMIT, &mut ())?, trial.run(after, STEP_LIMIT, &mut ())?);
    if let Some(wanted) = wanted {
        // A number may be written signed, unsigned or in hexadecimal.
        let types = before.function(trial.function()).unwrap().returns();
        let bits: Vec<_> =
            wanted.split(',').zip(types).map(|(text, &ty)| parse_bits(text.trim(), ty)).collect();
        let has_bits = old
            .ending()
            .is_ok_and(|results| !bits.contains(&None) && results.iter().map(|datum| datum.bits()).eq(bits));
        require(has_bits || old.to_string() == wanted, || format!("the original gives `{old}`"))?;
    }
    if wanted == Some("endless") {
        return require(new.ending() == Err(&Stop::StepLimit), || format!("`endless` became `{new}`"));
    }
    let mut expected = Verdict::Same;
    for clause in clauses {
        let (name, most) = clause.split_once("<=").unwrap_or((clause, ""));
        let at_most =
            |count: u64| require(count <= most.trim().parse()?, || format!("there are {count} {name}"));
        match name.trim() {
            "checks" => at_most(new.checks())?,
            "steps" => at_most(new.steps())?,
            "fails early" => expected = Verdict::FailsEarly,
            other => return Err(format!("there is no clause `{other}`").into()),
        }
    }
    match trial.judge(before, &old, after)? {
        Verdict::Differs(difference) => Err(difference.into()),
        Verdict::Inconclusive => Err(format!("the original proves nothing: {old}").into()),
        verdict => require(verdict == expected, || format!("the verdict is {verdict:?}, not {expected:?}")),
    }
}
