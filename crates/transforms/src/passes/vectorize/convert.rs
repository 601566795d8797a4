//! Turns the blocks of an iteration into one graph. A branch becomes masks, and a join becomes selections.

use super::Reason;
use super::accesses::Accesses;
use super::flow::Flow;
use super::graph::{Graph, Kind, Needs, Node, Range};
use crate::driver::LoopView;
use crate::tools::expand::Expander;
use crate::tools::recipe::{Recipe, Term};
use crate::tools::reduction::Reduction;
use loopwright_ir::{BinOp, Block, Edge, Inst, IntPred, Lane, Op, Type, Value};
use loopwright_scev::Sign;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// What becomes of a parameter of the header.
#[derive(Clone, Copy)]
pub enum Carried {
    /// It follows from the number of the iteration.
    Counter { start: Term, step: Term },
    /// Each lane collects the `part` of its iterations, and the lanes are put together at the end. The part may be
    /// narrower than the parameter, to whose type `ty` it extends with `sign`; `range` is that of the extended part.
    Reduction { op: BinOp, part: Node, sign: Sign, range: Range, ty: Type },
    /// It takes `value`, an invariant or a counter, in the last iteration whose `stamp` is not 0. See
    /// [`choices`](super::choices).
    Chosen { stamp: Node, value: Node },
    /// It is what `next` was in the iteration before, which is the lane before.
    Previous { next: Node },
    /// It depends on itself in an order that matters, so it stays a scalar that takes the lanes one by one.
    Serial { next: Node },
}

/// All that an iteration does.
pub struct Kernel {
    pub graph: Graph,
    pub carried: Vec<Carried>,
    /// The parameters that are [`Carried::Serial`], as [`Needs::carried`] has them.
    pub serial: u64,
    /// Where the original leaves by an exit without a count.
    pub leaves: Option<Node>,
    /// The windows in the order in which they are stored, each with the value for each slot.
    pub stores: Vec<(usize, Vec<Node>)>,
}

/// A node, or the instruction that keeps a value from having one. That matters only if the value is needed.
type Converted = Result<Node, Inst>;

struct Converter<'a> {
    view: &'a LoopView<'a>,
    flow: &'a Flow<'a>,
    accesses: &'a Accesses,
    graph: Graph,
    values: FxHashMap<Value, Converted>,
    /// The lanes that run a block.
    masks: FxHashMap<Block, Converted>,
    /// The values so far of the slots of windows that are still to be stored.
    slots: FxHashMap<(usize, u16), Node>,
    stores: Vec<(usize, Vec<Node>)>,
    leaves: Node,
}

impl Kernel {
    pub fn new(
        view: &LoopView<'_>,
        flow: &Flow<'_>,
        accesses: &Accesses,
        ahead: Recipe,
    ) -> Result<Self, Reason> {
        let (func, mut graph) = (view.func, Graph::new(ahead));
        let params = func.params(flow.body.header());
        if params.len() > u64::BITS as usize {
            return Err(Reason::TooLarge);
        }
        let leaves = graph.int(Type::I1, 0);
        let (values, masks, slots) = Default::default();
        let mut converter =
            Converter { view, flow, accesses, graph, values, masks, slots, stores: Vec::new(), leaves };
        let roles: Vec<Role> =
            (0..params.len()).map(|index| converter.begin(index)).collect::<Result<_, _>>()?;
        flow.blocks.iter().try_for_each(|&block| converter.block(block)).map_err(Reason::NoVectorForm)?;
        let nexts = roles.into_iter().zip(func.edge_args(flow.body.back_edge));
        let carried = nexts.map(|(role, &next)| converter.finish(role, next)).collect::<Result<_, _>>();
        let Converter { graph, stores, leaves, .. } = converter;
        let leaves = Some(leaves).filter(|&leaves| graph.as_int(leaves) != Some(0));
        let mut kernel =
            Self { graph, carried: carried.map_err(Reason::NoVectorForm)?, serial: 0, leaves, stores };
        kernel.find_choices(flow.most_trips(view), func.offset_type());
        kernel.find_serial();
        if kernel.is_in_order() { Ok(kernel) } else { Err(Reason::Recurrence) }
    }

