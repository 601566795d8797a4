//! Where the cells of each variable live under a schedule.
//!
//! A variable has a cell for each iteration of the loops around all its uses. If the schedule keeps those loops around
//! them, one slot serves all cells in turn. Otherwise several cells are alive at once, and a tile must bound them:
//!
//! ```text
//!   for j                          for J in steps of 512
//!     s = 0                          for j in J..:          s[j - J] = 0
//!     for i: s += a[i][j]    =>      for i, for j in J..:   s[j - J] += a[i][j]
//!     ...                            ...
//! ```
//! All uses of a cell fall into one iteration of a loop whose function is the same for all of them, and depends on
//! nothing but the cell. Within the innermost such loop, the offsets in the tiles tell the cells apart.

use super::dependences::End;
use super::generate::loop_index;
use super::region::{Access, Node, Place, Region, Statement, Variable, deepest_dim, dim};
use super::schedule::{Band, Functions, Kind, Tree};
use loopwright_affine::Poly;
use std::rc::Rc;

/// The slots of one variable.
#[derive(Clone, Default)]
pub struct Layout {
    /// The slot of an access, in the indices of its statement and of the new loops.
    pub slot: Poly,
    pub slots: u64,
    /// No value passes from one iteration to another in this many of the new loops.
    pub private_depth: usize,
}

impl Layout {
    /// Slots for all offsets in these tiles, which stand at these levels. The last varies fastest.
    fn new(tiles: &[(usize, &Band)], user: usize, private_depth: usize) -> Option<Self> {
        let mut layout = Self { slot: Poly::default(), slots: 1, private_depth };
        for &(level, band) in tiles {
            let (size, offset) = (band.kind.size(), band.functions.of(user)? - &loop_index(level).into());
            layout.slot = &layout.slot.times(&i128::from(size).into())? + &offset;
            layout.slots = layout.slots.checked_mul(size.into())?;
        }
        Some(layout)
    }

    /// The layout of `variable`, whose uses are all in `trees`, inside the loops `around`. Fails with the depths
    /// of the indices that no tile bounds.
    pub fn of(
        region: &Region,
        variable: usize,
        around: &[Rc<Band>],
        trees: &[Tree],
    ) -> Result<Self, Vec<usize>> {
        let (scope, users) = (region.variables[variable].scope, Vec::from_iter(region.users(variable)));
        let Some(&user) = users.first() else { return Ok(Self::default()) };
        let (mut path, mut inside): (Vec<&Band>, _) = (around.iter().map(|band| &**band).collect(), trees);
        while let Some(Tree::Loop(band, body)) =
            inside.iter().find(|tree| users.iter().all(|&user| tree.contains(user)))
        {
            path.push(band);
            inside = body;
        }
        let path = path.into_iter().take_while(|band| follows_cells(region, variable, band));
        let path: Vec<(usize, &Band)> = path.enumerate().collect();

        let (mut tiles, mut unbounded) = (Vec::new(), Vec::new());
        for depth in 0..scope {
            let own = || path.iter().rev().filter(|(_, band)| band.functions.index_of(user) == Some(depth));
            if !own()
                .any(|(_, band)| matches!(band.kind, Kind::Plain | Kind::Copies { are_lanes: false, .. }))
            {
                match own().find(|(_, band)| !matches!(band.kind, Kind::Copies { .. })) {
                    Some(&tile) => tiles.push(tile),
                    None => unbounded.push(depth),
                }
            }
        }
        tiles.sort_by_key(|&(level, band)| (matches!(band.kind, Kind::Block { lanes: 2.., .. }), level));
        Self::new(&tiles, user, path.len()).filter(|_| unbounded.is_empty()).ok_or(unbounded)
    }
}

/// Whether all uses of each cell of `variable` fall into one iteration of `band`.
pub fn follows_cells(region: &Region, variable: usize, band: &Band) -> bool {
    let mut functions = region.users(variable).map(|user| band.functions.of(user));
    let is_of_cell = |function: &&Poly| deepest_dim(function) < Some(region.variables[variable].scope);
    functions
        .next()
        .flatten()
        .filter(is_of_cell)
        .is_some_and(|first| functions.all(|other| other == Some(first)))
}

