//! What LLVM does to a crate's module before our step sees it.
//!
//! Rust's loops hide in layers of iterators and accessors, which LLVM's inliner takes apart better than ours.
//! But its loop passes and `instcombine` merge checks and rewrite subscripts until no nest is left to see. So it
//! only inlines and tidies.

use std::process::Command;

use super::backend::Backend;
use crate::failure::Result;
use crate::process;

/// Unused functions go first, since most of a merged module is the standard library. No branch becomes a `select`,
/// which would hide the end of an iterator from the test of its `Option`.
const PASSES: &str = "-passes=name-anon-globals,globaldce,forceattrs,\
    function(lower-expect,sroa,early-cse,simplifycfg<no-speculate-blocks>),cgscc(inline,function-attrs,\
    function(sroa,early-cse,instsimplify,jump-threading,simplifycfg<no-speculate-blocks>)),globaldce";

/// Enough to lead the end of an iterator past the test of its `Option`. A longer copy would tie two branches on data
/// together, as those of `abs` and of restoring the sign, and LLVM could no longer make a `select` of each.
const THREADING: &str = "-jump-threading-threshold=2";

/// The module as it is, with the names that [`prepare`] gives to symbols that have none.
pub fn as_text(backend: &Backend<'_>, bitcode: &[u8]) -> Result<Vec<u8>> {
    let mut opt = Command::new(&backend.tools.opt);
    process::filter(opt.args(["-S", "-disable-verify", "-passes=name-anon-globals"]), bitcode)
}

/// Returns the module as text.
pub fn prepare(Backend { session, tools, unit, flags, .. }: &Backend<'_>, bitcode: &[u8]) -> Result<Vec<u8>> {
    let opt = |passes: &str| {
        let mut opt = Command::new(&tools.opt);
        // Our reader verifies the result.
        opt.args(["-S", "-disable-verify", THREADING, passes]);
        let is_stripped = matches!(unit.option("strip"), Some("debuginfo" | "symbols"));
        if unit.merges_dependencies() && is_stripped && !session.explains {
            opt.arg("-strip-debug");
        }
        opt
    };
    if !flags.optimization.skips_any() {
        return process::filter(&mut opt(PASSES), bitcode);
    }
    // A function that is left out must not be inlined into one that is not. It is `noinline` for this one run.
    let text = process::filter(&mut opt("-passes=name-anon-globals,globaldce"), bitcode)?;
    let text = String::from_utf8_lossy(&text);
    let skipped: Vec<&str> =
        without_inline_order(&text).filter(|name| flags.optimization.skips(name)).collect();
    let each = |flag: &'static str| skipped.iter().map(move |name| format!("-{flag}={name}:noinline"));
    let prepared = process::filter(opt(PASSES).args(each("force-attribute")), bitcode)?;
    process::filter(opt("-passes=forceattrs").args(each("force-remove-attribute")), &prepared)
}

/// The defined functions that are neither `noinline` nor `alwaysinline`. LLVM prints a function's attributes in a
/// comment above it.
fn without_inline_order(text: &str) -> impl Iterator<Item = &str> {
    text.lines().zip(text.lines().skip(1)).filter_map(|(above, line)| {
        let name = line.strip_prefix("define ")?.split_once(" @")?.1.split('(').next()?.trim_matches('"');
        (!above.contains(" noinline") && !above.contains(" alwaysinline")).then_some(name)
    })
}