    /// What `node` depends on, also through the iterations before.
    fn all_needs(&self, node: Node) -> Needs {
        let mut needs = self.graph.needs(node);
        loop {
            let before = needs.carried;
            for (index, &carried) in self.carried.iter().enumerate() {
                if let (Carried::Previous { next } | Carried::Serial { next }, 1) =
                    (carried, before >> index & 1)
                {
                    needs = needs.and(self.graph.needs(next));
                }
            }
            if needs.carried == before {
                return needs;
            }
        }
    }

    /// A parameter is serial if it depends on itself, or on one that does.
    fn find_serial(&mut self) {
        let previous = |(index, carried): (usize, &Carried)| match *carried {
            Carried::Previous { next } => Some((index, next, self.all_needs(next).carried)),
            _ => None,
        };
        let previous: Vec<(usize, Node, u64)> =
            self.carried.iter().enumerate().filter_map(previous).collect();
        let cyclic = previous.iter().fold(0, |cyclic, &(index, _, needed)| cyclic | needed & 1 << index);
        for (index, next, _) in previous.into_iter().filter(|&(.., needed)| needed & cyclic != 0) {
            self.carried[index] = Carried::Serial { next };
            self.serial |= 1 << index;
        }
    }

    /// Whether each vector can be computed by the time that it is needed.
    fn is_in_order(&self) -> bool {
        let is_ready = |node: Node, stores: usize| {
            let needs = self.all_needs(node);
            needs.carried & self.serial == 0 && needs.stores <= stores
        };
        let is_part_ready = |carried: &Carried| !matches!(*carried, Carried::Reduction { part, .. } | Carried::Chosen { stamp: part, .. } if !is_ready(part, usize::MAX));
        // The exits are tested before anything is stored, so that the original can run those iterations anew.
        self.leaves.is_none_or(|leaves| is_ready(leaves, 0))
            && self
                .stores
                .iter()
                .enumerate()
                .all(|(at, (_, slots))| slots.iter().all(|&slot| is_ready(slot, at)))
            && self.carried.iter().all(is_part_ready)
    }
}

/// What is known of a parameter before the iteration is converted.
enum Role {
    Counter { start: Term, step: Term },
    Reduction(BinOp),
    Other,
}