/// The layouts of all variables, once the copies that `schedule` asks for are statements of it.
pub fn assign(region: &mut Region, schedule: &mut Vec<Tree>) -> Option<Vec<Layout>> {
    let layouts =
        (0..region.variables.len()).map(|variable| Layout::of(region, variable, &[], schedule).ok());
    let mut panels = Panels { layouts: layouts.collect::<Option<_>>()?, region, around: Vec::new() };
    panels.add_to(schedule)?;
    Some(panels.layouts)
}

/// Copies the elements that a loop reads again and again to a buffer, in the order in which it reads them.
///
/// ```text
///   for K, for J                             for K, for J
///     for I, for k, for j           =>         for k, for j:  panel[k - K][j - J] = b[k][j]
///       ... b[k][j] ...                        for I, for k, for j:  ... panel[k - K][j - J] ...
/// ```
/// The copy has the domain of the statement and no loop for `i`, so it reads just the elements that some `i` does.
struct Panels<'r> {
    region: &'r mut Region,
    layouts: Vec<Layout>,
    around: Vec<Rc<Band>>,
}

impl Panels<'_> {
    fn add_to(&mut self, sequence: &mut Vec<Tree>) -> Option<()> {
        for at in (0..sequence.len()).rev() {
            let Tree::Loop(band, body) = &mut sequence[at] else { continue };
            let copies: Vec<Tree> =
                band.panels.iter().map(|&read| self.copy(read, body)).collect::<Option<_>>()?;
            self.around.push(Rc::clone(band));
            self.add_to(body)?;
            *band = self.around.pop()?;
            sequence.splice(at..at, copies);
        }
        Some(())
    }

    /// The loops that fill the panel of `read`, whose statement is in `body`.
    fn copy(&mut self, (user, read): End, mut body: &[Tree]) -> Option<Tree> {
        let (statement, copier) = (&self.region.statements[user], self.region.statements.len());
        let Place::Affine { pointer, .. } = &statement.accesses[read].place else { return None };
        let (mut inner, mut tiles) = (Vec::new(), Vec::new());
        while let Some(Tree::Loop(band, inside)) = body.iter().find(|tree| tree.contains(user)) {
            let depth = band.functions.index_of(user)?;
            if pointer.offset.mentions(dim(depth)) {
                let is_its_tile = |outer: &Rc<Band>| {
                    outer.kind.size() > 1 && outer.functions.of(user) == band.functions.of(user)
                };
                let level = self.around.iter().rposition(is_its_tile)?;
                tiles.push((level, &*self.around[level]));
                inner.push((Functions(vec![(copier, band.functions.of(user)?.clone())]), band.kind));
            }
            body = inside;
        }
        // Each other index of the address must stay the same while the panel is in use.
        let is_fixed = |depth: usize| {
            let is_its_loop =
                |functions: &Functions, of| functions.of(of).is_some_and(|own| own.atoms().eq([dim(depth)]));
            self.around.iter().any(|band| band.kind == Kind::Plain && is_its_loop(&band.functions, user))
                || inner.iter().any(|(functions, _)| is_its_loop(functions, copier))
        };
        (0..statement.depth())
            .all(|depth| !pointer.offset.mentions(dim(depth)) || is_fixed(depth))
            .then_some(())?;
        self.layouts.push(Layout::new(&tiles, user, self.around.len())?);

        let (source, panel) =
            (statement.accesses[read].clone(), Place::Variable(self.region.variables.len()));
        let (ty, write) = (source.ty, Access { place: panel.clone(), is_write: true, ..source.clone() });
        let copy = Statement::new(
            statement.loops.clone(),
            statement.position,
            vec![(Node::Read(0), ty)],
            vec![source, write],
            0,
        );
        let copy = Statement { domain: statement.domain.clone(), ..copy };
        self.region.variables.push(Variable { ty, scope: 0 });
        self.region.statements.push(copy);
        self.region.statements[user].accesses[read].place = panel;
        for band in &mut self.around {
            let function = band.functions.of(user)?.clone();
            Rc::make_mut(band).functions.0.push((copier, function));
        }
        let wrap = |tree: Tree, (functions, kind)| Tree::Loop(Band::new(functions, kind), vec![tree]);
        Some(inner.into_iter().rev().fold(Tree::Statement(copier), wrap))
    }
}
