//! What each attribute of a function means for optimizing its body and for inlining it.
//!
//! The table has every function attribute of LLVM 22's language reference, and those that clang and rustc add.
//! One that it lacks blocks inlining unless the caller has it too.

use loopwright_ir::Traits;

/// What may be done to a body that has the attribute.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Optimizing {
    Freely,
    /// No access may be speculated or added.
    Watched,
    /// Nothing, and nothing is inferred from the body either.
    NotAtAll,
}

/// What inlining does about a callee that has the attribute.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Inlining {
    /// It describes the function as a whole, and ends with the call.
    Ignored,
    /// Caller and callee must agree on it.
    Equal,
    /// The caller gets it, or the stronger of the two values.
    Inherited,
    /// Both must have it or lack it, and the caller gets the stronger value.
    Strengthened,
    /// The callee stays a call.
    Blocked,
    /// The callee stays a call, and as a caller it takes in no code that lacks the attribute.
    Isolated,
}

#[rustfmt::skip]
const RULES: &[(Optimizing, Inlining, &[&str])] = {
    use {Inlining::*, Optimizing::*};
    &[
        // Words of the header that stand among the attributes.
        (Freely, Ignored, &["unnamed_addr", "local_unnamed_addr", "comdat"]),
        // What a call does. The instructions of the body say the same of themselves.
        (Freely, Ignored, &[
            "nounwind", "willreturn", "mustprogress", "noreturn", "norecurse", "nofree", "nosync", "nocallback",
            "memory", "readnone", "readonly", "writeonly", "argmemonly", "inaccessiblememonly",
            "inaccessiblemem_or_argmemonly", "speculatable", "convergent", "nodivergencesource", "nomerge",
            "nocreateundeforpoison", "builtin", "nobuiltin", "allockind", "allocsize", "alloc-family",
            "alloc-variant-zeroed", "modular-format", "coro_elide_safe",
        ]),
        // Wishes for the cost models.
        (Freely, Ignored, &[
            "alwaysinline", "inlinehint", "cold", "hot", "optsize", "minsize", "nooutline", "tune-cpu",
        ]),
        // The function's symbol, prologue and tables.
        (Freely, Ignored, &[
            "uwtable", "frame-pointer", "nonlazybind", "jumptable", "nocf_check", "warn-stack-size", "skipprofile",
            "wasm-export-name",
        ]),
        // A checker would report an access that the program does not make.
        (Watched, Equal, &[
            "sanitize_address", "sanitize_hwaddress", "sanitize_memtag", "sanitize_memory", "sanitize_thread",
        ]),
        // Modes of the processor or the code generator that hold for all code of a function.
        (Freely, Equal, &[
            "target-cpu", "target-features", "use-soft-float", "noimplicitfloat", "vscale_range", "alignstack",
            "denormal-fp-math", "denormal-fp-math-f32", "no-trapping-math", "null_pointer_is_valid", "no-builtins",
            "safestack", "shadowcallstack", "fn_ret_thunk_extern", "indirect-tls-seg-refs", "no-stack-arg-probe",
            "stack-protector-buffer-size", "noprofile", "nosanitize_bounds", "nosanitize_coverage",
            "disable_sanitizer_instrumentation", "sanitize_alloc_token",
        ]),
        // Demands on the generated code that do a caller no harm.
        (Freely, Inherited, &[
            "probe-stack", "stack-probe-size", "no-jump-tables", "noredzone", "speculative_load_hardening",
            "profile-sample-accurate",
        ]),
        // Without these a function has refused a stack protector, or may pass vectors of any width.
        (Freely, Strengthened, &["ssp", "sspstrong", "sspreq", "min-legal-vector-width"]),
        // The call itself matters: it is diagnosed, patched, profiled or kept in order.
        (Freely, Blocked, &[
            "noinline", "noduplicate", "returns_twice", "thunk", "dontcall-error", "dontcall-warn",
            "patchable-function", "hybrid_patchable", "loader-replaceable", "use-sample-profile",
            "no-inline-line-tables", "function-instrument",
        ]),
        // Each call saves, switches or clears some state of the processor, or the body's code depends on that state.
        (Freely, Isolated, &[
            "strictfp", "aarch64_new_za", "aarch64_new_zt0", "aarch64_pstate_za_new", "aarch64_pstate_sm_body",
            "interrupt", "signal", "cmse_nonsecure_entry",
        ]),
        // The author wants the body as it is.
        (NotAtAll, Blocked, &["optnone", "optdebug", "optforfuzzing", "naked"]),
        // LLVM has yet to add code, which depends on the body as written and has effects of its own.
        (NotAtAll, Blocked, &[
            "instrument-function-entry", "instrument-function-exit", "presplitcoroutine",
            "coro_only_destroy_when_complete", "sanitize_type", "sanitize_numerical_stability", "sanitize_realtime",
            "sanitize_realtime_blocking",
        ]),
    ]
};

/// The traits that the attribute `name` gives a function, and its rule for inlining.
pub(crate) fn rule(name: &str) -> (Traits, Inlining) {
    let row = RULES.iter().find(|(.., names)| names.contains(&name));
    let (optimizing, inlining) = row.map_or((Optimizing::Freely, Inlining::Equal), |row| (row.0, row.1));
    let mut traits = Traits::empty();
    traits.set(Traits::WATCHED, optimizing == Optimizing::Watched);
    traits.set(Traits::NO_OPTIMIZE, optimizing == Optimizing::NotAtAll);
    traits.set(Traits::NO_INLINE, matches!(inlining, Inlining::Blocked | Inlining::Isolated));
    (traits, inlining)
}

/// An attribute that callers inherit. Of those in one family, the strongest serves for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Demand<'a> {
    pub family: &'a str,
    strength: u64,
    pub spelling: &'a str,
}

impl<'a> Demand<'a> {
    pub(crate) fn new(name: &'a str, value: &str, spelling: &'a str) -> Self {
        let (family, strength) = match name {
            "sspstrong" => ("ssp", 1),
            "sspreq" => ("ssp", 2),
            // The smaller the guard region, the more often the stack is probed.
            "stack-probe-size" => (name, u64::MAX - value.parse().unwrap_or(0)),
            _ => (name, value.parse().unwrap_or((value == "true").into())),
        };
        Self { family, strength, spelling }
    }
}

/// The demands of a module. Each is one bit of [`Function::demands`](loopwright_ir::Function::demands).
#[derive(Clone, Debug, Default)]
pub(crate) struct Demands<'a>(Vec<Demand<'a>>);

impl<'a> Demands<'a> {
    /// None once all bits are taken.
    pub(crate) fn bit(&mut self, demand: Demand<'a>) -> Option<u64> {
        let index = self.0.iter().position(|&known| known == demand).unwrap_or(self.0.len());
        let bit = 1u64.checked_shl(index as u32)?;
        if index == self.0.len() {
            self.0.push(demand);
        }
        Some(bit)
    }

    /// The attributes that a function which was read with the demands `own` must gain to meet `all`.
    pub(crate) fn gained(&self, own: u64, all: u64) -> Vec<&'a str> {
        let among = |bits: u64| self.0.iter().zip(0..).filter(move |(_, at)| bits >> at & 1 == 1);
        // Of equally strong ones, the function's own wins.
        let rank = |(demand, at): (&Demand<'_>, u32)| (demand.strength, own >> at & 1, at);
        let is_strongest = |&new: &(&Demand<'_>, u32)| {
            among(all).all(|other| other.0.family != new.0.family || rank(other) <= rank(new))
        };
        among(all & !own).filter(is_strongest).map(|(demand, _)| demand.spelling).collect()
    }
}
