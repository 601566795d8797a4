//! The metadata nodes that one function needs anew: loop identities, alias scopes, weights and copied locations.

use super::locations::Locations;
use crate::metadata::Metadata;
use crate::source::Table;
use crate::spelling::DISABLING;
use loopwright_ir::{Disabled, LoopHints, Payload, Request, Scope};
use rustc_hash::FxHashMap;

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
    pub metadata: &'s Metadata<'s>,
    /// Whether the body is as it was read, so that all its metadata still holds.
    pub is_untouched: bool,
    pub definitions: Text,
    pub count: u32,
    pub locations: Locations,
    tuples: FxHashMap<String, Node>,
    lists: FxHashMap<Vec<Node>, Node>,
    /// By number and, for a scope, domain.
    scopes: FxHashMap<(u32, Option<Node>), Node>,
}

pub(super) fn node_of(payload: Payload) -> Option<u32> {
    Table::Nodes.index(payload).map(|node| node as u32)
}

impl<'s> Nodes<'s> {
    pub(super) fn new(metadata: &'s Metadata<'s>, subprogram: Option<u32>, is_untouched: bool) -> Self {
        Self {
            metadata,
            is_untouched,
            definitions: Text::default(),
            count: 0,
            locations: Locations::new(subprogram),
            tuples: FxHashMap::default(),
            lists: FxHashMap::default(),
            scopes: FxHashMap::default(),
        }
    }

    /// Begins the definition of a node with `text`.
    pub(super) fn define(&mut self, text: &str) -> Node {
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

    /// A tuple of these nodes. Equal ones are shared.
    fn tuple(&mut self, members: Vec<Node>) -> Node {
        if let Some(&node) = self.lists.get(&members) {
            return node;
        }
        let node = self.define("!{");
        self.end_tuple(&members, "");
        self.lists.insert(members, node);
        node
    }

    fn end_tuple(&mut self, members: &[Node], mut separator: &str) {
        for &member in members {
            self.definitions.string += std::mem::replace(&mut separator, ", ");
            self.definitions.push_node(member);
        }
        self.definitions.string.push('}');
    }

    /// A list of alias scopes. Those that the input does not have get nodes of their own, and so do their domains.
    pub(super) fn scope_list(&mut self, scopes: &[Scope]) -> Node {
        let members = scopes.iter().map(|&Scope { domain, id }| {
            let domain = self.scope_or_domain(domain, None);
            self.scope_or_domain(id, Some(domain))
        });
        let members = members.collect();
        self.tuple(members)
    }

    fn scope_or_domain(&mut self, number: u32, domain: Option<Node>) -> Node {
        if self.metadata.text(number).is_some() {
            return Node::Old(number);
        } else if let Some(&node) = self.scopes.get(&(number, domain)) {
            return node;
        }
        let node = self.define("distinct !{");
        self.definitions.push_node(node);
        self.end_tuple(domain.as_slice(), ", ");
        self.scopes.insert((number, domain), node);
        node
    }

    /// A fresh identity for a loop, unless there is nothing to say of it.
    pub(super) fn loop_identity(&mut self, hints: LoopHints) -> Option<Node> {
        let metadata = self.metadata;
        let original =
            hints.payload.and_then(node_of).map(|node| metadata.operands(node)).unwrap_or_default();
        let (mut copied, mut said) = (String::new(), LoopHints::default());
        for &property in original.iter().skip(1) {
            let location = property.node().filter(|&node| metadata.is_a(node, "!DILocation"));
            let still_holds = self.is_untouched || location.is_none_or(|location| self.is_ours(location));
            if !metadata.add_loop_property(property, &mut said) && still_holds {
                copied.extend([", ", property.0]);
            }
        }
        let mut disabled = hints.disabled;
        if (disabled - said.disabled).contains(Disabled::GROWTH) {
            disabled |= Disabled::UNROLL;
        }
        let is_vectorized = (disabled - said.disabled).contains(Disabled::VECTORIZE);
        let disabling = DISABLING.iter().filter(|&&(_, transform)| disabled.contains(transform));
        let properties: Vec<Node> =
            (hints.must_progress.then(|| "\"llvm.loop.mustprogress\"".to_owned()).into_iter())
                .chain(request("unroll", hints.unroll).filter(|_| !disabled.contains(Disabled::UNROLL)))
                .chain(
                    request("unroll_and_jam", hints.unroll_and_jam)
                        .filter(|_| !disabled.contains(Disabled::UNROLL_AND_JAM)),
                )
                .chain(is_vectorized.then(|| "\"llvm.loop.isvectorized\", i32 1".to_owned()))
                .chain(disabling.map(|(name, _)| format!("\"{name}\"")))
                .map(|property| self.shared(format!("!{{!{property}}}")))
                .collect();
        if copied.is_empty() && properties.is_empty() {
            return None;
        }
        let identity = self.define("distinct !{");
        self.definitions.push_node(identity);
        self.definitions.string += &copied;
        self.end_tuple(&properties, ", ");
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
