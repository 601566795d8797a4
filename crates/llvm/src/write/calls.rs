//! Writing calls, and the operations that LLVM has as intrinsics.

use super::function::{Typed, Writer, put};
use super::legalize::returns_structure;
use super::symbols::{result_type, type_list};
use crate::source::HOLE;
use crate::spelling::{DEOPTIMIZE, allowed_flags, flag_operand};
use loopwright_ir::{Edge, Flags, Inst, Op, Type, Value};

/// The wider type in which an integer passes through a register, if its own width is no register's.
pub(super) fn register_type(ty: Type) -> Option<Type> {
    let width = ty.int_width()?;
    let wider = width.next_power_of_two().max(8);
    (wider != width).then_some(Type::Int(wider as u8))
}

impl Writer<'_> {
    /// Writes `inst` if it is a call or an intrinsic that is not arithmetic, and returns whether it is.
    pub(super) fn call_like(&mut self, inst: Inst) -> bool {
        let (op, args) = (self.func.op(inst), self.func.args(inst));
        let (name, result) = match op {
            Op::LifetimeStart => ("llvm.lifetime.start.p0", "void"),
            Op::LifetimeEnd => ("llvm.lifetime.end.p0", "void"),
            Op::StackSave => ("llvm.stacksave.p0", "ptr"),
            Op::StackRestore => ("llvm.stackrestore.p0", "void"),
            Op::Assume => ("llvm.assume", "void"),
            Op::WidenableCondition => ("llvm.experimental.widenable.condition", "i1"),
            _ => return self.special_call(inst),
        };
        self.begin(inst);
        if self.source.intrinsics.get(name) == Some(&2) {
            // The input is from before LLVM 22, when lifetime markers took a size.
            put!(self, "call void @", name, "(i64 -1, ptr ", args[0], ")");
        } else {
            self.intrinsic_call(name, result, Flags::empty(), args, None);
        }
        self.location(inst);
        self.access_groups(inst);
        true
    }

    fn special_call(&mut self, inst: Inst) -> bool {
        let (op, args) = (self.func.op(inst), self.func.args(inst));
        match op {
            Op::Call(_) => self.call(inst),
            Op::MemCopy | Op::MemMove | Op::MemSet | Op::Guard(_) if self.call_as_read(inst) => {}
            Op::MemCopy | Op::MemMove | Op::MemSet => {
                let name = match op {
                    Op::MemCopy => "memcpy.p0",
                    Op::MemMove => "memmove.p0",
                    _ => "memset",
                };
                let is_volatile = self.func.flags(inst).contains(Flags::VOLATILE);
                put!(self, "\n  ");
                let name = format!("llvm.{name}.p0.{}", self.func.ty(args[2]));
                self.intrinsic_call(&name, "void", Flags::empty(), args, Some(is_volatile));
            }
            Op::Guard(_) => {
                self.declare("llvm.experimental.guard", "void", |_| "i1, ...".into());
                put!(self, "\n  call void (i1, ...) @llvm.experimental.guard(i1 ", args[0], ") [ \"deopt\"(");
                self.list(args[1..].iter().copied().map(Typed));
                put!(self, ") ]");
            }
            Op::DeclareScope(scope) => {
                self.declare("llvm.experimental.noalias.scope.decl", "void", |_| "metadata".into());
                let list = self.nodes.scope_list(&[scope]);
                put!(self, "\n  call void @llvm.experimental.noalias.scope.decl(metadata ", list, ")");
            }
            Op::Hide => self.hide(inst),
            _ => return false,
        }
        self.attachments(inst);
        self.extract_results(inst);
        true
    }

    /// Writes an intrinsic from the text that it was read from, if its operands still fit that.
    fn call_as_read(&mut self, inst: Inst) -> bool {
        let (args, kept) = (self.func.args(inst), self.kept(inst));
        let template = kept.and_then(|kept| self.source.text(kept.template?));
        let Some(template) = template.filter(|template| template.matches(HOLE).count() == args.len()) else {
            return false;
        };
        put!(self, "\n  call ");
        if let Some(convention) = kept.and_then(|kept| kept.prefix) {
            put!(self, convention, " ");
        }
        self.fill(template, args.iter().copied());
        true
    }

    /// Writes a call or an invoke, up to its edges.
    pub(super) fn call(&mut self, inst: Inst) {
        let func = self.func;
        let (args, flags, is_invoke) = (func.args(inst), func.flags(inst), func.op(inst).is_terminator());
        let results = func.results(inst).take(func.results(inst).len() - usize::from(is_invoke));
        put!(self, "\n  ");
        match results.len() {
            0 => {}
            1 => put!(self, func.result(inst), " = "),
            _ => put!(self, self.names.temporary(inst, 0), " = "),
        }
        let deoptimizes =
            || func.callee(inst).is_some_and(|callee| self.globals[callee].name.starts_with(DEOPTIMIZE));
        let kept = self.kept(inst);
        let opcode = if is_invoke {
            "invoke"
        } else if flags.contains(Flags::MUST_TAIL) && !deoptimizes() {
            "musttail call"
        } else if flags.contains(Flags::TAIL) {
            "tail call"
        } else if kept.is_some_and(|kept| kept.is_notail) {
            "notail call"
        } else {
            "call"
        };
        put!(self, opcode, if is_invoke { Flags::empty() } else { flags & Flags::FAST_MATH }, " ");
        if kept.is_none()
            && let Some(&convention) =
                func.callee(inst).and_then(|callee| self.source.conventions.get(&callee))
        {
            put!(self, convention, " ");
        }
        for prefix in [kept, self.facts(inst)].into_iter().filter_map(|extras| extras?.prefix) {
            put!(self, prefix, " ");
        }
        if let Some(template) = kept.and_then(|kept| kept.template) {
            let template = self.payload(template);
            return self.fill(template, args.iter().copied());
        }
        let result = self.known(result_type(self.source, results.map(|result| func.ty(result))));
        put!(self, &*result, " ", args[0], "(");
        self.list(args[1..].iter().copied().map(Typed));
        put!(self, ")");
    }

    /// Takes apart the structure in which a call returned several results.
    fn extract_results(&mut self, inst: Inst) {
        let func = self.func;
        if func.results(inst).len() < 2 {
            return;
        }
        let ty = self.known(result_type(self.source, func.results(inst).map(|result| func.ty(result))));
        for (index, result) in (0u64..).zip(func.results(inst)) {
            put!(
                self,
                "\n  ",
                result,
                " = extractvalue ",
                &*ty,
                " ",
                self.names.temporary(inst, 0),
                ", ",
                index
            );
            self.location(inst);
        }
    }

    /// Takes apart the structure that an invoke returns along `edge`, if it does.
    pub(super) fn extract_returned(&mut self, edge: Edge) {
        let func = self.func;
        let Some(invoke) = returns_structure(func, edge) else { return };
        let fields = func.results(invoke).take(func.results(invoke).len() - 1);
        let ty = self.known(result_type(self.source, fields.map(|field| func.ty(field))));
        for (&param, &arg) in func.params(func.target(edge)).iter().zip(func.edge_args(edge)) {
            if let Some(index) = func.results(invoke).position(|result| result == arg) {
                put!(self, "\n  ", param, " = extractvalue ", &*ty, " ", self.names.temporary(invoke, 0));
                put!(self, ", ", index as u64);
            }
        }
    }

    pub(super) fn arithmetic_intrinsic(&mut self, inst: Inst, name: &str) {
        let func = self.func;
        let (op, args, flags) = (func.op(inst), func.args(inst), func.flags(inst));
        let op = if let Op::Vector(kind) = op { kind.scalar().unwrap_or(op) } else { op };
        let result = self.known(result_type(self.source, func.results(inst).map(|result| func.ty(result))));
        if func.results(inst).len() > 1 {
            put!(self, "\n  ", self.names.temporary(inst, 0), " = ");
        } else {
            self.begin(inst);
        }
        let name = format!("llvm.{name}.{}", super::vectors::mangled(func.ty(args[0])));
        let last = flag_operand(op).map(|flag| flags.contains(flag));
        self.intrinsic_call(&name, &result, flags & allowed_flags(op), args, last);
        self.location(inst);
        self.extract_results(inst);
    }

    pub(super) fn intrinsic_call(
        &mut self,
        name: &str,
        result: &str,
        flags: Flags,
        args: &[Value],
        last: Option<bool>,
    ) {
        self.declare(name, result, |writer| {
            let types = args.iter().map(|&arg| writer.func.ty(arg)).chain(last.map(|_| Type::I1));
            type_list(writer.source, types).unwrap_or_default()
        });
        put!(self, "call", flags, " ", result, " @", name, "(");
        self.list(args.iter().copied().map(Typed));
        put!(self, last.map_or(")", |is_set| if is_set { ", i1 true)" } else { ", i1 false)" }));
    }

    fn declare(&mut self, name: &str, result: &str, params: impl FnOnce(&Self) -> String) {
        if !self.source.intrinsics.contains_key(name) && !self.intrinsics.contains_key(name) {
            self.intrinsics.insert(name.into(), format!("declare {result} @{name}({})", params(self)));
        }
    }

    /// An empty piece of assembly that returns its operand. Its side effect keeps it apart from its twin.
    fn hide(&mut self, inst: Inst) {
        const ASSEMBLY: &str = " asm sideeffect \"\", \"=r,0\"(";
        let (value, result) = (self.func.args(inst)[0], self.func.result(inst));
        let ty = self.func.ty(value);
        let Some(wide) = register_type(ty) else {
            return put!(self, "\n  ", result, " = call ", ty, ASSEMBLY, Typed(value), ") nounwind");
        };
        let [widened, hidden] = [0, 1].map(|index| self.names.temporary(inst, index));
        put!(self, "\n  ", widened, " = zext ", Typed(value), " to ", wide);
        put!(self, "\n  ", hidden, " = call ", wide, ASSEMBLY, wide, " ", widened, ") nounwind");
        put!(self, "\n  ", result, " = trunc ", wide, " ", hidden, " to ", ty);
    }
}
