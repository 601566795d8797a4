//! Builds one instance of a statement, or one in each lane of vectors.
//!
//! With lanes, a value that is the same in all of them stays a scalar until an operation needs it as a vector.

use super::emit::Emitter;
use super::{Cell, Code, Phase, Run};
use crate::passes::nests::region::{Node, Place, ROW, Statement};
use crate::tools::fold::build;
use crate::tools::promises::drop_promises;
use loopwright_affine::{Atom, Poly};
use loopwright_ir::{Access, BinOp, CastOp, Flags, Inst, Lane, Notes, Op, Type, Value, VectorOp};
use loopwright_scev::Expr;
use std::cmp::Ordering;

/// A run, and the values of its nodes that dominate the present place.
#[derive(Clone)]
struct Instance<'i> {
    run: &'i Run,
    statement: &'i Statement,
    values: Vec<Option<Value>>,
}

/// Where the lanes of an access lie.
enum Spread {
    /// All at one address.
    Same(Value),
    /// Side by side from this address on, the last lane first if they are `reversed`.
    Dense { lowest: Value, count: u16, reversed: bool },
    /// Each at an address of its own.
    Scattered(Vec<Value>),
}

fn vector_of(ty: Type, count: u16) -> Type {
    Type::Vector(Lane::of(ty).expect("only statements with the types of lanes get lanes"), count)
}

