//! What only a test at run time can tell.

use crate::{Poly, Symbols};

/// The addresses from `start` up to, but without, `end`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Extent {
    /// The first address.
    pub start: Poly,
    /// The address after the last.
    pub end: Poly,
}

/// One conjunct of a run-time test. It speaks of symbols only.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Clause {
    /// One of these is not negative.
    AnyOf(Vec<Poly>),
    /// The polynomial, which another clause keeps from being negative, is a multiple of the positive number.
    Multiple(Poly, i64),
    /// The extents share no address. All four ends fit in 64 signed bits, so neither can wrap into the other.
    Apart(Box<[Extent; 2]>),
}

impl Clause {
    /// Whether `other` holds if this does, where `is_at_least` compares two polynomials.
    pub(crate) fn implies(&self, other: &Self, is_at_least: impl Fn(&Poly, &Poly) -> bool) -> bool {
        match (self, other) {
            (Self::AnyOf(known), Self::AnyOf(wanted)) => {
                known.iter().all(|known| wanted.iter().any(|wanted| is_at_least(wanted, known)))
            }
            (Self::Apart(known), Self::Apart(wanted)) => {
                let covers =
                    |a: &Extent, b: &Extent| is_at_least(&b.start, &a.start) && is_at_least(&a.end, &b.end);
                [0, 1]
                    .into_iter()
                    .any(|at| covers(&known[0], &wanted[at]) && covers(&known[1], &wanted[1 - at]))
            }
            _ => self == other,
        }
    }
}

/// Clauses that must all hold, each once.
#[derive(Clone, Debug, Default)]
pub struct Clauses(pub(crate) Vec<Clause>);

impl Clauses {
    /// The clauses, oldest first.
    pub fn as_slice(&self) -> &[Clause] {
        &self.0
    }

    /// Whether nothing is assumed.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a clause.
    pub fn push(&mut self, clause: Clause) {
        if !self.0.contains(&clause) {
            self.0.push(clause);
        }
    }

    /// Adds all clauses of `other`.
    pub fn include(&mut self, other: &Self) {
        other.0.iter().for_each(|clause| self.push(clause.clone()));
    }

    /// Keeps the clauses that `keep` accepts.
    pub fn retain(&mut self, keep: impl FnMut(&Clause) -> bool) {
        self.0.retain(keep);
    }

    /// Replaces two choices that differ by at most `distance` in their constants by one that implies both. So one
    /// clause keeps a store from two neighbouring fields, by keeping it from the bytes between them too.
    pub fn merge_neighbours(&mut self, distance: i128) {
        let stricter = |a: &Poly, b: &Poly| {
            let gap = (a - b).as_constant().filter(|gap| gap.abs() <= distance)?;
            Some(if gap < 0 { a.clone() } else { b.clone() })
        };
        let both = |a: &Clause, b: &Clause| match (a, b) {
            (Clause::AnyOf(a), Clause::AnyOf(b)) if a.len() == b.len() => {
                a.iter().zip(b).map(|(a, b)| stricter(a, b)).collect::<Option<_>>().map(Clause::AnyOf)
            }
            _ => None,
        };
        for at in (0..self.0.len()).rev() {
            if let Some((earlier, merged)) =
                (0..at).find_map(|earlier| Some((earlier, both(&self.0[earlier], &self.0[at])?)))
            {
                self.0[earlier] = merged;
                self.0.remove(at);
            }
        }
    }

    /// Drops each clause that follows from one other: `n <= len` makes `n - 1 <= len` needless.
    pub fn minimize<K: PartialEq>(&mut self, symbols: &Symbols<K>) {
        for at in (0..self.0.len()).rev() {
            let clause = self.0.remove(at);
            if !self.0.iter().any(|other| other.implies(&clause, |a, b| symbols.is_at_least(a, b))) {
                self.0.insert(at, clause);
            }
        }
    }
}
