//! Puts a switch on each test in a source file, so that one build serves all mutants.
//!
//! | The source | With the switches | The mutants |
//! | --- | --- | --- |
//! | `if a \|\| b { return Err(..) }` | `if a && keeps(0) \|\| b && keeps(1) { .. }` | do not refuse for `a`, or for `b` |
//! | `check(..)?;` | `if /* it fails */ && keeps(2) { return .. }` | goes on |
//! | `a && b` anywhere else | `(a \|\| !keeps(3)) && (b \|\| !keeps(4))` | take `a`, or `b`, for granted |
//!
//! `keeps(n)` is true but in mutant `n`, and runs only where that mutant would make a difference.

use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{BinOp, Expr, Stmt};

/// Goes into `loopwright-ir`, which all mutated crates use. A run says once of each switch that it has reached it.
pub const SWITCH: &str = r#"
#[doc(hidden)]
pub fn keeps(test: usize) -> bool {
    use std::sync::{LazyLock, Once};
    static MUTANT: LazyLock<Option<usize>> = LazyLock::new(|| std::env::var("MUTANT").ok()?.parse().ok());
    static REACHED: [Once; 1 << 14] = [const { Once::new() }; 1 << 14];
    // Unlike `eprintln`, this is not captured by the test harness.
    REACHED[test].call_once(|| drop(std::io::Write::write_all(&mut std::io::stderr(), format!("\nreached {test}\n").as_bytes())));
    *MUTANT != Some(test)
}
"#;
/// These functions only word remarks.
const WORDING: [&str; 5] = ["assess", "culprits", "summary", "caveat", "fmt"];

/// One test that can be switched off.
pub struct Mutant {
    pub line: usize,
    pub what: String,
}

struct Planter<'s> {
    source: &'s str,
    first: usize,
    mutants: Vec<Mutant>,
    /// Text to insert, by byte offset.
    insertions: Vec<(usize, String)>,
}

/// The source with its switches, and their mutants, which are numbered from `first` on.
pub fn plant(source: &str, first: usize) -> syn::Result<(String, Vec<Mutant>)> {
    let mut planter = Planter { source, first, mutants: Vec::new(), insertions: Vec::new() };
    planter.visit_file(&syn::parse_file(source)?);
    planter.insertions.sort_by_key(|&(at, _)| at);
    let mut text = source.to_owned();
    planter.insertions.iter().rev().for_each(|(at, insertion)| text.insert_str(*at, insertion));
    Ok((text, planter.mutants))
}

impl Planter<'_> {
    /// Puts text around `expr`, in which `KEEPS` stands for the switch. What lies inside it is planted in between.
    fn wrap(&mut self, expr: &Expr, verb: &str, [before, after]: [&str; 2], looks_inside: bool) {
        let (span, switch) =
            (expr.span(), format!("loopwright_ir::keeps({})", self.first + self.mutants.len()));
        let words: Vec<&str> = self.source[span.byte_range()].split_whitespace().collect();
        self.mutants.push(Mutant { line: span.start().line, what: format!("{verb} `{}`", words.join(" ")) });
        self.insertions.push((span.byte_range().start, before.to_owned()));
        if looks_inside {
            self.visit_expr(expr);
        }
        self.insertions.push((span.byte_range().end, after.replace("KEEPS", &switch)));
    }
}

/// The operands of a chain of one operator.
fn operands(expr: &Expr, is_operator: fn(&BinOp) -> bool) -> Vec<&Expr> {
    match expr {
        Expr::Binary(binary) if is_operator(&binary.op) => {
            [operands(&binary.left, is_operator), vec![&binary.right]].concat()
        }
        _ => vec![expr],
    }
}

fn is_refusal(source: &str, block: &syn::Block) -> bool {
    let last = block.stmts.last().map_or("", |stmt| &source[stmt.span().byte_range()]);
    ["return Err(", "return None", "return false"].iter().any(|start| last.starts_with(start))
}

impl Visit<'_> for Planter<'_> {
    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        if function.sig.constness.is_none() && !WORDING.iter().any(|name| function.sig.ident == name) {
            visit::visit_impl_item_fn(self, function);
        }
    }

    fn visit_stmt(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Expr(Expr::Try(check), Some(_)) => {
                let after = "; if verdict.iter().next().is_none() && KEEPS { verdict?; } }";
                self.wrap(&check.expr, "ignores", ["{ let verdict = ", after], true);
                // The `?` has moved into the block.
                self.insertions.push((check.question_token.span().byte_range().start, "/*".to_owned()));
                self.insertions.push((check.span().byte_range().end, "*/".to_owned()));
            }
            _ => visit::visit_stmt(self, stmt),
        }
    }

    fn visit_expr(&mut self, expr: &Expr) {
        match expr {
            Expr::If(branch) if is_refusal(self.source, &branch.then_branch) => {
                for reason in operands(&branch.cond, |op| matches!(op, BinOp::Or(_))) {
                    self.wrap(reason, "does not refuse for", ["", " && KEEPS"], false);
                }
                branch.else_branch.iter().for_each(|(_, other)| self.visit_expr(other));
            }
            Expr::Binary(binary) if matches!(binary.op, BinOp::And(_)) => {
                for part in operands(expr, |op| matches!(op, BinOp::And(_))) {
                    if !matches!(part, Expr::Let(_)) {
                        self.wrap(part, "assumes", ["(", " || !KEEPS)"], true);
                    }
                }
            }
            _ => visit::visit_expr(self, expr),
        }
    }
}
