//! What alias scopes say about two accesses.

use loopwright_ir::{Scope, ScopeSetData};

/// Whether, in some domain, `b` is apart from all the scopes that `a` is in. Only scopes that `holds` accepts
/// keep accesses apart.
pub(crate) fn is_apart(a: &ScopeSetData, b: &ScopeSetData, holds: impl Fn(Scope) -> bool) -> bool {
    a.inside.iter().any(|first| {
        let mut domain = a.inside.iter().filter(|scope| scope.domain == first.domain);
        domain.all(|&scope| b.apart.contains(&scope) && holds(scope))
    })
}
