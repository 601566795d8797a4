//! Runs the passes, and tells what the flags ask to be told.

use std::collections::HashSet;
use std::io::{self, Write};
use std::time::Duration;

use loopwright_ir::text::display_function;
use loopwright_transforms::{Backend, Options, PassCost, Pipeline, Report, Target};

use crate::args::{Optimization, Selection};
use crate::document::Document;
use crate::explain::{self, Explanation};
use crate::failure::{Failure, Result};
use crate::output::Role;
use crate::{names, output, remarks, report};

impl Optimization {
    /// The settings that the flags give, for the code generator that comes after us.
    pub fn options(&self, backend: Backend) -> Options {
        let mut options = Options::default();
        options.target = Target::new(backend);
        options.force = self.force;
        options.verify_each = self.verify_each;
        options.remarks = self.remarks.is_some();
        options.time_passes = self.time_passes;
        options.bisect_limit = self.bisect_limit;
        options.snapshot_after.clone_from(&self.print_after);
        options
    }

    pub fn pipeline(&self, backend: Backend) -> Pipeline {
        let whole = match &self.passes {
            Some(passes) => passes.clone(),
            None if self.restores() => Pipeline::before_llvm(self.level),
            None => Pipeline::standard(self.level, backend),
        };
        whole.without(&self.disable.join(",")).expect("the parser of the flag has checked the names")
    }

    pub fn apply(&self, document: &mut Document<'_>, options: Options) -> Result<Report> {
        if self.report.is_some() {
            Ok(self.explain(document, options)?.0)
        } else {
            self.run(document, options)
        }
    }

    /// Applies the passes, and also says what became of each loop of the source.
    pub fn explain(
        &self,
        document: &mut Document<'_>,
        mut options: Options,
    ) -> Result<(Report, Explanation)> {
        let defined: HashSet<String> =
            document.module.functions.iter().map(|func| func.name().to_owned()).collect();
        // What the caller has left out, and the user has not, is another module's to explain.
        let foreign = options.skip_functions.clone();
        options.remarks = true;
        let report = self.run(document, options)?;
        let mut explanation = explain::gather(document, &report, self, &defined);
        explanation.loops.retain(|lp| !lp.symbols.iter().all(|symbol| foreign.contains(symbol)));
        if let Some(path) = &self.report {
            let (name, mut shown) = (&document.source.name, explanation.clone());
            shown.select(&Selection::default(), self.all, name)?;
            match &self.module_key {
                Some(key) => report::add(path, key, name, &shown)?,
                None => report::write(path, name, &shown)?,
            }
        }
        Ok((report, explanation))
    }

    fn run(&self, document: &mut Document<'_>, mut options: Options) -> Result<Report> {
        let pipeline = self.pipeline(options.target.backend);
        if let Some(name) = &self.print_after
            && !pipeline.passes().any(|pass| pass.name() == name)
        {
            return Err(Failure::usage(format_args!(
                "--print-after names `{name}`, which is not in the pipeline"
            )));
        }
        for func in &document.module.functions {
            // Cranelift compiles for this machine, whichever the module names.
            if options.target.backend == Backend::Llvm
                && let Some(target) = document.target(func, Backend::Llvm)
            {
                options.function_targets.insert(func.name().to_owned(), target);
            }
            if self.skips_any() && self.skips(func.name()) {
                options.skip_functions.insert(func.name().to_owned());
            }
        }
        let mut report = loopwright_transforms::optimize(&mut document.module, &pipeline, &options)
            .map_err(Failure::new)?;
        self.remark_on_needless_work(&mut report);

        match &self.remarks {
            Some(path) if output::is_stream(path) => {
                output::to_stderr(|out| remarks::print(out, document, &report, self.all))
            }
            Some(path) if self.module_key.is_some() => {
                output::append(path, |out| remarks::write(out, document, &report))?
            }
            Some(path) => output::to_path(path, |out| remarks::write(out, document, &report))?,
            None => {}
        }
        output::to_stderr(|out| self.print_extras(out, document, &report));
        Ok(report)
    }

    /// Refuses to write the remarks or the report over one of these files, or over each other.
    pub fn check_apart(&self, files: &[Role<'_>]) -> Result {
        let own = self
            .remarks
            .as_deref()
            .map(Role::Remarks)
            .into_iter()
            .chain(self.report.as_deref().map(Role::Report));
        let mut others = files.to_vec();
        for written in own {
            others.iter().try_for_each(|&other| output::check_apart(written, other))?;
            others.push(written);
        }
        Ok(())
    }

    pub fn skips_any(&self) -> bool {
        !self.skip_function.is_empty() || !self.skip_crate.is_empty()
    }

    pub fn skips(&self, symbol: &str) -> bool {
        let path = names::plain_path(symbol);
        let owner = path.split_once("::").map(|(owner, _)| owner);
        self.skip_function.iter().any(|name| name == symbol || names::is_named(&path, name))
            || self.skip_crate.iter().any(|name| owner == Some(name))
    }

    /// Sizes the pool in which the readers, the passes and the writers work.
    pub fn start_threads(&self) -> Result {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.jobs.unwrap_or(0)).use_current_thread();
        pool.build_global().map_err(|error| Failure::new(format_args!("cannot start threads: {error}")))
    }

    fn print_extras(&self, out: &mut dyn Write, document: &Document<'_>, report: &Report) -> io::Result<()> {
        if let Some(pass) = &self.print_after {
            for func in &report.snapshots {
                writeln!(out, "; after {pass}\n{}", display_function(&document.module.globals, func))?;
            }
        }
        if self.time_passes {
            print_costs(out, &report.costs)?;
        }
        match (&report.last_step, self.bisect_limit) {
            (Some(step), _) => {
                writeln!(
                    out,
                    "last step: {}, {} on {} in @{}",
                    step.number, step.pass, step.header, step.function
                )
            }
            (None, Some(_)) => writeln!(out, "last step: none"),
            (None, None) => Ok(()),
        }
    }
}

fn print_costs(out: &mut dyn Write, costs: &[PassCost]) -> io::Result<()> {
    let milliseconds = |time: Duration| time.as_secs_f64() * 1e3;
    writeln!(out, "{:16} {:>10} {:>13} {:>18}", "pass", "ms", "instructions", "functions changed")?;
    for PassCost { pass, time, changed, growth, .. } in costs {
        writeln!(out, "{pass:16} {:10.1} {growth:+13} {changed:18}", milliseconds(*time))?;
    }
    let growth: isize = costs.iter().map(|cost| cost.growth).sum();
    writeln!(
        out,
        "{:16} {:10.1} {growth:+13}",
        "total",
        milliseconds(costs.iter().map(|cost| cost.time).sum())
    )
}
