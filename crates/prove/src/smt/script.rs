//! A formula as SMT-LIB text.

use super::{Head, NO_BITS, Node, Term, integers};
use std::collections::BTreeMap;
use std::fmt::Write;

/// What the solver takes a bit vector for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Theory {
    /// Its bits. That is exact, and slow for wide sums and products.
    Bits,
    /// The signed integer that it stands for. Operations without a counterpart there may yield anything, so a
    /// formula may have solutions that it does not have in bits, but loses none.
    Integers,
}

/// Declarations, and one assertion.
pub struct Script {
    pub text: String,
    /// The terms that the solver chooses.
    pub variables: Vec<usize>,
    /// Whether no operation was left out.
    pub is_exact: bool,
}

impl Script {
    /// Says that `goal` is true. Term number 7 is called `t7`.
    pub fn new(goal: Term<'_>, theory: Theory) -> Self {
        let nodes = goal.formulas.nodes.borrow();
        let (mut definitions, mut pending) = (BTreeMap::new(), vec![goal.id]);
        while let Some(id) = pending.pop() {
            definitions.entry(id).or_insert_with(|| {
                let definition = match theory {
                    Theory::Bits => as_bits(&nodes, &nodes[id]),
                    Theory::Integers => integers::define(&nodes, &nodes[id]),
                };
                pending.extend(definition.iter().flat_map(|_| &nodes[id].args));
                definition
            });
        }

        let mut script = Self { text: String::new(), variables: Vec::new(), is_exact: true };
        let (mut binders, mut depth) = (String::new(), 0);
        for (id, definition) in definitions {
            let Node { head, width, .. } = nodes[id];
            let sort = match (width, theory) {
                (NO_BITS, _) => "Bool".to_owned(),
                (_, Theory::Bits) => format!("(_ BitVec {width})"),
                (_, Theory::Integers) => "Int".to_owned(),
            };
            let _ = match definition {
                Some(definition) => writeln!(binders, "(let ((t{id} {definition}))"),
                None if head == Head::Universal && theory == Theory::Bits => {
                    writeln!(binders, "(forall ((t{id} {sort}))")
                }
                None => {
                    script.is_exact &= head == Head::Variable;
                    script.variables.push(id);
                    let _ = writeln!(script.text, "(declare-const t{id} {sort})");
                    if sort == "Int" {
                        let _ =
                            writeln!(script.text, "(assert {})", integers::fits(&format!("t{id}"), width));
                    }
                    continue;
                }
            };
            depth += 1;
        }
        let _ = writeln!(script.text, "(assert {binders} t{}{})", goal.id, ")".repeat(depth));
        script
    }
}

/// A function applied to the names of terms.
pub(super) fn call(function: &str, args: &[usize]) -> String {
    format!("({function}{})", args.iter().map(|arg| format!(" t{arg}")).collect::<String>())
}

fn as_bits(nodes: &[Node], &Node { head, ref args, width, .. }: &Node) -> Option<String> {
    Some(match head {
        Head::Variable | Head::Universal => return None,
        Head::Truth(truth) => truth.to_string(),
        Head::Number(number) => format!("(_ bv{} {width})", number.unsigned()),
        Head::Apply(constant) if args.is_empty() => constant.to_owned(),
        Head::Apply(function) => call(function, args),
        Head::Resize { signed } => match width.checked_sub(nodes[args[0]].width) {
            Some(more) => call(&format!("(_ {}_extend {more})", if signed { "sign" } else { "zero" }), args),
            None => call(&format!("(_ extract {} 0)", width - 1), args),
        },
    })
}
