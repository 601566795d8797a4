//! Source locations in a function that transforms have changed.
//!
//! A location is copied, with all its fields, for one of two reasons. It was inlined, and must name its call. Or its
//! instruction was duplicated: a debugger stops once for each *atom group*, at its best instruction in a block, so the
//! three stores of an unrolled `a[i] = 0` need three groups.

use super::nodes::{Node, Nodes, node_of};
use loopwright_ir::{Chain, Function, Inst, Notes};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

/// A cycle in malformed metadata must not hang us.
const MAX_LINKS: usize = 1 << 12;

/// An atom group of the input, the call that the input had inlined it at, and the calls that we did.
type Atom = (u64, Option<u32>, Option<Chain>);

#[derive(Default)]
pub(super) struct Locations {
    subprogram: Option<u32>,
    /// Whether each location or scope lies in this function.
    is_ours: FxHashMap<u32, bool>,
    inlined: FxHashMap<(u32, Node), Node>,
    call_sites: FxHashMap<Chain, Option<Node>>,
    /// The locations that already stand for an inlined call.
    taken_sites: FxHashSet<Node>,
    /// The group of each atom's latest copy.
    groups: FxHashMap<Atom, u64>,
    /// For each instruction of the input, by its offset: its latest copy, and the group of that.
    members: FxHashMap<(Atom, u32), (Inst, u64)>,
    last_group: Option<u64>,
}

impl Locations {
    pub(super) fn new(subprogram: Option<u32>) -> Self {
        Self { subprogram, ..Self::default() }
    }
}

/// What a copy of a location changes.
#[derive(Clone, Copy, Default)]
struct Changes {
    inlined_at: Option<Node>,
    atom_group: Option<u64>,
    is_distinct: bool,
}

