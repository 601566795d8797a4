//! A program from a module of the IR, with the C calling convention.

use super::{Content, Program, Variable, intrinsics, name_of_item};
use crate::Error;
use crate::error::{Refusal, refuse};
use crate::lower::{Environment, Site, Values, container, lower};
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::{
    self as clif, AbiParam, ArgumentPurpose, ExtFuncData, ExternalName, GlobalValueData, InstBuilder,
    Signature, UserFuncName, types,
};
use cranelift_codegen::isa::CallConv;
use loopwright_ir::{
    Constant, Data, Effects, Function, Linkage, Module, Symbol, SymbolData, SymbolKind, Traits, Type,
};
use rustc_hash::FxHashMap;

/// Code reaches a variable through a 32-bit offset.
const LARGEST_VARIABLE: u64 = 1 << 30;
const LARGEST_ALIGNMENT: u64 = 1 << 12;

impl Program {
    /// Lowers what `module` exports, and all that this refers to.
    ///
    /// # Errors
    /// [`Error::Unsupported`] names the first thing that Cranelift cannot compile.
    pub fn from_ir(module: &Module) -> Result<Self, Error> {
        Self::reachable(module, |data| data.linkage != Linkage::Internal)
    }

    /// Lowers the function `entry` of `module`, and all that it refers to.
    ///
    /// # Errors
    /// As [`from_ir`](Self::from_ir).
    pub fn from_entry(module: &Module, entry: &str) -> Result<Self, Error> {
        Self::reachable(module, |data| data.name == entry)
    }

    fn reachable(module: &Module, is_root: impl Fn(&SymbolData) -> bool) -> Result<Self, Error> {
        let isa = Self::default().isa(false)?;
        let mut builder = Builder {
            module,
            bodies: module.functions.iter().map(|func| (func.symbol(), func)).collect(),
            call_conv: isa.default_call_conv(),
            pointer: isa.pointer_type(),
            program: Self::default(),
            items: FxHashMap::default(),
            pending: Vec::new(),
            addresses: FxHashMap::default(),
        };
        let is_native =
            module.globals.pointer_bits() == isa.pointer_type().bits() && !module.globals.is_big_endian();
        for (symbol, data) in module.globals.symbols() {
            let failure = |what: &str| unsupported(data, Refusal(what.to_owned()));
            if matches!(data.name.as_str(), "llvm.global_ctors" | "llvm.global_dtors") {
                return Err(failure("code that runs before or after `main`"));
            }
            if builder.is_defined(symbol) && is_root(data) && !data.name.starts_with("llvm.") {
                if !is_native {
                    return Err(failure("another machine's pointer width or byte order"));
                }
                builder.item(symbol).map_err(|refusal| unsupported(data, refusal))?;
            }
        }
        while let Some((symbol, index)) = builder.pending.pop() {
            let data = &module.globals[symbol];
            builder.program.items[index].content = match (builder.bodies.get(&symbol), data.data()) {
                (Some(func), _) => Content::Code(Box::new(builder.function(func)?)),
                (_, Some(variable)) => Content::Variable(
                    builder.variable(variable).map_err(|refusal| unsupported(data, refusal))?,
                ),
                _ => continue,
            };
        }
        Ok(builder.program)
    }
}

fn unsupported(symbol: &SymbolData, Refusal(what): Refusal) -> Error {
    Error::Unsupported { symbol: symbol.name.clone(), what, offset: None }
}

struct Builder<'a> {
    module: &'a Module,
    bodies: FxHashMap<Symbol, &'a Function>,
    call_conv: CallConv,
    pointer: clif::Type,
    program: Program,
    items: FxHashMap<Symbol, usize>,
    /// The definitions that something refers to and that are not lowered yet.
    pending: Vec<(Symbol, usize)>,
    /// The global value of each item in the present function. One for each lets Cranelift merge its uses.
    addresses: FxHashMap<usize, clif::GlobalValue>,
}

