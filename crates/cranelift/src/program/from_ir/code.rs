//! Functions, and the calls and addresses in them.

use super::{Builder, has_own_convention};
use crate::Error;
use crate::error::{Refusal, refuse};
use crate::lower::{Environment, Site, Values, container, lower};
use crate::program::abi::{self, Layout, Slot};
use crate::program::{Content, intrinsics, name_of_item, tail};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    self as clif, ExtFuncData, ExternalName, GlobalValueData, InstBuilder, UserFuncName, types,
};
use cranelift_module::Linkage;
use loopwright_ir::native::{Binding, Convention, Mode, Passing};
use loopwright_ir::{Constant, Effects, Flags, Function, Op, Symbol, Traits, Type};

/// What a call goes to.
#[derive(Clone, Copy)]
enum Callee {
    Item(usize),
    Pointer(clif::Value),
}

fn types_of(at: &FuncCursor<'_>, values: &[clif::Value]) -> Vec<clif::Type> {
    values.iter().map(|&value| at.func.dfg.value_type(value)).collect()
}

impl Builder<'_> {
    fn containers(
        &self,
        func: &Function,
        types: impl Iterator<Item = Type>,
    ) -> Result<Vec<clif::Type>, Refusal> {
        types.map(|ty| container(func, ty, self)).collect()
    }

    /// Where `func` finds its parameters and leaves its results.
    pub(super) fn layout(&self, func: &Function) -> Result<Layout, Refusal> {
        let params = self.containers(func, func.params(func.entry()).iter().map(|&param| func.ty(param)))?;
        let returns = self.containers(func, func.returns().iter().copied())?;
        let passing = &self.linking(func.symbol()).passing;
        let mut layout = Layout::new(self.call_conv, passing, &params, &returns)?;
        if passing.convention == Convention::Preserving {
            layout.mismatch.get_or_insert("a convention that saves more registers than C's".to_owned());
        } else if !self.interface.symbols.contains_key(&func.symbol()) {
            // No other compiler has a convention for the IR's own lists of results.
            layout.mismatch = None;
        }
        Ok(layout)
    }

    pub(super) fn function(&mut self, func: &Function, item: usize) -> Result<clif::Function, Error> {
        let (symbol, linking) = (func.symbol(), self.linking(func.symbol()));
        let is_exported = !self.is_closed && !matches!(linking.binding, Binding::Local | Binding::Elsewhere);
        let layout = self.layout(func).and_then(|layout| match &layout.mismatch {
            Some(mismatch) if is_exported => refuse(mismatch),
            _ => Ok(layout),
        });
        let layout = layout.map_err(|refusal| self.unsupported(symbol, refusal))?;
        let mut out = clif::Function::with_name_signature(
            UserFuncName::testcase(func.name()),
            layout.signature.clone(),
        );
        self.addresses.clear();
        lower(func, &mut out, self)?;
        if let (&[ty], mode @ Mode::Signed) = (func.returns(), linking.passing.result) {
            abi::extend_result(&mut out, ty, mode);
        }
        layout.adopt(&mut out);
        if linking.is_profiled
            && !self.is_closed
            && let Some(entry) = out.layout.entry_block()
        {
            let hook = Callee::Item(self.program.item("mcount", Content::ExternalCode));
            let at = &mut FuncCursor::new(&mut out).at_first_insertion_point(entry);
            Layout::new(self.call_conv, &Passing::default(), &[], &[])
                .and_then(|layout| self.call(at, hook, layout, &[], false))
                .map_err(|refusal| self.unsupported(symbol, refusal))?;
        }
        if !self.tail_calls.is_empty() {
            self.program.items[item].called_as = Some(out.signature.clone());
            tail::convert(&mut out, &std::mem::take(&mut self.tail_calls));
        }
        Ok(out)
    }

    fn item_address(&mut self, at: &mut FuncCursor<'_>, item: usize, tls: bool) -> clif::Value {
        let global = *self.addresses.entry(item).or_insert_with(|| {
            let name = ExternalName::User(at.func.declare_imported_user_function(name_of_item(item)));
            at.func.create_global_value(GlobalValueData::Symbol {
                name,
                offset: 0.into(),
                colocated: false,
                tls,
            })
        });
        if tls {
            at.ins().tls_value(self.pointer, global)
        } else {
            at.ins().symbol_value(self.pointer, global)
        }
    }

    /// The item that a direct call of `symbol` goes to, and whether that is sure to be our own code.
    ///
    /// A body that is there only for inlining is not emitted under its name. A private copy does what
    /// inlining would have done, where no library may have the function: if it asks to be always inlined, and
    /// in the JIT.
    fn direct_callee(&mut self, symbol: Symbol) -> Result<(usize, bool), Refusal> {
        let (linking, body) = (self.linking(symbol), self.bodies.get(&symbol));
        let is_inlined = |func: &&Function| {
            self.is_closed || self.module.globals.traits(func).contains(Traits::ALWAYS_INLINE)
        };
        if linking.binding != Binding::Elsewhere || !body.is_some_and(is_inlined) {
            return Ok((self.item(symbol)?, self.is_defined(symbol) && self.bodies.contains_key(&symbol)));
        }
        let index = self.program.item(&format!("{}.inlined", linking.name), Content::ExternalCode);
        if std::mem::replace(&mut self.program.items[index].linkage, Linkage::Local) != Linkage::Local {
            self.pending.push((symbol, index));
        }
        Ok((index, true))
    }

    /// How the call at `site` passes its values. What the callee says of a parameter holds if the call is silent.
    fn passing(&self, site: &Site<'_>, callee: Option<Symbol>) -> Result<Passing, Refusal> {
        let Site { func, inst, .. } = *site;
        let (declared, operands) =
            (callee.map(|callee| &self.linking(callee).passing), &func.args(inst)[1..]);
        let mut passing = match func.notes(inst).kept.and_then(|kept| self.interface.calls.get(&kept)) {
            Some(stated) => stated.clone(),
            None => {
                let is_narrow = |&arg| matches!(func.ty(arg), Type::I8 | Type::I16);
                if let Some(callee) = callee.filter(|&callee| !self.is_defined(callee))
                    && operands.iter().any(is_narrow)
                {
                    // Whether to extend it with zeros or with its sign is known only to the bridge that read it.
                    let name = &self.module.globals[callee].name;
                    return refuse(format!("passing an `i8` or an `i16` to the external function @{name}"));
                }
                let mut passing = Passing::default();
                passing.params.resize(operands.len(), Mode::Plain);
                passing.convention = declared.map(|declared| declared.convention).unwrap_or_default();
                // Any pointer may lead to a variadic function, which must be told of floats.
                passing.is_variadic = callee.is_none()
                    && cfg!(all(unix, target_arch = "x86_64"))
                    && func.results(inst).len() <= 1
                    && operands.iter().any(|&arg| func.ty(arg).is_float());
                passing
            }
        };
        if let Some(declared) = declared {
            for (mode, &fallback) in passing.params.iter_mut().zip(&declared.params) {
                *mode = if *mode == Mode::Plain { fallback } else { *mode };
            }
            passing.is_variadic |= declared.is_variadic;
            passing.obstacle = passing.obstacle.or_else(|| declared.obstacle.clone());
        }
        Ok(passing)
    }

    /// Notes that the call which was just emitted for `site` must take no stack. If it cannot become a jump, it
    /// may stay a call only where the chain of tail calls ends with it.
    fn demand_jump(
        &mut self,
        at: &FuncCursor<'_>,
        &Site { func, inst, .. }: &Site<'_>,
        callee: Option<Symbol>,
    ) -> Result<(), Refusal> {
        let is_returned = func.next_inst(inst).is_some_and(|next| {
            func.op(next) == Op::Return && func.args(next).iter().copied().eq(func.results(inst))
        });
        let is_possible = |&call: &clif::Inst| {
            let signature = at.func.dfg.call_signature(call).map(|handle| &at.func.dfg.signatures[handle]);
            is_returned && signature.is_some_and(|signature| tail::is_possible(&at.func.signature, signature))
        };
        let ends_chain = |body: &&Function| {
            let mut insts = body.blocks().flat_map(|block| body.insts(block));
            !insts.any(|inst| body.flags(inst).contains(Flags::MUST_TAIL))
        };
        match at.current_block().and_then(|block| at.func.layout.last_inst(block)).filter(is_possible) {
            Some(call) => self.tail_calls.push(call),
            None if callee.and_then(|callee| self.bodies.get(&callee)).is_some_and(ends_chain) => {}
            None => return refuse("a `musttail` call with this signature"),
        }
        Ok(())
    }

    fn call(
        &mut self,
        at: &mut FuncCursor<'_>,
        mut callee: Callee,
        mut layout: Layout,
        args: &[clif::Value],
        is_variadic: bool,
    ) -> Result<Values, Refusal> {
        let mut target = None;
        if let Some(offset) = is_variadic.then(|| layout.make_variadic()).transpose()?.flatten() {
            target = Some(match callee {
                Callee::Item(item) => self.item_address(at, item, false),
                Callee::Pointer(pointer) => pointer,
            });
            let stub = self.program.item(&format!("variadic.call.{offset}"), Content::VariadicStub(offset));
            self.program.items[stub].linkage = Linkage::Local;
            callee = Callee::Item(stub);
        }
        let value = |&slot: &Slot| match slot {
            Slot::Argument(index) | Slot::Filler(index) => Some(args[index]),
            Slot::Callee => target,
        };
        let args: Values = layout.slots.iter().filter_map(value).collect();
        let signature = at.func.import_signature(layout.signature);
        let inst = match callee {
            Callee::Item(item) => {
                let name = ExternalName::User(at.func.declare_imported_user_function(name_of_item(item)));
                let data = ExtFuncData { name, signature, colocated: false, patchable: false };
                let callee = at.func.import_function(data);
                at.ins().call(callee, &args)
            }
            Callee::Pointer(pointer) => at.ins().call_indirect(signature, pointer, &args),
        };
        Ok(Values::from_slice(at.func.dfg.inst_results(inst)))
    }
}

