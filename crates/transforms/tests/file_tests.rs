//! Runs the cases in `tests/cases/PASS/*.lw`.
//!
//! A case is a module with directives in comments that start with `;;`:
//!
//! | directive | meaning |
//! | --- | --- |
//! | `;; passes: rotate,unroll<factor=2>` | The pipeline, or `-O1` to `-O3`. It is the directory's name if absent. |
//! | `;; force` | Skips the profit tests. |
//! | `;; backend: cranelift` | Optimizes for Cranelift, not for LLVM. |
//! | `;; features: -sse2` | The features of the x86-64 processor, `+sse4.2` if absent. |
//! | `;; processor: znver4` | Its name, which is none if absent. |
//! | `;; run: @f(4, [i32 x 8])` | Runs the call before and after. Results, memory, calls and traps must agree, and the original must be defined. |
//! | `;; run: @f(4) == 6` | The original must also end thus: with these results, or in `trap 3`, `guard 3`, `unwind`, `exit 3`, `abort` or `endless`. |
//! | `;; run: @f(4) == 6; checks <= 2` | At most so many checks run afterwards. `steps <= 40` bounds the instructions. |
//! | `;; run: @f(9); fails early` | A guard fails earlier than it did. Without this clause none may. |
//! | `;; remark: unroll applied` | The pass made such a remark. After a label, it is about the loop with that header. |
//! | `;; remark: unroll missed: too large` | Its reason also contains this text. |
//! | `;; blamed: licm` | After an instruction: a remark of the pass names it as a culprit. |
//! | `;; copies: fast, original` | After a header: remarks name copies of this loop with each of these roles. |
//! | `;; unchanged` | The output equals the input, and there is no snapshot. |
//! | `;; no snapshot` | The other directives say all that matters, as for a whole level, whose output often changes. |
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
use loopwright_ir::text::{parse, parse_bits};
use loopwright_ir::{LoopRole, Module};
use loopwright_transforms::{
    Architecture, Backend, Level, Options, Pipeline, Remark, Report, Target, optimize,
};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

const STEP_LIMIT: u64 = 2_000_000;

fn main() -> std::io::Result<()> {
    let mut paths = Vec::new();
    for directory in entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases"))? {
        paths.extend(entries(&directory)?.into_iter().filter(|path| path.extension() == Some("lw".as_ref())));
    }
    paths.sort();
    let all = paths.clone();
    let coverage = libtest_mimic::Trial::test("every_reason_has_a_case", move || check_coverage(&all));
    let tests = paths.into_iter().map(|path| {
        let name = format!("{}/{}", stem(path.parent().unwrap()), stem(&path));
        libtest_mimic::Trial::test(name, move || check(&path))
    });
    libtest_mimic::run(&Arguments::from_args(), tests.chain([coverage]).collect()).exit()
}