impl Builder<'_> {
    fn is_defined(&self, symbol: Symbol) -> bool {
        let has_contents = self.module.globals[symbol].data().is_some_and(|data| data.initializer.is_some());
        has_contents || self.bodies.contains_key(&symbol)
    }

    /// The item that stands for `symbol` in calls and addresses.
    fn item(&mut self, symbol: Symbol) -> Result<usize, Refusal> {
        if let Some(&index) = self.items.get(&symbol) {
            return Ok(index);
        }
        let (data, is_defined) = (&self.module.globals[symbol], self.is_defined(symbol));
        let content = match &data.kind {
            SymbolKind::Function(_) => Content::ExternalCode,
            SymbolKind::Data(variable) if is_defined || data.linkage != Linkage::Internal => {
                Content::ExternalVariable { thread_local: variable.thread_local }
            }
            SymbolKind::Data(_) => return refuse(format!("the initializer of @{}", data.name)),
            _ => return refuse(format!("the alias @{}", data.name)),
        };
        let mut index = self.program.item(&data.name, content);
        self.program.items[index].linkage = match data.linkage {
            Linkage::Replaceable => cranelift_module::Linkage::Preemptible,
            _ if !is_defined => cranelift_module::Linkage::Import,
            Linkage::Internal => cranelift_module::Linkage::Local,
            Linkage::Exported => cranelift_module::Linkage::Export,
            _ => cranelift_module::Linkage::Preemptible,
        };
        if is_defined {
            self.pending.push((symbol, index));
        } else if data.callable().is_some_and(|callable| callable.traits.contains(Traits::VARIADIC)) {
            index = self.variadic_entry(index)?;
        }
        self.items.insert(symbol, index);
        Ok(index)
    }

    fn variadic_entry(&mut self, callee: usize) -> Result<usize, Refusal> {
        let name = format!("{}.variadic", self.program.items[callee].name);
        match self.call_conv {
            CallConv::SystemV if cfg!(target_arch = "aarch64") => Ok(callee),
            CallConv::SystemV if cfg!(target_arch = "x86_64") => {
                let index = self.program.item(&name, Content::VariadicEntry(callee));
                self.program.items[index].linkage = cranelift_module::Linkage::Local;
                Ok(index)
            }
            _ => refuse("a variadic call on this machine"),
        }
    }

    /// The item for a use of `symbol` that is no direct call.
    fn escaping_item(&mut self, symbol: Symbol) -> Result<usize, Refusal> {
        let data = &self.module.globals[symbol];
        // An indirect call would not know to copy the argument.
        if data.callable().is_some_and(|callable| callable.params.iter().any(|param| param.byval.is_some())) {
            return refuse(format!("the address of @{}, which has a `byval` parameter,", data.name));
        }
        self.item(symbol)
    }

    fn variable(&mut self, data: &Data) -> Result<Variable, Refusal> {
        if data.size > LARGEST_VARIABLE || data.align > LARGEST_ALIGNMENT {
            return refuse("a variable that is larger than 1 GiB or aligned to more than 4 KiB");
        }
        let contents = data.initializer.clone().unwrap_or_default();
        let pointers = contents.pointers.iter().map(|&(at, symbol, offset)| {
            if at.saturating_add(self.pointer.bytes().into()) > data.size {
                return refuse("a pointer beyond the end of a variable");
            }
            Ok((at as u32, self.escaping_item(symbol)?, offset))
        });
        Ok(Variable {
            pointers: pointers.collect::<Result<_, _>>()?,
            size: (data.size as usize).max(contents.bytes.len()).max(1),
            align: if data.align.is_power_of_two() { data.align } else { 16 },
            constant: data.constant,
            thread_local: data.thread_local,
            bytes: contents.bytes,
        })
    }

    fn function(&mut self, func: &Function) -> Result<clif::Function, Error> {
        let params = func.params(func.entry()).iter().map(|&param| func.ty(param));
        let signature = self
            .containers(func, params)
            .and_then(|params| {
                let returns = self.containers(func, func.returns().iter().copied())?;
                self.signature(Some(func.symbol()), params, returns)
            })
            .map_err(|Refusal(what)| Error::Unsupported {
                symbol: func.name().to_owned(),
                what,
                offset: func.first_inst(func.entry()).map(|inst| func.notes(inst).offset as usize),
            })?;
        let mut out = clif::Function::with_name_signature(UserFuncName::testcase(func.name()), signature);
        self.addresses.clear();
        lower(func, &mut out, self)?;
        Ok(out)
    }

    fn containers(
        &self,
        func: &Function,
        types: impl Iterator<Item = Type>,
    ) -> Result<Vec<clif::Type>, Refusal> {
        types.map(|ty| container(func, ty, self)).collect()
    }

    fn signature(
        &self,
        callee: Option<Symbol>,
        params: Vec<clif::Type>,
        returns: Vec<clif::Type>,
    ) -> Result<Signature, Refusal> {
        let abi = |ty: clif::Type| if ty.bits() < 32 { AbiParam::new(ty).uext() } else { AbiParam::new(ty) };
        let mut signature = Signature::new(self.call_conv);
        signature.params.extend(params.into_iter().map(abi));
        signature.returns.extend(returns.into_iter().map(abi));
        let promises = callee.and_then(|callee| self.module.globals[callee].callable());
        for (param, promise) in signature.params.iter_mut().zip(promises.map_or(&[][..], |c| &c.params)) {
            match promise.byval {
                Some(size)
                    if cfg!(target_arch = "x86_64") && size < LARGEST_VARIABLE && promise.align <= 8 =>
                {
                    param.purpose = ArgumentPurpose::StructArgument(size.next_multiple_of(8) as u32);
                }
                Some(_) => return refuse("this `byval` parameter"),
                None => {}
            }
        }
        Ok(signature)
    }
}

