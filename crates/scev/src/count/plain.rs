//! The count of a loop in which everything is a number.

use crate::Sign;
use loopwright_ir::{Int, IntPred};

/// How often `counter pred bound` holds before it first fails, for a counter that begins at `start` and wraps as
/// it adds `step`. `None` if it never fails. All three have one width.
///
/// ```
/// use loopwright_ir::{Int, IntPred};
/// use loopwright_scev::constant_count;
///
/// let byte = |number| Int::new(8, number);
/// assert_eq!(constant_count(byte(0), byte(3), IntPred::Ult, byte(10)), Some(4));
/// // 0, 100, 200, 44, 144, 244: it jumps over the bound once.
/// assert_eq!(constant_count(byte(0), byte(100), IntPred::Ult, byte(220)), Some(5));
/// assert_eq!(constant_count(byte(1), byte(2), IntPred::Ne, byte(0)), None);
/// ```
pub fn constant_count(start: Int, step: Int, pred: IntPred, bound: Int) -> Option<u128> {
    if !pred.holds(start, bound) {
        return Some(0);
    }
    let (sign, width, one) = (Sign::of(pred), start.width(), start.with(1));
    let gap = start.with(pred.is_reflexive().into());
    let (first, last) = match pred {
        IntPred::Ne => (bound, bound),
        IntPred::Eq => (bound + one, bound - one),
        _ if pred.is_less() => (bound + gap, sign.greatest(width)),
        _ => (sign.least(width), bound - gap),
    };
    if pred.holds(first, bound) || pred.holds(last, bound) {
        return None;
    }
    let top = Int::unsigned_max(width).unsigned();
    first_hit(step.unsigned(), top, (first - start).unsigned(), (last - start).unsigned())
        .map(|hit| hit.steps)
}

/// `steps * step == laps * (top + 1) + position`
struct Hit {
    steps: u128,
    laps: u128,
    position: u128,
}

/// The first multiple of `step` modulo `top + 1` that lies in `low..=high`, where `low` is not 0. If the first lap
/// jumps over the interval, the number of laps is the same problem modulo `step`, as in Euclid's algorithm.
fn first_hit(step: u128, top: u128, low: u128, high: u128) -> Option<Hit> {
    let (below, excess) = (low.checked_div(step)?, low % step);
    let shortfall = (step - excess) % step;
    if shortfall <= high - low {
        return Some(Hit { steps: low.div_ceil(step), laps: 0, position: low + shortfall });
    }
    let remainder = (top % step + 1) % step;
    let per_lap = top / step + u128::from(remainder == 0);
    let laps = first_hit(remainder, step - 1, step - high % step, shortfall)?;
    Some(Hit {
        steps: per_lap * laps.steps + laps.laps + below + 1,
        laps: laps.steps,
        position: below * step + (step - laps.position),
    })
}
