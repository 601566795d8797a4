//! The code generator: from a schedule to loops.
//!
//! | module | does |
//! | --- | --- |
//! | [`lower`] | works out bounds and guards, and sets whole blocks apart from partial ones; the result is [`Code`] |
//! | [`cells`] | finds the memory that an innermost loop can keep in registers |
//! | [`entry`] | plans the test ahead of the region, and the invariants that the code needs |
//! | [`inspect`] | builds the loops that test rows behind pointers |
//! | [`emit`] and [`instance`] | build the loops and the statements |

mod cells;
mod emit;
mod entry;
mod inspect;
mod instance;
mod lower;
mod pending;

pub use emit::emit;
pub use entry::Entry;
pub use lower::lower;

use super::region::{MAX_DEPTH, Region, Rows};
use super::storage::Layout;
use loopwright_affine::{Atom, Poly, Polyhedron};
use loopwright_ir::{LoopHints, Notes};
use std::rc::Rc;

/// The most loops of a schedule around one statement.
const MAX_LEVELS: usize = 24;

/// The index of the new loop at this level. That of a tile is the least value in it.
pub fn loop_index(level: usize) -> Atom {
    Atom::Index((2 * MAX_DEPTH + level) as u32)
}

/// The distance from the index of the tile at this level.
fn tile_offset(level: usize) -> Atom {
    loop_index(MAX_LEVELS + level)
}

/// All that the new code of a region is built from.
pub struct Program {
    pub region: Region,
    pub layouts: Vec<Layout>,
    pub code: Vec<Code>,
    rows: Rows,
    /// The loops that run the probes of `rows`, which are the statements from `first_probe` on.
    probing: Vec<Code>,
    first_probe: usize,
    /// Roughly the iterations of the region, if it has rows.
    work: Poly,
}

#[derive(Clone)]
pub enum Code {
    Run(Run),
    If(Polyhedron, Vec<Code>),
    Loop(Sweep),
}

/// One instance of a statement, or one for each lane.
#[derive(Clone)]
pub struct Run {
    statement: usize,
    /// For each access its offset in bytes, and then for each node its polynomial, where they have one.
    polys: Vec<Poly>,
    /// The offset that tells the lanes apart, and their number.
    lanes: Option<(Atom, u16)>,
    /// For each access, the cell of its loop that stands for it.
    cells: Vec<Option<usize>>,
    /// Its indices with the offsets of the blocks left in them, and the values of those offsets.
    pattern: Rc<[Poly]>,
    copies: Vec<Copy>,
}

/// The values from `first` to `last` of the offset in a block of `size`.
#[derive(Clone, Copy)]
struct Copy {
    offset: Atom,
    first: u32,
    last: u32,
    size: u32,
}

/// Loops that take up one index in turn, each where the one before has left it.
#[derive(Clone)]
pub struct Sweep {
    index: Atom,
    /// It begins at the least value that meets all constraints of one of these. One that does not name the index
    /// says whether its set counts at all.
    start: Vec<Polyhedron>,
    phases: Vec<Phase>,
    /// The hints and the position of the loop of the source that it stands for.
    hints: LoopHints,
    position: Notes,
}

#[derive(Clone)]
struct Phase {
    step: u32,
    /// It goes on while the index meets all constraints of one of these.
    end: Vec<Polyhedron>,
    body: Vec<Code>,
    cells: Vec<Cell>,
    part: Part,
}

/// What a phase is for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    /// All iterations of a plain loop.
    Whole,
    Tiles,
    /// The iterations in which each block is whole.
    Blocks,
    /// The few at either end of those.
    Edge,
}

/// Memory that an innermost loop keeps in a register.
#[derive(Clone, Copy)]
struct Cell {
    /// Its first access, whose type fits what it holds at first: a position in the body, which holds a [`Run`], and a
    /// position in that.
    first: (usize, usize),
    /// Likewise its last store, which has the type and the alignment that it is left with.
    last_store: Option<(usize, usize)>,
    life: Life,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Life {
    /// It is loaded ahead of the loop, and stored after it.
    Loop,
    /// It is loaded when an iteration first needs it, and stored at the end of that.
    Iteration,
    /// No other iteration reads what this one writes, so it is never stored.
    Private,
}

impl Code {
    /// Calls `visit` on this and on all code inside it.
    fn walk<'c>(&'c self, visit: &mut impl FnMut(&'c Self)) {
        visit(self);
        match self {
            Self::Run(_) => {}
            Self::If(_, body) => body.iter().for_each(|code| code.walk(visit)),
            Self::Loop(sweep) => {
                sweep.phases.iter().flat_map(|phase| &phase.body).for_each(|code| code.walk(visit))
            }
        }
    }
}

impl Program {
    /// Roughly its instructions.
    pub fn size(&self) -> usize {
        let mut size = 0;
        self.walk(|code| {
            size += match code {
                Code::Run(run) => self.region.statements[run.statement].nodes.len() + 2,
                Code::If(constraints, _) => 2 * constraints.constraints().len(),
                Code::Loop(sweep) => 10 * sweep.phases.len(),
            }
        });
        size
    }

    fn walk<'p>(&'p self, mut visit: impl FnMut(&'p Code)) {
        self.code.iter().chain(&self.probing).for_each(|code| code.walk(&mut visit));
    }
}
