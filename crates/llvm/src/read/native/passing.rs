//! Calling conventions, and the attributes of parameters, results, functions and calls.

use super::super::constants::starts_constant;
use super::super::symbols::convention;
use super::super::types::starts_type;
use super::Describer;
use crate::error::Result;
use crate::lexer::{Kind, Lexer};
use crate::source::HOLE;
use crate::types::Shape;
use loopwright_ir::native::{Convention, Linking, Mode, Passing};

/// The attributes of a value that do not change how it is passed. C on a 64-bit machine ignores `inreg`.
const PROMISES: &str = "allocalign allocptr byref captures dead_on_return dead_on_unwind dereferenceable \
    dereferenceable_or_null elementtype immarg initializes inreg noalias nocapture noext nofpclass nofree nonnull \
    noundef range readnone readonly returned writable writeonly zeroext";

/// The attributes of a function that correct code can do without. Stack protectors and sanitizers are not
/// applied. A call that `returns_twice` is refused by its effects.
const HINTS: &str = "allockind allocsize alwaysinline argmemonly builtin cold convergent denormal_fpenv \
    disable_sanitizer_instrumentation fn_ret_thunk_extern hot inaccessiblemem_or_argmemonly inaccessiblememonly \
    inlinehint jumptable memory minsize mustprogress nobuiltin nocallback nocf_check nocreateundeforpoison \
    nodivergencesource noduplicate nofree noimplicitfloat noinline nomerge nonlazybind noprofile norecurse noredzone \
    noreturn nosanitize_bounds nosanitize_coverage nosync nounwind null_pointer_is_valid optdebug optforfuzzing \
    optnone optsize readnone readonly returns_twice safestack sanitize_address sanitize_alloc_token \
    sanitize_hwaddress sanitize_memory sanitize_numerical_stability sanitize_realtime sanitize_realtime_blocking \
    sanitize_thread sanitize_type shadowcallstack skipprofile speculatable speculative_load_hardening ssp sspreq \
    sspstrong strictfp uwtable vscale_range willreturn writeonly";

/// Anyone may add attributes in quotes, and LLVM ignores those that it does not know. These it acts on, in a
/// way that the program can tell.
const DEMANDS: &str = "instrument-function-entry instrument-function-entry-inlined instrument-function-exit \
    instrument-function-exit-inlined interrupt no_caller_saved_registers";

/// Likewise, but only by way of a linker, a profiler or a patcher.
const OBJECT_DEMANDS: &str = "fentry-call function-instrument implicit-section-name patchable-function \
    patchable-function-entry patchable-function-prefix bss-section data-section relro-section rodata-section";

/// Likewise, and they concern the caller too.
const CONVENTIONS: &str = "no_callee_saved_registers use-soft-float";

/// The operand bundles that a call can do without.
const BUNDLES: &str = "deopt kcfi";

/// The alignment of the stack at each call, and that of each function.
const STACK_ALIGN: u64 = 16;
const CODE_ALIGN: u64 = 64;

pub(super) fn is_listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}

/// Takes a calling convention, if there is one.
pub(super) fn take_convention(lex: &mut Lexer<'_>, passing: &mut Passing) -> Result<()> {
    passing.convention = match convention(lex)? {
        "" | "fastcc" | "x86_64_sysvcc" => Convention::C,
        "coldcc" | "preserve_mostcc" | "preserve_allcc" => Convention::Preserving,
        "win64cc" => Convention::Win64,
        other => {
            passing.obstacle.get_or_insert(format!("the calling convention `{other}`"));
            Convention::Other
        }
    };
    Ok(())
}

impl<'a> Describer<'a> {
    /// Takes the attributes of a parameter or a result, up to a type, a name or a value.
    pub(super) fn mode(&mut self, lex: &mut Lexer<'a>, obstacle: &mut Option<String>) -> Result<Mode> {
        let (mut mode, mut stated_align) = (Mode::Plain, None);
        loop {
            let word = lex.word();
            if lex.kind != Kind::String && (word.is_empty() || starts_type(word) || starts_constant(word)) {
                if let (Mode::Copied { align, .. }, Some(stated)) = (&mut mode, stated_align) {
                    *align = stated;
                }
                return Ok(mode);
            }
            lex.advance();
            match word {
                "align" if !lex.is(b'(') => stated_align = Some(lex.number()?),
                "align" => stated_align = Some(lex.number_in_parens()?),
                "signext" => mode = Mode::Signed,
                "sret" => mode = Mode::Result,
                "byval" => {
                    let ty = self.reader.ty(&mut lex.peek())?;
                    match &self.reader.source.types[ty].storage {
                        Some(storage) => mode = Mode::Copied { size: storage.stride, align: storage.align },
                        None => *obstacle = Some("a `byval` argument of unknown size".to_owned()),
                    }
                }
                _ if word.is_empty() || is_listed(PROMISES, word) => {}
                _ => drop(obstacle.get_or_insert(format!("the attribute `{word}`"))),
            }
            if lex.is(b'(') || lex.eat(b'=') {
                lex.skip()?;
            }
        }
    }

