//! One run of rustc, as its command line describes it.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

/// The options of `-C` with which the user steers or watches rustc's own run of LLVM.
const OWN_PIPELINE: [&str; 5] =
    ["passes", "no-prepopulate-passes", "no-vectorize-loops", "no-vectorize-slp", "remark"];

/// Instrumentation and profiles are applied by rustc's passes, so those must run before us.
const EARLY_PASSES: [&str; 3] = ["instrument-coverage", "profile-generate", "profile-use"];

/// The architectures whose modules say all that the back end needs to know.
const ARCHITECTURES: [&str; 4] = ["x86_64", "i686", "i586", "aarch64"];

pub struct Unit {
    words: Vec<String>,
    /// The options of `-C`, in order. One without a value has the empty text.
    codegen: Vec<(String, String)>,
}

/// What rustc would have made of the crate's module.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Form {
    Object,
    /// Link-time optimization will compile it.
    Bitcode,
    /// Some users of the library have link-time optimization, and some do not.
    ObjectWithBitcode,
}

impl Unit {
    pub fn new(args: &[OsString]) -> Self {
        let mut words = Vec::new();
        for arg in args.iter().map(|arg| arg.to_string_lossy()) {
            // Cargo moves a very long command into a file, with one argument on each line.
            match arg.strip_prefix('@').and_then(|file| fs::read_to_string(file).ok()) {
                Some(text) => words.extend(text.lines().map(str::to_owned)),
                None => words.push(arg.into_owned()),
            }
        }
        let mut unit = Self { words, codegen: Vec::new() };
        let options = unit.words.iter().enumerate().filter_map(|(at, word)| match word.as_str() {
            "-O" => Some("opt-level=3"),
            "-g" => Some("debuginfo=2"),
            _ => unit.value_at(at, "-C").or_else(|| unit.value_at(at, "--codegen")),
        });
        let options = options.map(|option| option.split_once('=').unwrap_or((option, "")));
        unit.codegen = options.map(|(name, value)| (name.replace('_', "-"), value.to_owned())).collect();
        unit
    }

    fn value_at(&self, at: usize, flag: &str) -> Option<&str> {
        match self.words[at].strip_prefix(flag)? {
            "" => self.words.get(at + 1).map(String::as_str),
            rest if flag.starts_with("--") => rest.strip_prefix('='),
            rest => Some(rest),
        }
    }

    /// The values of a flag such as `--target`.
    pub fn values(&self, flag: &str) -> impl Iterator<Item = &str> {
        (0..self.words.len()).filter_map(move |at| self.value_at(at, flag))
    }

    fn lists(&self, flag: &str) -> impl Iterator<Item = &str> {
        self.values(flag).flat_map(|list| list.split(','))
    }

    /// The values of an option of `-C`.
    pub fn options(&self, name: &str) -> impl Iterator<Item = &str> {
        self.codegen.iter().filter(move |option| option.0 == name).map(|option| option.1.as_str())
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        self.options(name).last()
    }

    fn switch(&self, name: &str) -> Option<bool> {
        self.option(name).map(|value| !matches!(value, "n" | "no" | "off" | "false"))
    }

    pub fn name(&self) -> &str {
        self.values("--crate-name").last().unwrap_or_default()
    }

    pub fn out_dir(&self) -> Option<PathBuf> {
        std::path::absolute(self.values("--out-dir").last()?).ok()
    }

    /// What the names of the crate's files have in common.
    pub fn stem(&self) -> String {
        format!("{}{}", self.name(), self.option("extra-filename").unwrap_or_default())
    }

    /// What tells the crate from the others of a build, whatever its features and its profile.
    pub fn key(&self) -> String {
        let package = std::env::var("CARGO_MANIFEST_DIR").unwrap_or_default();
        let root = self.words.iter().find(|word| word.ends_with(".rs")).map_or("", String::as_str);
        format!("{package} {root} {}{}", self.name(), if self.is_test() { " test" } else { "" })
    }

    pub fn has_line_tables(&self) -> bool {
        !matches!(self.option("debuginfo"), None | Some("0" | "none"))
    }

    pub fn triple<'a>(&'a self, host: &'a str) -> &'a str {
        self.values("--target").last().unwrap_or(host)
    }

    fn makes(&self, kinds: &[&str]) -> bool {
        self.lists("--crate-type").any(|kind| kinds.contains(&kind))
    }

    fn is_test(&self) -> bool {
        self.words.iter().any(|word| word == "--test")
    }