impl Nodes<'_> {
    /// LLVM rejects a location whose outermost call is not in the function's own subprogram.
    pub(super) fn is_ours(&mut self, location: u32) -> bool {
        let Locations { subprogram, is_ours, .. } = &mut self.locations;
        let (mut path, mut next) = (SmallVec::<[u32; 8]>::new(), subprogram.and(Some(location)));
        let verdict = loop {
            let Some(node) = next.filter(|_| path.len() < MAX_LINKS) else { break false };
            if let Some(&known) = is_ours.get(&node) {
                break known;
            }
            path.push(node);
            next = match self.metadata.location(node) {
                Some(location) => location.inlined_at.or(Some(location.scope)),
                None if self.metadata.is_a(node, "!DISubprogram") => break Some(node) == *subprogram,
                None => self.metadata.field(node, "scope:").and_then(|scope| scope.node()),
            };
        };
        is_ours.extend(path.into_iter().map(|node| (node, verdict)));
        verdict
    }

    /// The location of an instruction or a record. Ask in the order in which they are written.
    pub(super) fn location(&mut self, func: &Function, inst: Inst) -> Option<Node> {
        let notes = func.notes(inst);
        let location = node_of(notes.location?)?;
        if self.is_untouched && notes.inlined_at.is_none() {
            return Some(Node::Old(location));
        }
        let site = match notes.inlined_at {
            Some(chain) => Some(self.call_site(func, chain)?),
            None => None,
        };
        let atom_group = self.new_atom_group(func, inst, notes, location);
        self.place(location, site, Changes { atom_group, ..Changes::default() })
    }

    /// The location for a call that has none, which LLVM needs in case it inlines the call.
    pub(super) fn nowhere(&mut self) -> Option<Node> {
        let subprogram = self.locations.subprogram.filter(|_| !self.is_untouched)?;
        Some(self.shared(format!("!DILocation(line: 0, scope: !{subprogram})")))
    }

    /// The group of `inst`, unless it is still the one in its location. A second copy of any member of an atom begins
    /// a new copy of the whole atom.
    fn new_atom_group(&mut self, func: &Function, inst: Inst, notes: Notes, location: u32) -> Option<u64> {
        let metadata = self.metadata;
        let original = metadata.atom_group(location).filter(|_| !func.op(inst).is_record())?;
        let atom = (original, metadata.location(location)?.inlined_at, notes.inlined_at);
        let Locations { groups, members, last_group, .. } = &mut self.locations;
        let group = groups.entry(atom).or_insert(original);
        if members.get(&(atom, notes.offset)).is_some_and(|&(other, its)| other != inst && its == *group) {
            let last = last_group.get_or_insert_with(|| {
                let insts = func.blocks().flat_map(|block| func.insts(block));
                let groups =
                    insts.filter_map(|inst| metadata.atom_group(node_of(func.notes(inst).location?)?));
                groups.max().unwrap_or(0)
            });
            *last = last.saturating_add(1);
            *group = *last;
        }
        members.insert((atom, notes.offset), (inst, *group));
        (*group != original).then_some(*group)
    }

    /// The node that stands for an inlined call. Two calls at one place in the source get different ones.
    fn call_site(&mut self, func: &Function, chain: Chain) -> Option<Node> {
        let (mut links, mut next) = (SmallVec::<[Chain; 4]>::new(), Some(chain));
        while let Some(link) = next.filter(|link| !self.locations.call_sites.contains_key(link)) {
            links.push(link);
            next = func.split_chain(link).1;
        }
        for link in links.into_iter().rev() {
            let (call, rest) = func.split_chain(link);
            let site = node_of(call).and_then(|call| {
                let outer = match rest {
                    Some(rest) => Some(self.locations.call_sites[&rest]?),
                    None => None,
                };
                let site = self.place(call, outer, Changes::default())?;
                if self.locations.taken_sites.insert(site) {
                    return Some(site);
                }
                self.place(call, outer, Changes { is_distinct: true, ..Changes::default() })
            });
            self.locations.call_sites.insert(link, site);
        }
        self.locations.call_sites[&chain]
    }

    /// `location` with these changes, inlined at `site` or else in the function itself.
    fn place(&mut self, location: u32, site: Option<Node>, mut changes: Changes) -> Option<Node> {
        let is_changed = changes.atom_group.is_some() || changes.is_distinct;
        match site {
            None if !self.is_ours(location) => return None,
            None if !is_changed => return Some(Node::Old(location)),
            None => {}
            Some(site) if !is_changed => return self.inline(location, site),
            Some(site) => {
                let inner = self.metadata.location(location)?.inlined_at;
                changes.inlined_at = Some(inner.map_or(Some(site), |inner| self.inline(inner, site))?);
            }
        }
        self.copy(location, changes)
    }

    /// A copy of `location`, and of the calls that it was already inlined at, that ends at `site`.
    fn inline(&mut self, location: u32, site: Node) -> Option<Node> {
        let (mut links, mut next, mut outer) = (SmallVec::<[u32; 4]>::new(), Some(location), site);
        while let Some(node) = next {
            if let Some(&known) = self.locations.inlined.get(&(node, site)) {
                outer = known;
                break;
            }
            next = self.metadata.location(node).filter(|_| links.len() < MAX_LINKS)?.inlined_at;
            links.push(node);
        }
        for node in links.into_iter().rev() {
            outer = self.copy(node, Changes { inlined_at: Some(outer), ..Changes::default() })?;
            self.locations.inlined.insert((node, site), outer);
        }
        Some(outer)
    }

    fn copy(&mut self, location: u32, changes: Changes) -> Option<Node> {
        let fields = self.metadata.location_fields(location)?;
        let is_distinct = changes.is_distinct || self.metadata.text(location)?.starts_with("distinct");
        let copy = self.define(if is_distinct { "distinct !DILocation(" } else { "!DILocation(" });
        let (text, mut separator) = (&mut self.definitions, "");
        for field in fields.filter(|field| changes.inlined_at.is_none() || !field.starts_with("inlinedAt:")) {
            text.string += std::mem::replace(&mut separator, ", ");
            match changes.atom_group.filter(|_| field.starts_with("atomGroup:")) {
                Some(group) => text.string.extend(["atomGroup: ", itoa::Buffer::new().format(group)]),
                None => text.string += field,
            }
        }
        if let Some(site) = changes.inlined_at {
            text.string += ", inlinedAt: ";
            text.push_node(site);
        }
        text.string.push(')');
        Some(copy)
    }
}