impl<'e> Emitter<'e> {
    fn instance<'i>(&self, run: &'i Run) -> Instance<'i>
    where
        'e: 'i,
    {
        let statement = &self.program.region.statements[run.statement];
        Instance { run, statement, values: vec![None; statement.nodes.len()] }
    }

    pub fn run(&mut self, run: &Run) {
        let mut instance = self.instance(run);
        let (statement, write) = (instance.statement, instance.statement.accesses.len() - 1);
        if self.inspection.is_some() {
            let value = self.node(&mut instance, statement.value);
            return self.probe(run, value, &run.polys[0]);
        }
        // A cell is loaded outside all branches, so that its value dominates the later copies.
        for (node, _) in statement
            .nodes
            .iter()
            .enumerate()
            .filter(|node| matches!(node.1.0, Node::Read(read) if run.cells[read].is_some()))
        {
            self.node(&mut instance, node);
        }
        let assign = |emitter: &mut Self, instance: &mut Instance<'_>| {
            let value = emitter.node(instance, statement.value);
            let value = run.lanes.map_or(value, |lanes| emitter.widened(value, lanes.1));
            match run.cells[write] {
                Some(cell) => emitter.cells[cell] = Some(value),
                None => emitter.store(instance, write, value),
            }
        };
        match statement.guard.map(|guard| self.node(&mut instance, guard)) {
            Some(guard) => drop(
                self.branch(guard, |emitter, holds| holds.then(|| assign(emitter, &mut instance)).and(None)),
            ),
            None => assign(self, &mut instance),
        }
    }

    pub(super) fn load_cell(&mut self, phase: &Phase, cell: &Cell) -> Value {
        let Code::Run(run) = &phase.body[cell.first.0] else { unreachable!("a cell is named by a run") };
        self.load(&mut self.instance(run), cell.first.1)
    }

    pub(super) fn store_cell(&mut self, phase: &Phase, cell: &Cell, value: Option<Value>) {
        if let Some(((at, access), value)) = cell.last_store.zip(value)
            && let Code::Run(run) = &phase.body[at]
        {
            self.store(&mut self.instance(run), access, value);
        }
    }

    fn node(&mut self, instance: &mut Instance<'_>, at: usize) -> Value {
        if let Some(known) = instance.values[at] {
            return known;
        }
        let (run, statement) = (instance.run, instance.statement);
        let ((node, ty), poly) = (&statement.nodes[at], &run.polys[statement.accesses.len() + at]);
        let value = match *node {
            Node::Outside(value) => self.func.resolve(value),
            Node::Truth(truth) => self.func.int_constant(truth),
            Node::Index(_) => self.index(run, poly, *ty),
            Node::Pointer(ref pointer) => self.pointer(pointer.base, poly),
            Node::Read(read) => {
                let value = run.cells[read]
                    .and_then(|cell| self.cells[cell])
                    .unwrap_or_else(|| self.load(instance, read));
                run.cells[read].into_iter().for_each(|cell| self.cells[cell] = Some(value));
                value
            }
            Node::Op { inst, result, ref args } => {
                let args: Vec<Value> = args.iter().map(|&arg| self.node(instance, arg)).collect();
                let copy = self.copy(inst, args, run);
                if statement.reduction.as_ref().is_some_and(|updates| updates.contains(&inst)) {
                    drop_promises(self.func, copy);
                }
                self.func.results(copy).nth(result).expect("a copy has the results of its original")
            }
            Node::Choice { condition, arms, is_lazy: true } => {
                let condition = self.node(instance, condition);
                let chosen = self.branch(condition, |emitter, holds| {
                    Some(emitter.node(&mut instance.clone(), arms[usize::from(!holds)]))
                });
                chosen.expect("each arm has a value")
            }
            Node::Choice { condition, arms: [a, b], .. } => {
                let args = [condition, a, b].map(|arg| self.node(instance, arg));
                let inst = self.lanewise((Op::Select, Flags::empty(), self.notes), args.into(), &[*ty], run);
                self.func.result(inst)
            }
        };
        instance.values[at] = Some(value);
        value
    }

    fn copy(&mut self, inst: Inst, args: Vec<Value>, run: &Run) -> Inst {
        let types: Vec<Type> = self.func.results(inst).map(|result| self.func.ty(result)).collect();
        let mut notes = self.func.notes(inst).in_new_scope();
        notes.parallel = None;
        self.lanewise((self.func.op(inst), self.func.flags(inst), notes), args, &types, run)
    }

    /// An operation, in each lane if an operand is a vector.
    fn lanewise(
        &mut self,
        (op, flags, notes): (Op, Flags, Notes),
        mut args: Vec<Value>,
        types: &[Type],
        run: &Run,
    ) -> Inst {
        let has_vector = args.iter().any(|&arg| self.func.ty(arg).lanes().is_some());
        let Some(((_, count), vector_op)) = run.lanes.zip(VectorOp::lanewise(op)).filter(|_| has_vector)
        else {
            return self.builder().annotated(notes).inst(op, flags, &args, types);
        };
        args.iter_mut().for_each(|arg| *arg = self.widened(*arg, count));
        self.builder().located(notes).inst(Op::Vector(vector_op), flags, &args, &[vector_of(types[0], count)])
    }

    fn vector(&mut self, op: VectorOp, args: &[Value], ty: Type) -> Value {
        build(&mut self.builder(), Op::Vector(op), Flags::empty(), args, ty)
    }

    fn widened(&mut self, value: Value, count: u16) -> Value {
        let ty = self.func.ty(value);
        if ty.lanes().is_some() {
            value
        } else {
            self.vector(VectorOp::Splat, &[value], vector_of(ty, count))
        }
    }

    fn reversed(&mut self, vector: Value, count: u16) -> Value {
        self.vector(VectorOp::Stride { start: count - 1, step: -1 }, &[vector], self.func.ty(vector))
    }

    fn resized(&mut self, word: Value, ty: Type) -> Value {
        match ty.cmp(&Type::I64) {
            Ordering::Equal => word,
            order => build(
                &mut self.builder(),
                Op::Cast(if order.is_lt() { CastOp::Trunc } else { CastOp::SExt }),
                Flags::empty(),
                &[word],
                ty,
            ),
        }
    }

    /// What each lane adds to `poly` if that is anything, and its value in the first lane.
    fn by_lanes(run: &Run, poly: &Poly) -> (Option<(Poly, u16)>, Poly) {
        let Some((offset, count)) = run.lanes.filter(|lanes| poly.mentions(lanes.0)) else {
            return (None, poly.clone());
        };
        let (step, first) = poly.linear_in(offset).expect("only linear polynomials get lanes");
        (Some((step, count)), first)
    }

    fn index(&mut self, run: &Run, poly: &Poly, ty: Type) -> Value {
        let (lanes, first) = Self::by_lanes(run, poly);
        let first = self.sum(&first, Flags::empty());
        let first = self.resized(first, ty);
        let Some((step, count)) = lanes else { return first };
        let offsets =
            std::iter::successors(Some(Poly::default()), |last| Some(last + &step)).take(count.into());
        let words: Vec<Value> = offsets.map(|offset| self.sum(&offset, Flags::empty())).collect();
        let offsets: Vec<Value> = words.into_iter().map(|word| self.resized(word, ty)).collect();
        let operands =
            [self.widened(first, count), self.vector(VectorOp::Pack, &offsets, vector_of(ty, count))];
        self.vector(VectorOp::Binary(BinOp::Add), &operands, vector_of(ty, count))
    }

    fn pointer(&mut self, base: Option<Expr>, offset: &Poly) -> Value {
        let Some(base) = base else {
            let address = self.sum(offset, Flags::empty());
            return self.builder().cast(CastOp::IntToPtr, address, Type::Ptr);
        };
        let (table, start) = (
            self.program.rows.tables.iter().find(|table| table.base == base),
            self.term(self.entry.bases[&base]),
        );
        match table.zip(offset.linear_in(ROW)).filter(|_| offset.mentions(ROW)) {
            Some((table, (slot, column))) => {
                let slot = self.advanced(start, &(&slot - 1));
                let row = self.row_pointer(table.model, slot);
                self.advanced(row, &column)
            }
            None => self.advanced(start, offset),
        }
    }

    /// Loads ahead of a loop over `index` the pointers to the rows that all its iterations use.
    pub(super) fn load_rows(&mut self, body: &[Code], index: Atom) {
        for run in body.iter().filter_map(|code| if let Code::Run(run) = code { Some(run) } else { None }) {
            for (access, offset) in
                self.program.region.statements[run.statement].accesses.iter().zip(&run.polys)
            {
                let row = offset.filter(|atoms, _| atoms.contains(&ROW));
                if let Place::Affine { pointer, .. } = &access.place
                    && access.is_certain
                    && row.mentions(ROW)
                    && !row.mentions(index)
                {
                    let (lanes, first) = Self::by_lanes(run, &row);
                    let (step, count) = lanes.unwrap_or((Poly::default(), 1));
                    for row in
                        std::iter::successors(Some(first), |last| Some(last + &step)).take(count.into())
                    {
                        self.pointer(pointer.base, &row);
                    }
                }
            }
        }
    }

    fn advanced(&mut self, base: Value, offset: &Poly) -> Value {
        self.summands(offset, Flags::empty()).into_iter().fold(base, |pointer, bytes| {
            let bytes = self.resized(bytes, self.func.offset_type());
            self.op(Op::PtrAdd, Flags::empty(), pointer, bytes)
        })
    }

    /// The addresses of an access, the size and alignment of one lane, and its notes.
    fn locate(&mut self, instance: &mut Instance<'_>, access: usize) -> (Spread, Access, Notes) {
        let place = &instance.statement.accesses[access].place;
        let (element, notes) =
            match (place, place.model().map(|model| (self.func.op(model), self.func.notes(model)))) {
                (_, Some((Op::Load(element) | Op::Store(element), mut notes))) => {
                    (notes.facts, notes.parallel) = (None, None);
                    (element, if self.mixes_scopes { notes.in_new_scope() } else { notes })
                }
                (&Place::Variable(variable), _) => {
                    let size = self.program.region.variables[variable].size(self.func) as u32;
                    (Access::new(size, size.into()), self.notes)
                }
                _ => unreachable!("memory is named by a load or a store"),
            };
        let (lanes, first) = Self::by_lanes(instance.run, &instance.run.polys[access]);
        let mut address = |offset: &Poly| match *place {
            Place::Affine { ref pointer, .. } => self.pointer(pointer.base, offset),
            Place::Variable(variable) => self.advanced(self.buffers[variable], offset),
            Place::Computed { address, .. } => self.node(instance, address),
        };
        let spread = match lanes {
            None => Spread::Same(address(&first)),
            Some((step, count)) => {
                let mut offsets =
                    std::iter::successors(Some(first), |last| Some(last + &step)).take(count.into());
                match step.as_constant().filter(|step| step.abs() == element.size().into()) {
                    Some(step) => {
                        let lowest = if step < 0 { offsets.last() } else { offsets.next() };
                        Spread::Dense {
                            lowest: address(&lowest.unwrap_or_default()),
                            count,
                            reversed: step < 0,
                        }
                    }
                    None => Spread::Scattered(offsets.map(|offset| address(&offset)).collect()),
                }
            }
        };
        (spread, element, notes)
    }

    fn load(&mut self, instance: &mut Instance<'_>, access: usize) -> Value {
        let (ty, (spread, element, notes)) =
            (instance.statement.accesses[access].ty, self.locate(instance, access));
        match spread {
            Spread::Same(address) => self.builder().annotated(notes).load(ty, element, address),
            Spread::Dense { lowest, count, reversed } => {
                let whole = Access::new(element.size() * u32::from(count), element.align());
                let vector = self.builder().annotated(notes).load(vector_of(ty, count), whole, lowest);
                if reversed { self.reversed(vector, count) } else { vector }
            }
            Spread::Scattered(addresses) => {
                let lanes: Vec<Value> = addresses
                    .iter()
                    .map(|&address| self.builder().annotated(notes).load(ty, element, address))
                    .collect();
                self.vector(VectorOp::Pack, &lanes, vector_of(ty, lanes.len() as u16))
            }
        }
    }

    fn store(&mut self, instance: &mut Instance<'_>, access: usize, value: Value) {
        let (ty, (spread, element, notes)) =
            (instance.statement.accesses[access].ty, self.locate(instance, access));
        match spread {
            Spread::Same(address) => drop(self.builder().annotated(notes).store(element, address, value)),
            Spread::Dense { lowest, count, reversed } => {
                let vector = if reversed { self.reversed(value, count) } else { value };
                self.builder().annotated(notes).store(
                    Access::new(element.size() * u32::from(count), element.align()),
                    lowest,
                    vector,
                );
            }
            Spread::Scattered(addresses) => {
                for (address, lane) in addresses.into_iter().zip(0..) {
                    let scalar = self.vector(VectorOp::Extract(lane), &[value], ty);
                    self.builder().annotated(notes).store(element, address, scalar);
                }
            }
        }
    }
}