impl Converter<'_> {
    fn range(&self, value: Value) -> Option<Range> {
        let range = self.view.scev.range(self.view.scev.expr(value)?);
        Some((range.min(Sign::Signed).signed(), range.max(Sign::Signed).signed()))
    }

    /// Gives the header's parameter of this index its node.
    fn begin(&mut self, index: usize) -> Result<Role, Reason> {
        let (LoopView { func, scev, .. }, Flow { lp, body, .. }) = (self.view, self.flow);
        let param = func.params(body.header())[index];
        let (ty, ahead) = (func.ty(param), &mut self.graph.ahead);
        let walk = scev.expr(param).and_then(|expr| scev.affine(expr, *lp)).filter(|_| ty != Type::I1);
        let mut expander = Expander::new(self.view, ahead, body.entry);
        let walk = walk.and_then(|walk| expander.expr_as(walk.start, ty).zip(expander.expr(walk.step)));
        let (role, kind) = if let Some((start, step)) = walk {
            // A step that the original never takes may be poison.
            let step = ahead.freeze(step);
            (Role::Counter { start, step }, Kind::Counter { start, step })
        } else if Lane::of(ty).is_none() {
            return Err(Reason::Recurrence);
        } else if let Some(reduction) =
            Reduction::find_without(func, body, index, |inst| self.accesses.is_deferred(inst))
        {
            // Starting from the identity, an iteration computes just what it contributes.
            let identity = ahead.constant(ty, Reduction::identity_of(reduction.op, ty));
            (Role::Reduction(reduction.op), Kind::Invariant(identity))
        } else {
            (Role::Other, Kind::Carried(index))
        };
        if Lane::of(ty).is_some() {
            let range = self.range(param).filter(|_| walk.is_some());
            let node = self.graph.add(kind, ty, range);
            self.values.insert(param, Ok(node));
        }
        Ok(role)
    }

    fn finish(&mut self, role: Role, next: Value) -> Result<Carried, Inst> {
        use BinOp::*;
        let latch_end = self.terminator(self.flow.body.latch(self.view.func));
        let (op, part) = match role {
            Role::Counter { start, step } => return Ok(Carried::Counter { start, step }),
            Role::Other => return Ok(Carried::Previous { next: self.value(next, latch_end)? }),
            Role::Reduction(op) => (op, self.value(next, latch_end)?),
        };
        let (range, ty, graph) = (self.graph.range(part), self.graph.ty(part), &mut self.graph);
        if ty == Type::I1 {
            // A mask has no width of its own, so integers collect it.
            let part = graph.resize(part, Sign::Signed, graph.natural_bits(part));
            return if matches!(op, And | Or | Xor) {
                Ok(Carried::Reduction { op, part, sign: Sign::Signed, range, ty })
            } else {
                Err(latch_end)
            };
        }
        // The narrow identity does not extend to the wide one, so it must not be all that a lane has seen.
        let may_narrow = op == Add || op != Mul && !op.is_float() && !self.flow.is_speculative();
        let (bits, sign) =
            graph.narrowest(&[part]).filter(|_| may_narrow).unwrap_or((graph.bits(part), Sign::Signed));
        let part = graph.low(part, bits);
        let part = graph.product_of_halfwords(part).filter(|_| op == Add).unwrap_or(part);
        Ok(Carried::Reduction { op, part, sign, range, ty })
    }

    fn terminator(&self, block: Block) -> Inst {
        self.view.func.terminator(block).expect("every block of a loop has an edge")
    }

    /// The node of `value`, which `user` needs.
    fn value(&mut self, value: Value, user: Inst) -> Converted {
        let func = self.view.func;
        match self.values.get(&value) {
            Some(&converted) => converted,
            None if Lane::of(func.ty(value)).is_some() && self.flow.body.is_invariant(func, value) => {
                let (term, range) = (self.graph.ahead.value(func, value), self.range(value));
                Ok(self.graph.add(Kind::Invariant(term), func.ty(value), range))
            }
            None => Err(func
                .def_inst(value)
                .filter(|_| !self.flow.body.is_invariant(func, value))
                .unwrap_or(user)),
        }
    }

    fn block(&mut self, block: Block) -> Result<(), Inst> {
        let func = self.view.func;
        let mask = if self.flow.covers(self.flow.set([block])) {
            Ok(self.graph.int(Type::I1, -1))
        } else {
            self.join_masks(block)
        };
        self.masks.insert(block, mask);
        if block != self.flow.body.header() {
            for (index, &param) in func.params(block).iter().enumerate() {
                let joined = self.join(block, index);
                self.values.insert(param, joined);
            }
        }
        func.insts(block).try_for_each(|inst| self.inst(inst, mask))?;
        for &exit in self.flow.searches.iter().filter(|&&exit| func.source(exit) == block) {
            let taken = self.condition(exit)?;
            self.leave_if(mask?, taken);
        }
        Ok(())
    }

    /// Where `mask` does not hold, `condition` may be poison, which a plain `and` would pass on.
    fn both(&mut self, mask: Node, condition: Node) -> Node {
        let never = self.graph.int(Type::I1, 0);
        if self.graph.as_int(condition) == Some(-1) {
            mask
        } else {
            self.graph.select(mask, condition, never)
        }
    }

    /// A lane that leaves makes those after it meaningless, and perhaps poison.
    fn leave_if(&mut self, mask: Node, condition: Node) {
        let taken = self.both(mask, condition);
        let taken = self.graph.add(Kind::Freeze(taken), Type::I1, None);
        self.leaves = self.graph.binary(BinOp::Or, self.leaves, taken);
    }

    /// Whether the terminator of its source chooses `edge`.
    fn condition(&mut self, edge: Edge) -> Converted {
        let (func, end) = (self.view.func, self.terminator(self.view.func.source(edge)));
        let Some((&subject, cases)) = func.args(end).split_first() else {
            return Ok(self.graph.int(Type::I1, -1));
        };
        let at = func.outgoing(func.source(edge)).iter().position(|&other| other == edge).unwrap_or(0);
        let subject = self.value(subject, end)?;
        if func.op(end) == Op::Branch {
            return Ok(if at == 0 { subject } else { self.graph.not(subject) });
        }
        let mut matches = self.graph.int(Type::I1, 0);
        for &case in if at == 0 { cases } else { &cases[at - 1..at] } {
            let case = self.value(case, end)?;
            let is_equal =
                self.graph.operation(Op::ICmp(IntPred::Eq), func.flags(end), &[subject, case], Type::I1);
            matches = self.graph.binary(BinOp::Or, matches, is_equal.ok_or(end)?);
        }
        Ok(if at == 0 { self.graph.not(matches) } else { matches })
    }

    /// The lanes that take `edge`. No lane of a vector that counts takes an exit.
    fn edge_mask(&mut self, edge: Edge) -> Converted {
        let source = self.view.func.source(edge);
        let mask = self.masks[&source]?;
        if self.flow.inner_edges(self.view.func, source).count() == 1 {
            return Ok(mask);
        }
        let condition = self.condition(edge)?;
        Ok(self.both(mask, condition))
    }

    fn join_masks(&mut self, block: Block) -> Converted {
        self.view.func.incoming(block).iter().try_fold(self.graph.int(Type::I1, 0), |any, &edge| {
            let mask = self.edge_mask(edge)?;
            Ok(self.graph.binary(BinOp::Or, any, mask))
        })
    }

    /// The parameter of this index, in the lanes that run `block`.
    fn join(&mut self, block: Block, index: usize) -> Converted {
        let (func, mut joined) = (self.view.func, None);
        let mut edges = func.incoming(block).to_vec();
        // The first edge needs no mask, so it should be the one that has the most branches behind it.
        edges.sort_by_key(|&edge| std::cmp::Reverse(self.flow.set([func.source(edge)])));
        for edge in edges {
            let value = self.value(func.edge_args(edge)[index], self.terminator(func.source(edge)))?;
            joined = Some(match joined {
                Some(others) if others != value => {
                    let mask = self.edge_mask(edge)?;
                    self.graph.select(mask, value, others)
                }
                _ => value,
            });
        }
        joined.ok_or(self.terminator(block))
    }

    fn inst(&mut self, inst: Inst, mask: Converted) -> Result<(), Inst> {
        let (func, members) = (self.view.func, &self.accesses.members);
        let args = func.args(inst);
        let member = members.iter().enumerate().find(|(_, member)| member.reference.inst() == inst);
        match (func.op(inst), member) {
            (Op::Load(_), Some((_, member))) => {
                let kind = Kind::Load { window: member.window, slot: member.slot, stores: self.stores.len() };
                let node = self.graph.add(kind, func.ty(func.result(inst)), None);
                self.values.insert(func.result(inst), Ok(node));
            }
            (Op::Store(_), Some((at, member))) => {
                let (window, mut value) = (member.window, self.value(args[1], inst)?);
                // The first store to a slot needs no mask: where it does not run, a later one does.
                if let Some(&earlier) = self.slots.get(&(window, member.slot)) {
                    value = self.graph.select(mask?, value, earlier);
                }
                self.slots.insert((window, member.slot), value);
                if self.accesses.windows[window].last == at {
                    let slots =
                        (0..self.accesses.windows[window].slots).map(|slot| self.slots[&(window, slot)]);
                    self.stores.push((window, slots.collect()));
                }
            }
            (Op::TrapIf(_), _) => {
                let condition = self.value(args[0], inst)?;
                self.leave_if(mask?, condition);
            }
            (Op::Store(_), None) if self.accesses.is_deferred(inst) => {}
            (Op::Load(_) | Op::Store(_), None) => return Err(inst),
            _ if func.results(inst).count() == 1 && !args.is_empty() => {
                let converted = self.operation(inst);
                self.values.insert(func.result(inst), converted);
            }
            _ => {}
        }
        Ok(())
    }

    fn operation(&mut self, inst: Inst) -> Converted {
        let (func, ty) = (self.view.func, self.view.func.ty(self.view.func.result(inst)));
        Lane::of(ty).ok_or(inst)?;
        let args: SmallVec<[Node; 3]> =
            func.args(inst).iter().map(|&arg| self.value(arg, inst)).collect::<Result<_, _>>()?;
        if let (Op::Select, Some((Op::ICmp(pred), &[x, bound]))) =
            (func.op(inst), func.def_op(func.args(inst)[0]))
            && ty == func.ty(x)
            && ty != Type::I1
        {
            let test = (pred, self.value(x, inst)?, self.value(bound, inst)?);
            if let Some(clamped) = self.graph.clamp(test, args[1], args[2]) {
                return Ok(clamped);
            }
        }
        self.graph.operation(func.op(inst), func.flags(inst), &args, ty).ok_or(inst)
    }
}