    /// Takes a list of parameters or arguments, with its parentheses.
    pub(super) fn params(&mut self, lex: &mut Lexer<'a>, passing: &mut Passing) -> Result<()> {
        lex.expect(b'(')?;
        let mut is_first = true;
        while lex.next_item(std::mem::take(&mut is_first), b')')? {
            if lex.eat_word("...") {
                passing.is_variadic = true;
            } else if !lex.eat_word("metadata") {
                self.reader.ty(lex)?;
                passing.params.push(self.mode(lex, &mut passing.obstacle)?);
            }
            while !lex.is(b',') && !lex.is(b')') {
                lex.skip()?;
            }
        }
        Ok(())
    }

    /// Takes one attribute of a function or a call, or a group of them.
    pub(super) fn attribute(&self, lex: &mut Lexer<'a>, linking: &mut Linking) -> Result<()> {
        if lex.kind != Kind::Hash {
            return single_attribute(lex, linking);
        }
        if let Some(&(mut member)) = self.groups.get(lex.take()) {
            while !member.is(b'}') {
                single_attribute(&mut member, linking)?;
            }
        }
        Ok(())
    }

    /// Describes a call from its convention and its template.
    pub(super) fn call(&mut self, prefix: &mut Lexer<'a>, lex: &mut Lexer<'a>) -> Result<Passing> {
        let mut passing = Passing::default();
        take_convention(prefix, &mut passing)?;
        passing.result = self.mode(lex, &mut passing.obstacle)?;
        let ty = self.reader.ty(lex)?;
        lex.expect(HOLE as u8)?;
        self.params(lex, &mut passing)?;
        if passing.is_variadic {
            passing.obstacle = Some("passing on the rest of the arguments".to_owned());
        }
        passing.is_variadic =
            matches!(self.reader.source.types[ty].shape, Shape::Function { variadic: true, .. });
        // What the attributes ask of a body does not concern a call.
        let mut callee = Linking::default();
        while matches!(lex.kind, Kind::Hash | Kind::Word | Kind::String) {
            self.attribute(lex, &mut callee)?;
        }
        passing.obstacle = passing.obstacle.or(callee.passing.obstacle);
        let (has_bundles, mut is_first) = (lex.eat(b'['), true);
        while has_bundles && lex.next_item(std::mem::take(&mut is_first), b']')? {
            let tag = lex.string()?;
            if !is_listed(BUNDLES, tag) {
                passing.obstacle.get_or_insert(format!("the operand bundle \"{tag}\""));
            }
            lex.skip()?;
        }
        Ok(passing)
    }
}

fn single_attribute(lex: &mut Lexer<'_>, linking: &mut Linking) -> Result<()> {
    let (is_quoted, name) = (lex.kind == Kind::String, lex.text().trim_matches('"'));
    lex.skip()?;
    let value = lex.peek().text().trim_matches('"');
    let has_value = lex.is(b'(') || lex.eat(b'=');
    if has_value {
        lex.skip()?;
    }
    let is_on = !has_value || !matches!(value, "0" | "false" | "xray-never");
    let obstacle = || format!("the attribute `{name}`");
    if is_quoted && is_on && is_listed(CONVENTIONS, name) {
        linking.passing.obstacle.get_or_insert_with(obstacle);
    } else if is_quoted && is_on && is_listed(OBJECT_DEMANDS, name) {
        linking.object_obstacle.get_or_insert_with(obstacle);
    }
    let is_understood = match name {
        "instrument-function-entry-inlined" if value == "mcount" => {
            linking.is_profiled = true;
            true
        }
        _ if is_quoted => !(is_on && is_listed(DEMANDS, name)),
        "alignstack" => value.parse().is_ok_and(|align: u64| align <= STACK_ALIGN),
        "align" => value.parse().is_ok_and(|align: u64| align <= CODE_ALIGN),
        _ => is_listed(HINTS, name),
    };
    if !is_understood {
        linking.obstacle.get_or_insert_with(obstacle);
    }
    Ok(())
}