fn entries(directory: &Path) -> std::io::Result<Vec<PathBuf>> {
    fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect()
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

/// Optimizes a case as its directives say. Returns the module before and after.
fn run(path: &Path, text: &str) -> Result<(Module, Module, Report), Failed> {
    let directory = path.parent().unwrap();
    let before = parse(text).map_err(|error| {
        format!("{}:{}: {error}", path.display(), text[..error.offset].matches('\n').count() + 1)
    })?;
    let directives = directives(text);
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
    let features = setting("features").unwrap_or("+sse4.2");
    options.target =
        Target::for_cpu(backend, Architecture::X86_64, setting("processor").unwrap_or(""), features);
    options.force = setting("force").is_some();
    let mut after = before.clone();
    let report = optimize(&mut after, &pipeline, &options)?;
    Ok((before, after, report))
}

fn check(path: &Path) -> Result<(), Failed> {
    let text = fs::read_to_string(path)?;
    let (before, after, report) = run(path, &text)?;
    let (directives, directory) = (directives(&text), path.parent().unwrap());
    let output = after.to_string();
    parse(&output).map_err(|error| format!("the output cannot be read: {error}\n{output}"))?;

    for directive in &directives {
        let outcome = match directive.name {
            "passes" | "force" | "backend" | "features" | "processor" | "no snapshot" => Ok(()),
            "run" => check_run(directive.value, &before, &after),
            "remark" => check_remark(directive, &report.remarks),
            "blamed" => check_blamed(directive, &text, &report.remarks),
            "copies" => check_copies(directive, &report),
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
    if !directives.iter().any(|directive| matches!(directive.name, "unchanged" | "no snapshot")) {
        insta::with_settings!({snapshot_path => directory, prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!(stem(path), output.trim_start_matches("version 1").trim_start());
        });
    }
    Ok(())
}

fn require(holds: bool, complaint: impl FnOnce() -> String) -> Result<(), Failed> {
    if holds { Ok(()) } else { Err(complaint().into()) }
}

fn is_expected(directive: &Directive<'_>, remark: &Remark) -> bool {
    let (subject, reason) = directive.value.split_once(':').unwrap_or((directive.value, ""));
    subject.split_whitespace().eq([remark.pass, remark.outcome.name()])
        && directive.label.is_none_or(|label| remark.header == label)
        && remark.reason.contains(reason.trim())
}

/// Lists the reasons for a refusal that no case expects. Where several passes have one wording, each needs a case.
fn check_coverage(cases: &[PathBuf]) -> Result<(), Failed> {
    let mut expected = BTreeSet::new();
    for path in cases {
        let text = fs::read_to_string(path)?;
        let (mut directives, (.., report)) = (directives(&text), run(path, &text)?);
        directives.retain(|directive| directive.name == "remark" && directive.value.contains(':'));
        let remarks = report.remarks.into_iter();
        let met = remarks.filter(|remark| directives.iter().any(|directive| is_expected(directive, remark)));
        expected.extend(met.map(|remark| (remark.pass, remark.reason)));
    }
    let mut missing = String::new();
    for (wording, files) in reasons_in_source()? {
        // Numbers take the place of `{0}`, and the callee's name may come first.
        let pieces: Vec<&str> = wording.split(['{', '}']).step_by(2).collect();
        let has_wording = |(_, reason): &&(_, String)| pieces.iter().all(|piece| reason.contains(piece));
        let passes: BTreeSet<_> = expected.iter().filter(has_wording).map(|&(pass, _)| pass).collect();
        if passes.len() < files.len() {
            missing += &format!("\n  \"{wording}\" of {files:?} has cases for {passes:?}");
        }
    }
    require(missing.is_empty(), || format!("these reasons lack a case:{missing}"))
}

/// The wording of each reason, and the files that define it. Rust cannot list the variants of all enums.
fn reasons_in_source() -> std::io::Result<BTreeMap<String, Vec<PathBuf>>> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut pending = ["driver", "passes", "tools"].map(|folder| source.join(folder)).to_vec();
    let mut reasons: BTreeMap<String, Vec<PathBuf>> = BTreeMap::new();
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(entries(&path)?);
            continue;
        }
        for attribute in fs::read_to_string(&path)?.split("#[error(").skip(1) {
            if let Some(wording) =
                attribute.trim_start().strip_prefix('"').and_then(|rest| rest.split('"').next())
            {
                reasons.entry(wording.to_owned()).or_default().push(path.clone());
            }
        }
    }
    Ok(reasons)
}

fn check_remark(directive: &Directive<'_>, remarks: &[Remark]) -> Result<(), Failed> {
    require(remarks.iter().any(|remark| is_expected(directive, remark)), || {
        let line = |r: &Remark| {
            format!("\n  @{} {}: {} {}: {}", r.function, r.header, r.pass, r.outcome.name(), r.reason)
        };
        format!("no such remark among:{}", remarks.iter().map(line).collect::<String>())
    })
}

fn check_blamed(directive: &Directive<'_>, text: &str, remarks: &[Remark]) -> Result<(), Failed> {
    let culprits =
        remarks.iter().filter(|remark| remark.pass == directive.value).flat_map(|remark| &remark.culprits);
    let lines: Vec<usize> =
        culprits.map(|culprit| text[..culprit.position.offset as usize].matches('\n').count() + 1).collect();
    require(lines.contains(&directive.line), || format!("the culprits are on the lines {lines:?}"))
}

fn check_copies(directive: &Directive<'_>, report: &Report) -> Result<(), Failed> {
    let written = report.source_loops.iter().find(|lp| Some(&*lp.header) == directive.label);
    let id = written.ok_or("no loop has this header")?.id;
    let about_it = report.remarks.iter().filter(|remark| remark.source == Some(id));
    let roles: Vec<LoopRole> = about_it.map(|remark| remark.role).collect();
    directive.value.split(',').try_for_each(|wanted| {
        let role = wanted.split('+').map(|name| LoopRole::from_name(&name.trim().to_uppercase()));
        let role: LoopRole = role.collect::<Option<_>>().ok_or("there is no such role")?;
        require(roles.contains(&role), || format!("no copy is `{wanted}` among {roles:?}"))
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
        let number = |(at, text): (usize, &str)| parse_bits(text.trim(), *types.get(at)?);
        let bits: Vec<_> = wanted.split(',').enumerate().map(number).collect();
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
