//! Sets of statements, and the parts into which they can be distributed.

use super::Level;
use crate::passes::nests::region::{MAX_STATEMENTS, Region};

const _: () = assert!(MAX_STATEMENTS <= u64::BITS as usize);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Group(u64);

/// What keeps statements together, besides a cycle of dependences.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ties {
    None,
    /// Being part of one loop body.
    Bodies,
    /// That, or sharing a variable which would need a buffer.
    Variables,
}

impl FromIterator<usize> for Group {
    fn from_iter<I: IntoIterator<Item = usize>>(statements: I) -> Self {
        Self(statements.into_iter().fold(0, |all, statement| all | 1 << statement))
    }
}

impl Group {
    pub fn has(self, statement: usize) -> bool {
        self.0 >> statement & 1 == 1
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    pub fn first(self) -> usize {
        self.0.trailing_zeros() as usize
    }

    pub fn iter(self) -> impl Iterator<Item = usize> + Clone {
        (self.first()..(u64::BITS - self.0.leading_zeros()) as usize)
            .filter(move |&statement| self.has(statement))
    }

    /// Its statements by loop body, in the order of the source.
    pub fn bodies(mut self, region: &Region) -> Vec<Self> {
        let mut bodies = Vec::new();
        while self.0 != 0 {
            let body: Self =
                self.iter().filter(|&other| region.are_in_one_body(self.first(), other)).collect();
            self = self.without(*bodies.push_mut(body));
        }
        bodies
    }

    /// Its strongly connected components, in a legal order that is as near to that of the source as can be.
    pub(super) fn components(mut self, region: &Region, level: &Level, ties: Ties) -> Vec<Self> {
        let mut tied = if ties == Ties::None { Vec::new() } else { self.bodies(region) };
        for (variable, data) in region.variables.iter().enumerate().filter(|_| ties == Ties::Variables) {
            let users: Self = region.users(variable).filter(|&user| self.has(user)).collect();
            let has_many_cells =
                |user: usize| level.open(region, user).first().is_some_and(|&depth| depth < data.scope);
            tied.extend(users.iter().any(has_many_cells).then_some(users));
        }
        // For each statement, those that must not come after it.
        let mut before: Vec<Self> =
            (0..region.statements.len()).map(|statement| Self(1 << statement)).collect();
        level.live_in(self).for_each(|dependence| before[dependence.to].0 |= 1 << dependence.from);
        tied.iter().for_each(|&set| set.iter().for_each(|statement| before[statement].0 |= set.0));
        for via in self.iter() {
            for statement in self.iter() {
                if before[statement].has(via) {
                    before[statement] = before[statement].and(before[via]);
                }
            }
        }
        let mut components = Vec::new();
        loop {
            let waiting_for = |statement: usize| Self(before[statement].0 & self.0);
            let is_ready =
                |&statement: &usize| waiting_for(statement).iter().all(|other| before[other].has(statement));
            let Some(next) = self.iter().find(is_ready).map(waiting_for) else { return components };
            self = self.without(*components.push_mut(next));
        }
    }
}
