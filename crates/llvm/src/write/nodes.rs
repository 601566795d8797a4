//! The metadata nodes that one function needs anew: inlined locations, loop identities and weights.

use crate::metadata::{Location, Metadata};
use crate::source::Table;
use crate::spelling::DISABLING;
use loopwright_ir::{Chain, Disabled, Function, LoopHints, Notes, Payload, Request};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A cycle in malformed metadata must not hang us.
const MAX_LINKS: usize = 1 << 12;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Node {
    /// A node of the input.
    Old(u32),
    /// Numbered within the function, until the functions before it have been written.
    New(u32),
}

/// Text in which the numbers of new nodes are still missing.
#[derive(Default)]
pub(super) struct Text {
    pub string: String,
    /// Where each number belongs.
    pub references: Vec<(usize, u32)>,
}

impl Text {
    pub(super) fn push_node(&mut self, node: Node) {
        self.string.push('!');
        match node {
            Node::Old(number) => self.string += itoa::Buffer::new().format(number),
            Node::New(index) => self.references.push((self.string.len(), index)),
        }
    }

    pub(super) fn append(&mut self, other: Self) {
        let shift = self.string.len();
        self.references.extend(other.references.into_iter().map(|(offset, node)| (offset + shift, node)));
        self.string += &other.string;
    }
}

pub(super) struct Nodes<'s> {
    metadata: &'s Metadata<'s>,
    subprogram: Option<u32>,
    /// Whether the body is as it was read, so that all its metadata still holds.
    is_untouched: bool,
    pub definitions: Text,
    pub count: u32,
    /// Whether each location or scope lies in this function.
    is_ours: FxHashMap<u32, bool>,
    inlined: FxHashMap<(u32, Node), Node>,
    call_sites: FxHashMap<Chain, Option<Node>>,
    tuples: FxHashMap<String, Node>,
}

fn node_of(payload: Payload) -> Option<u32> {
    Table::Nodes.index(payload).map(|node| node as u32)
}

impl<'s> Nodes<'s> {
    pub(super) fn new(metadata: &'s Metadata<'s>, subprogram: Option<u32>, is_untouched: bool) -> Self {
        Self {
            metadata,
            subprogram,
            is_untouched,
            definitions: Text::default(),
            count: 0,
            is_ours: FxHashMap::default(),
            inlined: FxHashMap::default(),
            call_sites: FxHashMap::default(),
            tuples: FxHashMap::default(),
        }
    }

    /// Begins the definition of a node with `text`.
    fn define(&mut self, text: &str) -> Node {
        let node = Node::New(self.count);
        self.count += 1;
        self.definitions.string.push('\n');
        self.definitions.push_node(node);
        self.definitions.string.extend([" = ", text]);
        node
    }

    /// A node that refers to no new one. Equal texts share it.
    pub(super) fn shared(&mut self, text: String) -> Node {
        if let Some(&node) = self.tuples.get(&text) {
            return node;
        }
        let node = self.define(&text);
        self.tuples.insert(text, node);
        node
    }

    /// LLVM rejects a location whose outermost call is not in the function's own subprogram.
    fn is_ours(&mut self, location: u32) -> bool {
        let (mut path, mut next) = (SmallVec::<[u32; 8]>::new(), Some(location));
        let verdict = loop {
            let Some(node) = next.filter(|_| path.len() < MAX_LINKS) else { break false };
            if let Some(&known) = self.is_ours.get(&node) {
                break known;
            }
            path.push(node);
            next = match self.metadata.location(node) {
                Some(location) => location.inlined_at.or(Some(location.scope)),
                None if self.metadata.is_a(node, "!DISubprogram") => break Some(node) == self.subprogram,
                None => self.metadata.field(node, "scope:").and_then(|scope| scope.node()),
            };
        };
        self.is_ours.extend(path.into_iter().map(|node| (node, verdict)));
        verdict
    }

    pub(super) fn location(&mut self, func: &Function, notes: Notes) -> Option<Node> {
        let location = node_of(notes.location?)?;
        match notes.inlined_at {
            None if self.is_untouched => Some(Node::Old(location)),
            None => (self.subprogram.is_some() && self.is_ours(location)).then_some(Node::Old(location)),
            Some(chain) => self.call_site(func, chain).and_then(|site| self.inline(location, site)),
        }
    }