fn call(at: &mut FuncCursor<'_>, item: usize, signature: Signature, args: &[clif::Value]) -> Values {
    let name = ExternalName::User(at.func.declare_imported_user_function(name_of_item(item)));
    let signature = at.func.import_signature(signature);
    let callee = at.func.import_function(ExtFuncData { name, signature, colocated: false, patchable: false });
    let inst = at.ins().call(callee, args);
    Values::from_slice(at.func.dfg.inst_results(inst))
}

fn types_of(at: &FuncCursor<'_>, values: &[clif::Value]) -> Vec<clif::Type> {
    values.iter().map(|&value| at.func.dfg.value_type(value)).collect()
}

impl Environment for Builder<'_> {
    fn address(&mut self, at: &mut FuncCursor<'_>, constant: Constant) -> Result<clif::Value, Refusal> {
        let Constant::Address(symbol, offset) = constant else { return refuse("this constant expression") };
        let item = self.escaping_item(symbol)?;
        let tls = self.module.globals[symbol].data().is_some_and(|data| data.thread_local);
        let global = *self.addresses.entry(item).or_insert_with(|| {
            let name = ExternalName::User(at.func.declare_imported_user_function(name_of_item(item)));
            at.func.create_global_value(GlobalValueData::Symbol {
                name,
                offset: 0.into(),
                colocated: false,
                tls,
            })
        });
        let base = if tls {
            at.ins().tls_value(self.pointer, global)
        } else {
            at.ins().symbol_value(self.pointer, global)
        };
        Ok(if offset == 0 { base } else { at.ins().iadd_imm_s(base, offset) })
    }

    fn foreign(&mut self, at: &mut FuncCursor<'_>, site: &Site<'_>) -> Result<Values, Refusal> {
        let Site { func, inst, args, .. } = *site;
        if !func.op(inst).is_call() {
            return refuse("this instruction");
        }
        if func.effects(inst).contains(Effects::RETURNS_TWICE) {
            return refuse("a call that returns twice, as `setjmp` does,");
        }
        let returns = self.containers(func, func.results(inst).map(|result| func.ty(result)))?;
        let Some(callee) = func.callee(inst) else {
            let (target, args) = match func.as_constant(func.args(inst)[0]) {
                None => (args[0], &args[1..]),
                Some(Constant::Opaque(_)) => {
                    return refuse("a call to inline assembly or a constant expression");
                }
                Some(address @ Constant::Address(..)) => (self.address(at, address)?, args),
                Some(_) => (at.ins().iconst(self.pointer, 0), args),
            };
            let signature = self.signature(None, types_of(at, args), returns)?;
            let signature = at.func.import_signature(signature);
            let call = at.ins().call_indirect(signature, target, args);
            return Ok(Values::from_slice(at.func.dfg.inst_results(call)));
        };
        let name = &self.module.globals[callee].name;
        if let Some(intrinsic) = name.strip_prefix("llvm.") {
            return intrinsics::emit(self, at, intrinsic, site, returns.first().copied());
        }
        let is_narrow = |&arg| matches!(func.ty(arg), Type::I8 | Type::I16);
        if !self.is_defined(callee) && func.args(inst).iter().any(is_narrow) {
            // Whether to extend it with zeros or with its sign is known only to the bridge that read it.
            return refuse(format!("passing an `i8` or an `i16` to the external function @{name}"));
        }
        let signature = self.signature(Some(callee), types_of(at, args), returns)?;
        Ok(call(at, self.item(callee)?, signature, args))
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
        let signature = self.signature(None, params, vec![returns])?;
        Ok(call(at, self.program.item(name, Content::ExternalCode), signature, args)[0])
    }
}
