//! Expressions as text.

use crate::{Assumption, Expr, Kind, Scev};
use std::fmt::{self, Display, Formatter};

/// The text of an expression shows this many nodes, and `...` for the rest.
const MAX_SHOWN: u32 = 120;

impl Scev<'_> {
    /// Text such as `{(%n + -1),+,4}<%head>`, of bounded length.
    pub fn display(&self, expr: Expr) -> impl Display {
        fmt::from_fn(move |f| self.write(f, expr, &mut { MAX_SHOWN }))
    }

    /// The text of an assumption, of bounded length.
    pub fn display_assumption(&self, assumption: &Assumption) -> impl Display {
        fmt::from_fn(move |f| match *assumption {
            Assumption::Holds(pred, a, b) => {
                write!(f, "{} {} {}", self.display(a), pred.name(), self.display(b))
            }
            Assumption::Disjoint(a, b) => {
                let [from, to, other_from, other_to] = [a.0, a.1, b.0, b.1].map(|end| self.display(end));
                write!(f, "{from}..{to} is apart from {other_from}..{other_to}")
            }
        })
    }

    fn write(&self, f: &mut Formatter<'_>, expr: Expr, budget: &mut u32) -> fmt::Result {
        let Some(left) = budget.checked_sub(1) else { return f.write_str("...") };
        *budget = left;
        let kind = self.kind(expr);
        let (before, between) = match kind {
            Kind::Constant(int) => return int.fmt(f),
            Kind::Unknown(value) => {
                return match self.func.value_name(value) {
                    Some(name) => write!(f, "%{name}"),
                    None => write!(f, "%{value}"),
                };
            }
            Kind::Symbol(symbol) => return write!(f, "@{}", self.globals[symbol].name),
            Kind::Anywhere => return f.write_str("anywhere"),
            Kind::Address(_) => ("(address ", ""),
            Kind::Trunc(_) => ("(trunc ", ""),
            Kind::Extend(sign, _) => (sign.pick("(zext ", "(sext "), ""),
            Kind::Add(..) => ("(", " + "),
            Kind::Mul(..) => ("(", " * "),
            Kind::UDiv(..) => ("(", " /u "),
            Kind::URem(..) => ("(", " %u "),
            Kind::Min(sign, ..) => ("(", sign.pick(" umin ", " smin ")),
            Kind::Max(sign, ..) => ("(", sign.pick(" umax ", " smax ")),
            Kind::SequentialMin(..) => ("(", " umin_seq "),
            Kind::Recurrence { .. } => ("{", ",+,"),
        };
        for (operand, lead) in kind.operands().zip([before, between]) {
            f.write_str(lead)?;
            self.write(f, operand, budget)?;
        }
        match kind {
            Kind::Recurrence { lp, .. } => write!(f, "}}<%{}>", self.func.block_label(self.loops.header(lp))),
            Kind::Trunc(_) | Kind::Extend(..) => write!(f, " to {})", self.ty(expr)),
            _ => f.write_str(")"),
        }
    }
}