    /// The location for a call that has none, which LLVM needs in case it inlines the call.
    pub(super) fn nowhere(&mut self) -> Option<Node> {
        let subprogram = self.subprogram.filter(|_| !self.is_untouched)?;
        Some(self.shared(format!("!DILocation(line: 0, scope: !{subprogram})")))
    }

    fn call_site(&mut self, func: &Function, chain: Chain) -> Option<Node> {
        if let Some(&site) = self.call_sites.get(&chain) {
            return site;
        }
        let calls: Option<Vec<u32>> = func.chain_items(chain).map(node_of).collect();
        let site = calls.and_then(|calls| {
            let (&outermost, inner) = calls.split_last()?;
            let start =
                (self.subprogram.is_some() && self.is_ours(outermost)).then_some(Node::Old(outermost))?;
            inner.iter().rev().try_fold(start, |site, &call| self.inline(call, site))
        });
        self.call_sites.insert(chain, site);
        site
    }

    /// A copy of `location`, and of the calls that it was already inlined at, that ends at `site`.
    fn inline(&mut self, location: u32, site: Node) -> Option<Node> {
        let (mut links, mut next, mut outer) = (SmallVec::<[_; 4]>::new(), Some(location), site);
        while let Some(node) = next {
            if let Some(&known) = self.inlined.get(&(node, site)) {
                outer = known;
                break;
            }
            let link = self.metadata.location(node).filter(|_| links.len() < MAX_LINKS)?;
            links.push((node, link));
            next = link.inlined_at;
        }
        for (node, Location { line, column, scope, .. }) in links.into_iter().rev() {
            let copy = self.define("!DILocation(");
            for (label, number) in [("line: ", line), (", column: ", column), (", scope: !", scope)] {
                self.definitions.string += label;
                self.definitions.string += itoa::Buffer::new().format(number);
            }
            self.definitions.string += ", inlinedAt: ";
            self.definitions.push_node(outer);
            self.definitions.string.push(')');
            self.inlined.insert((node, site), copy);
            outer = copy;
        }
        Some(outer)
    }

    /// A fresh identity for a loop, unless there is nothing to say of it.
    pub(super) fn loop_identity(&mut self, hints: LoopHints) -> Option<Node> {
        let metadata = self.metadata;
        let original =
            hints.payload.and_then(node_of).map(|node| metadata.operands(node)).unwrap_or_default();
        let (mut copied, mut said) = (String::new(), LoopHints::default());
        for &property in original.iter().skip(1) {
            let still_holds = match property.node().filter(|&node| metadata.is_a(node, "!DILocation")) {
                _ if self.is_untouched => true,
                Some(location) => self.is_ours(location),
                // A transform may have moved accesses from one iteration to another.
                None => {
                    metadata.operands_of(property).first().and_then(|name| name.string())
                        != Some("llvm.loop.parallel_accesses")
                }
            };
            if !metadata.add_loop_property(property, &mut said) && still_holds {
                copied.extend([", ", property.0]);
            }
        }
        let mut disabled = hints.disabled;
        if (disabled - said.disabled).contains(Disabled::GROWTH) {
            disabled |= Disabled::UNROLL;
        }
        let disabling = DISABLING.iter().filter(|&&(_, transform)| disabled.contains(transform));
        let properties: Vec<Node> =
            (hints.must_progress.then(|| "\"llvm.loop.mustprogress\"".to_owned()).into_iter())
                .chain(request("unroll", hints.unroll).filter(|_| !disabled.contains(Disabled::UNROLL)))
                .chain(
                    request("unroll_and_jam", hints.unroll_and_jam)
                        .filter(|_| !disabled.contains(Disabled::UNROLL_AND_JAM)),
                )
                .chain(disabling.map(|(name, _)| format!("\"{name}\"")))
                .map(|property| self.shared(format!("!{{!{property}}}")))
                .collect();
        if copied.is_empty() && properties.is_empty() {
            return None;
        }
        let identity = self.define("distinct !{");
        self.definitions.push_node(identity);
        self.definitions.string += &copied;
        for property in properties {
            self.definitions.string += ", ";
            self.definitions.push_node(property);
        }
        self.definitions.string.push('}');
        Some(identity)
    }
}

fn request(transform: &str, request: Request) -> Option<String> {
    match request {
        Request::Factor(factor) => Some(format!("\"llvm.loop.{transform}.count\", i32 {factor}")),
        Request::Full if transform == "unroll" => Some("\"llvm.loop.unroll.full\"".into()),
        Request::Enable | Request::Full => Some(format!("\"llvm.loop.{transform}.enable\"")),
        _ => None,
    }
}
