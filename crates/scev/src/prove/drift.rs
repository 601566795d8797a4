//! Header parameters that only fall or only rise, though by no fixed step.
//!
//! ```text
//!   head(low, high):
//!     middle = low + (high - low) / 2
//!     head(c ? middle + 1 : low, c ? high : middle)       middle <= high, so high never exceeds its start
//! ```

use crate::{Kind, Scev, Sign};
use loopwright_ir::{Edge, IntPred, Op, Value, ValueDef};
use smallvec::SmallVec;

/// How many values are looked at on the way from a back edge to the parameter.
const MAX_VALUES: usize = 12;

impl Scev<'_> {
    /// A comparison that holds between `param` and its first value in every iteration, and that value.
    ///
    /// Each next value is computed from `param`. So once that is poison it stays so, and the comparison says nothing.
    pub(super) fn drift(&self, param: Value, sign: Sign) -> Option<(IntPred, Value)> {
        let ValueDef::Param(header, index) = self.func.def(param) else { return None };
        let lp = self.loops.loop_with_header(header)?;
        // One such proof does not start another, which keeps them few and shallow.
        if self.cache.is_finding_drift.replace(true) {
            return None;
        }
        let drift = self.memoized(&self.cache.drifts, (param, sign), None, || {
            let brought = |edge: Edge| (self.func.edge_args(edge)[index], edge);
            let changes = self.changes(param, self.back_edges(lp).map(brought).collect())?;
            let holds =
                |&pred: &IntPred| changes.iter().all(|&(next, at)| self.proves_values(pred, next, param, at));
            let pred = [sign.at_most(), sign.at_most().swapped()].into_iter().find(holds)?;
            Some((pred, self.entering_value(header, index)?))
        });
        self.cache.is_finding_drift.set(false);
        drift
    }

    /// The values other than `param` that these choose among, each with an edge that is taken if it is chosen.
    fn changes(
        &self,
        param: Value,
        mut pending: SmallVec<[(Value, Edge); 4]>,
    ) -> Option<SmallVec<[(Value, Edge); 4]>> {
        let (func, mut changes) = (self.func, SmallVec::new());
        for _ in 0..MAX_VALUES {
            let Some((value, at)) = pending.pop() else { return Some(changes) };
            match (func.def(value), func.def_op(value)) {
                _ if value == param => {}
                (_, Some((Op::Select, &[_, a, b]))) => pending.extend([(a, at), (b, at)]),
                (ValueDef::Param(block, index), _) => {
                    let is_join = self.loops.loop_with_header(block).is_none()
                        && self.dom.strictly_dominates(func.def_block(param)?, block);
                    let edges =
                        Some(func.incoming(block)).filter(|edges| is_join && edges.len() < MAX_VALUES)?;
                    pending.extend(edges.iter().map(|&edge| (func.edge_args(edge)[index], edge)));
                }
                _ if self.any_part(self.expr(value)?, |part| self.kind(part) == Kind::Unknown(param)) => {
                    changes.push((value, at))
                }
                _ => return None,
            }
        }
        None
    }
}
