//! From the bitcode that rustc left to what rustc would have made of it, with our step on the way.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::graft::graft;
use super::prepare::{as_text, prepare};
use super::session::{Outcome, Session, Tools};
use super::unit::{Form, Unit};
use crate::failure::Result;
use crate::wrap::flags::Flags;
use crate::wrap::step::Step;
use crate::{output, process};

/// How the labels of rustc's blocks start, when it keeps names at all.
const RUSTC_LABEL: &str = "bb";

/// The file in the crate's scratch folder that collects text for the user. rustc hides what a linker prints.
pub const MESSAGES: &str = "messages";

pub struct Backend<'a> {
    pub session: &'a Session,
    pub tools: &'a Tools,
    pub flags: &'a Flags,
    pub unit: &'a Unit,
    pub level: u8,
    /// A folder for this run of rustc.
    pub scratch: &'a Path,
}

impl Backend<'_> {
    /// Compiles the module of this file name into the scratch folder. A crate of several types has the same
    /// module in each of its outputs, and it is compiled only once.
    pub fn compile(&self, name: &str, bitcode: &[u8]) -> Result<PathBuf> {
        let path = self.scratch.join(name);
        if !path.exists() {
            let mut messages = Vec::new();
            let compiled = self.optimize_and_compile(name, bitcode, &mut messages);
            output::append(&self.scratch.join(MESSAGES), |out| out.write_all(&messages))?;
            fs::write(&path, compiled?)?;
        }
        Ok(path)
    }

    /// Where the crate's facts for `explain` go, if they are wanted.
    pub fn facts_file(&self) -> Option<PathBuf> {
        Some(self.unit.out_dir().filter(|_| self.session.explains)?.join(self.unit.stem() + ".loops.json"))
    }

    fn optimize_and_compile(&self, name: &str, bitcode: &[u8], messages: &mut Vec<u8>) -> Result<Vec<u8>> {
        let is_merged = self.unit.merges_dependencies();
        let prepared = prepare(self, bitcode)?;
        let facts = self.facts_file();
        let step = Step {
            flags: self.flags,
            name: &format!("the crate `{}`", self.unit.name()),
            key: &self.unit.key(),
            facts: facts.as_deref(),
            level: self.level,
            home: &self.session.home,
            reproducers: &self.session.build.join("reproducers"),
            only_labelled: is_merged.then_some(RUSTC_LABEL),
        };
        // What has no gain reaches LLVM as rustc made it. A merged module is the exception, since all unused functions of the
        // standard library would be optimized.
        let text = &*String::from_utf8_lossy(&prepared);
        let without_us = || match self.unit.form() {
            _ if is_merged => self.generate(name, &prepared, text),
            Form::ObjectWithBitcode => self.generate(name, &as_text(self, bitcode)?, text),
            _ => self.generate(name, bitcode, text),
        };
        let Some(improved) = step.run(&prepared, messages)? else {
            self.session.record(&Outcome::Optimized(0))?;
            return without_us();
        };
        let original = (!is_merged).then(|| as_text(self, bitcode)).transpose()?;
        let grafted = original.and_then(|original| {
            graft(&String::from_utf8_lossy(&original), text, &String::from_utf8_lossy(&improved.ir))
        });
        match self.generate(name, &grafted.map_or(improved.ir, String::into_bytes), text) {
            Ok(object) => self.session.record(&Outcome::Optimized(improved.loops)).map(|()| object),
            Err(failure) => {
                // If this fails too, the fault is the program's, as with bad inline assembly.
                let object = without_us()?;
                step.report_failure(&prepared, &failure.to_string(), messages).map(|()| object)
            }
        }
    }

    /// `ir` is text or bitcode. `text` is any version of the module, in which its settings can be looked up.
    fn generate(&self, name: &str, ir: &[u8], text: &str) -> Result<Vec<u8>> {
        let for_link_time = || process::filter(self.opt(text, "thinlto-pre-link").arg("-thinlto-bc"), ir);
        let optimized = match self.unit.form() {
            Form::Bitcode => return for_link_time(),
            Form::Object => process::filter(&mut self.opt(text, "default"), ir)?,
            Form::ObjectWithBitcode => {
                fs::write(self.scratch.join("embedded.bc"), for_link_time()?)?;
                let section = if self.is_apple() { "__LLVM,__bitcode" } else { r".llvmbc,\22e\22" };
                let embedding =
                    format!("\nmodule asm \".section {section}\\0A.incbin \\22embedded.bc\\22\"\n");
                process::filter(&mut self.opt(text, "default"), &[ir, embedding.as_bytes()].concat())?
            }
        };
        process::filter(&mut self.llc(text, name), &optimized)
    }

    fn is_apple(&self) -> bool {
        self.unit.triple(&self.tools.host).contains("-apple-")
    }

    /// LLVM's optimizer, set up as rustc sets it up.
    fn opt(&self, ir: &str, pipeline: &str) -> Command {
        let mut opt = self.tool(&self.tools.opt, ir);
        opt.arg(format!("-passes={pipeline}<O{}>", self.level));
        if self.level > 1 {
            opt.args(["-enable-merge-functions", "-mergefunc-use-aliases"]);
        }
        opt
    }

    /// LLVM's code generator, set up as rustc sets it up. The module says the rest.
    fn llc(&self, ir: &str, name: &str) -> Command {
        let mut llc = self.tool(&self.tools.llc, ir);
        llc.arg(format!("-O{}", self.level)).args(["-filetype=obj", "-o", "-"]);
        // `opt` has just verified the module.
        llc.arg("-disable-verify");
        llc.args(["-trap-unreachable", "-no-trap-after-noreturn", "-generate-arange-section"]);
        if !self.is_apple() {
            llc.args(["-function-sections", "-data-sections"]);
            let is_split = matches!(self.unit.option("split-debuginfo"), Some("packed" | "unpacked"));
            if is_split && let Some(folder) = self.unit.out_dir() {
                let file = folder.join(name).with_extension("dwo");
                llc.arg("-split-dwarf-file").arg(&file).arg("-split-dwarf-output").arg(&file);
            }
        }
        if ir.contains("\nmodule asm ") {
            // Assembly outside functions has no attributes. The shortest list of features is the crate's own.
            let values = |key| ir.split(key).skip(1).filter_map(|rest: &str| rest.split('"').next());
            llc.args(values("\"target-cpu\"=\"").next().map(|cpu| format!("-mcpu={cpu}")));
            let has_features = self.unit.option("target-feature").is_some();
            let features = values("\"target-features\"=\"").min_by_key(|list| list.len());
            llc.args(features.filter(|_| has_features).map(|list| format!("-mattr={list}")));
        }
        llc
    }

    fn tool(&self, program: &Path, ir: &str) -> Command {
        let model = match self.unit.option("relocation-model") {
            _ if ir.contains("!\"PIC Level\"") => "pic",
            Some("dynamic-no-pic") => "dynamic-no-pic",
            _ => "static",
        };
        let mut command = Command::new(program);
        command.arg(format!("-relocation-model={model}")).current_dir(self.scratch);
        command.args(self.unit.options("llvm-args").flat_map(str::split_whitespace));
        command
    }
}
