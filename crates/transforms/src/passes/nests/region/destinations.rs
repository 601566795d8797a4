//! Lets an accumulator live in the cell to which its result goes.
//!
//! ```text
//!   s = 0                                      c[j] = 0
//!   for k: s += a[k] * b[k][j]        =>       for k: c[j] += a[k] * b[k][j]
//!   c[j] = g(s)                                c[j] = g(c[j])
//! ```
//! The sums of all `j` can then advance together, with no buffer. This is legal if the last store is certain to
//! follow, so that no new cell is written, and if nothing else touches the cell from the first assignment on. Nothing
//! in a region traps or calls out, so nobody sees what the cell holds in between.

use super::coordinates::same_iteration;
use super::{Access, Coordinates, Place, Region, Statement, deepest_dim};
use loopwright_ir::{Function, Globals};

pub fn assign(func: &Function, globals: &Globals, region: &mut Region, coordinates: &mut Coordinates<'_>) {
    for variable in 0..region.variables.len() {
        let users: Vec<usize> = region.users(variable).collect();
        let Some(&last) = users.last() else { continue };
        // What stands before the first assignment in an inner loop runs after it too, in the next iteration.
        let (first_user, scope) = (&region.statements[users[0]], region.variables[variable].scope);
        let first = (0..users[0]).find(|&at| region.statements[at].common_depth(first_user) > scope);
        if is_result(region, variable, &users)
            && is_free_meanwhile(region, variable, first.unwrap_or(users[0])..=last, coordinates)
        {
            let cell = region.statements[last].write().place.clone();
            let accesses = region.statements.iter_mut().flat_map(|statement| &mut statement.accesses);
            accesses
                .filter(|access| access.place == Place::Variable(variable))
                .for_each(|access| access.place = cell.clone());
        }
    }
    // A store gives the bytes its type, even if it leaves them as they are.
    let tag = |access: &Access| access.place.model().and_then(|model| func.notes(model).type_tag);
    let keeps_type = |statement: &Statement| {
        let write = statement.write();
        let mut own = statement.accesses.iter().filter(|access| access.place.is_same(&write.place));
        own.all(|access| {
            access.place.model() == write.place.model()
                || tag(access) == tag(write) && globals.is_one_type(tag(write))
        })
    };
    region.statements.retain(|statement| !(statement.is_idle() && keeps_type(statement)));
}

/// Whether an inner loop updates the variable, and the last of its `users` then stores to a cell that would do.
fn is_result(region: &Region, variable: usize, users: &[usize]) -> bool {
    let (own, store) = (region.variables[variable], &region.statements[users[users.len() - 1]]);
    let Place::Affine { pointer, .. } = &store.write().place else { return false };
    let users = || users.iter().map(|&user| &region.statements[user]);
    let is_followed = |user: &Statement| {
        let domain = user.domain.meet(&region.context);
        store.domain.constraints().iter().all(|constraint| domain.implies(constraint))
    };
    store.depth() == own.scope
        && store.guard.is_none()
        && store.write().ty == own.ty
        // A cell that all iterations share would tie them to their order.
        && deepest_dim(&pointer.offset).is_some_and(|depth| depth + 1 == own.scope)
        && users().any(|user| user.depth() > own.scope && user.write().place == Place::Variable(variable))
        && users().all(is_followed)
}

/// Whether the statements of `span`, the last of which stores the result, leave its cell alone.
fn is_free_meanwhile(
    region: &Region,
    variable: usize,
    span: std::ops::RangeInclusive<usize>,
    coordinates: &mut Coordinates<'_>,
) -> bool {
    let (statements, scope) = (&region.statements[span], region.variables[variable].scope);
    let (store, iteration) = (&statements[statements.len() - 1], same_iteration(scope).meet(&region.context));
    statements.iter().enumerate().all(|(at, statement)| {
        // In `s = c[j]`, the read comes before the cell changes.
        let is_exclusive = |earlier: &Statement| {
            earlier.depth() == scope && earlier.domain.meet(&statement.domain).is_empty()
        };
        let mut assignments =
            statements[..at].iter().filter(|earlier| earlier.write().place == Place::Variable(variable));
        let reads_first = statement.depth() == scope && assignments.all(is_exclusive);
        let is_last = at + 1 == statements.len();
        let mut others =
            statement.accesses.iter().filter(|access| if access.is_write { !is_last } else { !reads_first });
        others.all(|access| {
            let contacts =
                coordinates.contacts(&region.variables, (store, store.write()), (statement, access));
            contacts.is_none_or(|pairs| pairs.meet(&iteration).is_empty())
        })
    })
}