impl Environment for Builder<'_> {
    fn is_x86(&self) -> bool {
        cfg!(target_arch = "x86_64")
    }

    fn address(&mut self, at: &mut FuncCursor<'_>, constant: Constant) -> Result<clif::Value, Refusal> {
        let known = if let Constant::Opaque(payload) = constant {
            self.interface.constants.get(&payload)
        } else {
            None
        };
        let (symbol, offset) = match *known.unwrap_or(&constant) {
            Constant::Address(symbol, offset) => self.resolve(symbol, offset),
            Constant::Bits(bits) => return Ok(at.ins().iconst(self.pointer, bits as i64)),
            _ => return refuse("this constant expression"),
        };
        let item = self.escaping_item(symbol)?;
        let base = self.item_address(at, item, self.linking(symbol).thread_local);
        Ok(if offset == 0 { base } else { at.ins().iadd_imm_s(base, offset) })
    }

    fn foreign(&mut self, at: &mut FuncCursor<'_>, site: &Site<'_>) -> Result<Values, Refusal> {
        let Site { func, inst, mut args, .. } = *site;
        if !func.op(inst).is_call() {
            return refuse("this instruction");
        } else if func.effects(inst).contains(Effects::RETURNS_TWICE) {
            return refuse("a call that returns twice, as `setjmp` does,");
        }
        let returns = self.containers(func, func.results(inst).map(|result| func.ty(result)))?;
        let resolved = func.callee(inst).map(|symbol| self.resolve(symbol, 0));
        let symbol = resolved.and_then(|(symbol, offset)| (offset == 0).then_some(symbol));
        if let Some(intrinsic) =
            symbol.and_then(|symbol| self.module.globals[symbol].name.strip_prefix("llvm."))
        {
            return intrinsics::emit(self, at, intrinsic, site, &returns);
        }
        let code = symbol.filter(|&symbol| self.module.globals[symbol].data().is_none());
        let (callee, is_ours) = match (code, func.as_constant(func.args(inst)[0])) {
            (Some(symbol), _) => {
                self.direct_callee(symbol).map(|(item, is_ours)| (Callee::Item(item), is_ours))?
            }
            (_, Some(Constant::Poison | Constant::Undef)) => {
                (Callee::Pointer(at.ins().iconst(self.pointer, 0)), false)
            }
            (_, Some(Constant::Opaque(payload))) if !self.interface.constants.contains_key(&payload) => {
                return refuse("a call to inline assembly or a constant expression");
            }
            (_, Some(constant)) => (Callee::Pointer(self.address(at, constant)?), false),
            (_, None) => (
                Callee::Pointer(args.split_off_first().copied().ok_or(Refusal("this call".to_owned()))?),
                false,
            ),
        };
        let passing = self.passing(site, code)?;
        let is_ours = is_ours || code.is_none() && self.owns_conventions && has_own_convention(&passing);
        let operands = args.iter().zip(&func.args(inst)[1..]).zip(&passing.params);
        let args: Values = operands
            .map(|((&arg, &operand), &mode)| abi::extended(at, arg, func.ty(operand), mode))
            .collect();
        let layout = Layout::new(self.call_conv, &passing, &types_of(at, &args), &returns)?;
        let is_described = func.notes(inst).kept.is_some_and(|kept| self.interface.calls.contains_key(&kept));
        let results = match &layout.mismatch {
            Some(mismatch) if is_described && !is_ours => refuse(mismatch),
            // Our own variadic functions never read the rest of their arguments.
            Some(_) if is_ours => self.call(at, callee, layout, &args, false),
            _ => self.call(at, callee, layout, &args, passing.is_variadic),
        }?;
        if func.flags(inst).contains(Flags::MUST_TAIL) {
            self.demand_jump(at, site, code)?;
        }
        Ok(results)
    }

    fn library(
        &mut self,
        at: &mut FuncCursor<'_>,
        name: &str,
        args: &[clif::Value],
        returns: clif::Type,
    ) -> Result<clif::Value, Refusal> {
        let params = types_of(at, args);
        if cfg!(windows) && (returns == types::I128 || params.contains(&types::I128)) {
            return refuse(format!("a call to `{name}` on this machine"));
        }
        let layout = Layout::new(self.call_conv, &Passing::default(), &params, &[returns])?;
        let callee = Callee::Item(self.program.item(name, Content::ExternalCode));
        Ok(self.call(at, callee, layout, args, false)?[0])
    }
}