    /// Whether this makes code for the user's program, and not for the build or for a check.
    pub fn makes_product(&self) -> bool {
        self.lists("--emit").any(|kind| kind == "link")
            && !self.makes(&["proc-macro"])
            && !self.name().starts_with("build_script_")
    }

    /// The level, if the profile optimizes for speed.
    pub fn level(&self) -> Option<u8> {
        self.option("opt-level")?.parse().ok().filter(|level| (1..=3).contains(level))
    }

    /// Why only rustc can compile this crate as the user wants it.
    pub fn obstacle(&self, host: &str) -> Option<String> {
        let triple = self.triple(host);
        let is_supported = ARCHITECTURES.iter().any(|architecture| triple.starts_with(architecture))
            && !["windows", "uefi", "cygwin", ".json"].iter().any(|system| triple.contains(system));
        let is_usual = |kind: &&str| ["link", "dep-info", "metadata"].contains(kind);
        // Such a crate is compiled to machine code whatever the flags say. The attribute can only be in its root.
        let roots = self.words.iter().filter(|word| word.ends_with(".rs"));
        let no_builtins =
            |text: String| text.lines().any(|line| line.contains("no_builtins") && line.contains(']'));
        if !is_supported {
            Some(format!("the target {triple} is not supported"))
        } else if let Some(name) = OWN_PIPELINE.iter().find(|name| self.option(name).is_some()) {
            Some(format!("`-C {name}` needs rustc's own back end"))
        } else if self
            .values("-Z")
            .any(|flag| flag.starts_with("sanitizer") || flag.starts_with("codegen-backend"))
        {
            Some("sanitizers and other back ends are left to rustc".to_owned())
        } else if let Some(kind) = self.lists("--emit").find(|kind| !is_usual(kind)) {
            Some(format!("`--emit {kind}` needs rustc's own back end"))
        } else {
            roots
                .filter_map(|root| fs::read_to_string(root).ok())
                .any(no_builtins)
                .then(|| "the crate is `no_builtins`".into())
        }
    }

    pub fn needs_early_passes(&self) -> bool {
        EARLY_PASSES.iter().any(|name| self.switch(name) == Some(true))
    }

    /// The archives that rustc writes by itself, without a linker.
    pub fn archives(&self) -> Vec<PathBuf> {
        let kinds = [(&["lib", "rlib"][..], "rlib"), (&["staticlib"], "a")];
        let made = kinds.into_iter().filter(|(kinds, _)| self.makes(kinds) && !self.is_test());
        made.filter_map(|(_, extension)| {
            Some(self.out_dir()?.join(format!("lib{}.{extension}", self.stem())))
        })
        .collect()
    }

    /// Tests without a harness name no type, and are programs too.
    pub fn links(&self) -> bool {
        self.makes(&["bin", "cdylib", "dylib"]) || self.archives().is_empty()
    }

    /// Whether rustc merges the crate's module with those of all its dependencies.
    pub fn merges_dependencies(&self) -> bool {
        let is_left_to_linker = self.form() == Form::Bitcode && self.option("lto") == Some("thin");
        let is_final = self.links() || self.makes(&["staticlib"]);
        self.switch("lto") == Some(true) && is_final && !is_left_to_linker
    }

    pub fn form(&self) -> Form {
        if self.switch("linker-plugin-lto") == Some(true) {
            Form::Bitcode
        } else if self.makes(&["lib", "rlib"]) && self.switch("embed-bitcode") != Some(false) {
            Form::ObjectWithBitcode
        } else {
            Form::Object
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unit(line: &str) -> Unit {
        Unit::new(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn the_last_option_counts_in_any_spelling() {
        assert_eq!(unit("-C opt-level=3 -Copt_level=1").level(), Some(1));
        assert_eq!(unit("--codegen=opt-level=0 -O").level(), Some(3));
        assert_eq!(unit("-O --codegen opt-level=s").level(), None);
    }

    #[test]
    fn the_form_is_what_cargo_asked_for() {
        assert_eq!(unit("--crate-type lib -C embed-bitcode=no").form(), Form::Object);
        assert_eq!(unit("--crate-type lib -C linker-plugin-lto").form(), Form::Bitcode);
        assert_eq!(unit("--crate-type lib").form(), Form::ObjectWithBitcode);
        assert!(unit("--crate-type bin -C lto=thin").merges_dependencies());
        assert!(!unit("--crate-type bin -C lto=off").merges_dependencies());
    }
}
