//! A program from a module of the IR. This file turns symbols into items; [`code`] lowers functions.

mod code;

use super::{Content, Placement, Program, Variable};
use crate::Error;
use crate::error::{Refusal, refuse};
use cranelift_codegen::ir as clif;
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_module::Linkage;
use loopwright_ir::native::{Binding, Convention, Interface, Linking, Passing, Visibility};
use loopwright_ir::{Data, Function, Initializer, Module, Symbol, SymbolKind};
use rustc_hash::FxHashMap;

/// Code reaches a variable through a 32-bit offset.
const LARGEST_VARIABLE: u64 = 1 << 30;
const LARGEST_ALIGNMENT: u64 = 1 << 12;
/// The sections whose contents run before or after `main`, as the linker arranges.
const START_UP_SECTIONS: [&str; 5] = [".init_array", ".fini_array", ".preinit_array", ".ctors", ".dtors"];

impl Program {
    /// Lowers what `module` exports, and all that this refers to.
    ///
    /// The IR alone does not say how a symbol links or how a call passes its values, so C's defaults are
    /// assumed. For a module from LLVM, use [`from_ir_with`](Self::from_ir_with).
    ///
    /// # Errors
    /// [`Error::Unsupported`] names the first thing that Cranelift cannot compile.
    pub fn from_ir(module: &Module) -> Result<Self, Error> {
        Self::from_ir_with(module, &Interface::default())
    }

    /// Lowers the function `entry` of `module`, and all that it refers to.
    ///
    /// # Errors
    /// As [`from_ir`](Self::from_ir).
    pub fn from_entry(module: &Module, entry: &str) -> Result<Self, Error> {
        Self::from_entry_with(module, &Interface::default(), entry)
    }

    /// Like [`from_ir`](Self::from_ir), with the symbols and calls that a bridge describes, for an object file.
    ///
    /// # Errors
    /// As [`from_ir`](Self::from_ir), and for each obstacle of `interface` that the program meets.
    pub fn from_ir_with(module: &Module, interface: &Interface) -> Result<Self, Error> {
        Builder::build(module, interface, None)
    }

    /// Like [`from_entry`](Self::from_entry), with the symbols and calls that a bridge describes, for the JIT.
    ///
    /// # Errors
    /// As [`from_ir_with`](Self::from_ir_with).
    pub fn from_entry_with(module: &Module, interface: &Interface, entry: &str) -> Result<Self, Error> {
        Builder::build(module, interface, Some(entry))
    }
}

/// Whether code for `triple` follows the rules of `isa`. A triple that names no system fits any.
fn fits_machine(triple: &str, isa: &dyn TargetIsa) -> bool {
    let host = isa.triple().to_string();
    let architecture = |triple: &str| {
        triple
            .split('-')
            .next()
            .unwrap_or_default()
            .replace("amd64", "x86_64")
            .replace("x86_64h", "x86_64")
            .replace("arm64", "aarch64")
    };
    // On x86-64, Apple's systems pass arguments as Linux does.
    let apple = (!host.starts_with("x86_64")).then_some("apple");
    let mut foreign_systems = ["windows", "win32", "mingw", "cygwin", "uefi"].into_iter().chain(apple);
    architecture(&host).starts_with(&architecture(triple))
        && foreign_systems.all(|system| host.contains(system) || !triple.contains(system))
}

fn has_own_convention(passing: &Passing) -> bool {
    matches!(passing.convention, Convention::Preserving | Convention::Other)
}

struct Builder<'a> {
    module: &'a Module,
    interface: &'a Interface,
    /// By symbol.
    linkings: &'a [Linking],
    bodies: FxHashMap<Symbol, &'a Function>,
    /// Whether the program is entered through one function, so that no linker and no foreign code sees the others.
    is_closed: bool,
    call_conv: CallConv,
    pointer: clif::Type,
    program: Program,
    items: FxHashMap<Symbol, usize>,
    /// The definitions that something refers to and that are not lowered yet.
    pending: Vec<(Symbol, usize)>,
    /// The global value of each item in the present function. One for each lets Cranelift merge its uses.
    addresses: FxHashMap<usize, clif::GlobalValue>,
    /// The calls of the present function that must become jumps.
    tail_calls: Vec<clif::Inst>,
    /// Whether all functions with a convention of their own are ours, so that a pointer leads to no other.
    owns_conventions: bool,
}

impl<'a> Builder<'a> {
    fn build(module: &Module, interface: &Interface, entry: Option<&str>) -> Result<Program, Error> {
        let isa = Program::default().isa(false)?;
        let linkings: Vec<Linking> = (module.globals.symbols())
            .map(|(symbol, data)| {
                interface.symbols.get(&symbol).cloned().unwrap_or_else(|| Linking::implied(data))
            })
            .collect();
        let mut builder = Builder {
            module,
            interface,
            linkings: &linkings,
            bodies: module.functions.iter().map(|func| (func.symbol(), func)).collect(),
            is_closed: entry.is_some(),
            call_conv: isa.default_call_conv(),
            pointer: isa.pointer_type(),
            program: Program::default(),
            items: FxHashMap::default(),
            pending: Vec::new(),
            addresses: FxHashMap::default(),
            tail_calls: Vec::new(),
            owns_conventions: false,
        };
        builder.owns_conventions = builder.is_closed
            && module.globals.symbols().filter(|&(symbol, _)| !builder.is_defined(symbol)).all(
                |(symbol, data)| {
                    !has_own_convention(&builder.linking(symbol).passing)
                        && !matches!(data.name.as_str(), "dlsym" | "dlvsym")
                },
            );
        builder.check_module(&*isa)?;
        let is_native =
            module.globals.pointer_bits() == isa.pointer_type().bits() && !module.globals.is_big_endian();
        for (symbol, data) in module.globals.symbols() {
            let failure =
                |builder: &Builder<'_>, what: &str| builder.unsupported(symbol, Refusal(what.to_owned()));
            let linking = builder.linking(symbol);
            let section = linking.section.as_deref().unwrap_or_default();
            if matches!(data.name.as_str(), "llvm.global_ctors" | "llvm.global_dtors")
                || builder.is_closed && START_UP_SECTIONS.iter().any(|name| section.starts_with(name))
            {
                return Err(failure(&builder, "code that runs before or after `main`"));
            }
            let is_exported = linking.binding != Binding::Local || linking.is_kept;
            let is_root = entry.map_or(is_exported && section != "llvm.metadata", |entry| data.name == entry);
            if is_root && builder.is_defined(symbol) && !data.name.starts_with("llvm.") {
                if !is_native {
                    return Err(failure(&builder, "another machine's pointer width or byte order"));
                }
                let index = builder.item(symbol).map_err(|refusal| builder.unsupported(symbol, refusal))?;
                builder.program.items[index].name.clone_from(&data.name);
            }
        }
        while let Some((symbol, index)) = builder.pending.pop() {
            builder.program.items[index].content = builder.definition(symbol, index)?;
        }
        Ok(builder.program)
    }

    fn check_module(&self, isa: &dyn TargetIsa) -> Result<(), Error> {
        let foreign = (self.interface.triple.as_ref())
            .filter(|(triple, _)| !self.is_closed && !fits_machine(triple, isa))
            .map(|(triple, offset)| (format!("an object file for {triple} on this machine"), *offset));
        match foreign.or_else(|| self.interface.obstacle.clone()) {
            Some((what, offset)) => Err(Error::UnsupportedModule { what, offset }),
            None => Ok(()),
        }
    }

    fn linking(&self, symbol: Symbol) -> &'a Linking {
        &self.linkings[symbol.index()]
    }

    fn unsupported(&self, symbol: Symbol, Refusal(what): Refusal) -> Error {
        let first_offset =
            |func: &&Function| Some(func.notes(func.first_inst(func.entry())?).offset as usize);
        let offset = self.linking(symbol).offset.or_else(|| self.bodies.get(&symbol).and_then(first_offset));
        Error::Unsupported { symbol: self.module.globals[symbol].name.clone(), what, offset }
    }

    /// Whether this module is the one to emit `symbol`, be that possible or not.
    fn is_defined(&self, symbol: Symbol) -> bool {
        let linking = self.linking(symbol);
        linking.binding != Binding::Elsewhere
            && match &self.module.globals[symbol].kind {
                SymbolKind::Function(_) => self.bodies.contains_key(&symbol),
                SymbolKind::Data(data) => {
                    data.initializer.is_some() || linking.contents.is_some() || linking.obstacle.is_some()
                }
                _ => linking.alias.is_some() || linking.obstacle.is_some(),
            }
    }

    /// The section that `symbol` must go in. The JIT has none, and the linker merges those named like the standard
    /// ones for thread-local variables into these.
    fn section(&self, symbol: Symbol) -> Option<&'a str> {
        let linking = self.linking(symbol);
        let is_merged =
            |name: &str| linking.thread_local && matches!(name.split('.').nth(1), Some("tdata" | "tbss"));
        linking.section.as_deref().filter(|name| !self.is_closed && !is_merged(name))
    }

    /// The symbol that an address lies in, and how far. Only a linker can replace an alias.
    fn resolve(&self, symbol: Symbol, offset: i64) -> (Symbol, i64) {
        let alias = self.linking(symbol).alias.filter(|_| self.is_closed);
        alias.map_or((symbol, offset), |(target, start)| (target, start.wrapping_add(offset)))
    }

    /// The item that stands for `symbol` in calls and addresses.
    fn item(&mut self, symbol: Symbol) -> Result<usize, Refusal> {
        if let Some(&index) = self.items.get(&symbol) {
            return Ok(index);
        }
        let (data, linking, is_defined) =
            (&self.module.globals[symbol], self.linking(symbol), self.is_defined(symbol));
        let pointee = linking.alias.map_or(data, |(target, _)| &self.module.globals[target]);
        let content = match &pointee.kind {
            _ if linking.name.is_empty() => return refuse(format!("the name of @{}", data.name)),
            SymbolKind::Data(_) if !is_defined && linking.binding == Binding::Local => {
                return refuse(format!("the initializer of @{}", data.name));
            }
            SymbolKind::Data(_) => Content::ExternalVariable { thread_local: linking.thread_local },
            SymbolKind::Function(_) => Content::ExternalCode,
            _ if is_defined => Content::ExternalCode,
            _ => return refuse(format!("the alias @{}", data.name)),
        };
        let section = self.section(symbol);
        let is_new = !self.program.by_name.contains_key(&linking.name);
        let index = self.program.item(&linking.name, content);
        self.items.insert(symbol, index);
        // Two spellings may give one name. Its definition decides, or else a reference that is not weak.
        let item = &mut self.program.items[index];
        if item.placement.is_defined && is_defined {
            return refuse(format!("a second definition of `{}`", linking.name));
        } else if !is_new && !is_defined {
            return Ok(index);
        }
        item.linkage = match linking.binding {
            Binding::Weak if data.linkage == loopwright_ir::Linkage::Replaceable => Linkage::Preemptible,
            _ if !is_defined => Linkage::Import,
            Binding::Local => Linkage::Local,
            Binding::Global => Linkage::Export,
            _ => Linkage::Preemptible,
        };
        item.placement = Placement {
            is_defined,
            visibility: if linking.binding == Binding::Local {
                Visibility::Default
            } else {
                linking.visibility
            },
            is_preemptible: linking.is_preemptible,
            is_common: linking.binding == Binding::Common,
            is_kept: linking.is_kept,
            section: section.filter(|_| is_defined).map(str::to_owned),
            align: linking.align,
        };
        self.pending.extend(is_defined.then_some((symbol, index)));
        Ok(index)
    }

    /// The item for a use of `symbol` that is no direct call, through which anyone may call it.
    fn escaping_item(&mut self, symbol: Symbol) -> Result<usize, Refusal> {
        let data = &self.module.globals[symbol];
        let copies = data.callable().is_some_and(|callable| callable.copies_an_argument());
        if !self.interface.symbols.contains_key(&symbol) && copies {
            // Without a description, an indirect call would not know to copy the argument.
            return refuse(format!("the address of @{}, which has a `byval` parameter,", data.name));
        } else if self.is_defined(symbol)
            && !(self.owns_conventions && has_own_convention(&self.linking(symbol).passing))
            && let Some(func) = self.bodies.get(&symbol)
            && let Some(mismatch) = self.layout(func)?.mismatch
        {
            return refuse(format!("taking the address of @{}, with {mismatch},", data.name));
        }
        self.item(symbol)
    }

    fn definition(&mut self, symbol: Symbol, index: usize) -> Result<Content, Error> {
        let linking = self.linking(symbol);
        let content = match (self.bodies.get(&symbol), self.module.globals[symbol].data(), linking.alias) {
            _ if let Some(obstacle) = &linking.obstacle => refuse(obstacle),
            _ if let Some(obstacle) = linking.object_obstacle.as_ref().filter(|_| !self.is_closed) => {
                refuse(obstacle)
            }
            _ if linking.align > LARGEST_ALIGNMENT => refuse("an alignment of more than 4 KiB"),
            (Some(func), ..) => return Ok(Content::Code(Box::new(self.function(func, index)?))),
            (_, Some(data), _) if data.thread_local && self.section(symbol).is_some() => {
                refuse("a thread-local variable in a section of its own")
            }
            (_, Some(data), _) => self
                .variable(data, linking.contents.as_ref().or(data.initializer.as_ref()))
                .map(Content::Variable),
            (.., Some((target, offset))) if self.is_defined(target) => {
                self.escaping_item(target).map(|item| {
                    let is_code = self.bodies.contains_key(&target);
                    Content::Alias { item, offset, is_code, thread_local: linking.thread_local }
                })
            }
            _ => refuse("an alias of what is not defined here"),
        };
        content.map_err(|refusal| self.unsupported(symbol, refusal))
    }

    fn variable(&mut self, data: &Data, contents: Option<&Initializer>) -> Result<Variable, Refusal> {
        if data.size > LARGEST_VARIABLE || data.align > LARGEST_ALIGNMENT {
            return refuse("a variable that is larger than 1 GiB or aligned to more than 4 KiB");
        }
        let contents = contents.cloned().unwrap_or_default();
        let pointers = contents.pointers.iter().map(|&(at, symbol, offset)| {
            if at.saturating_add(self.pointer.bytes().into()) > data.size {
                return refuse("a pointer beyond the end of a variable");
            } else if self.linking(symbol).thread_local {
                return refuse("the address of a thread-local variable in an initializer");
            }
            let (symbol, offset) = self.resolve(symbol, offset);
            Ok((at as u32, self.escaping_item(symbol)?, offset))
        });
        Ok(Variable {
            pointers: pointers.collect::<Result<_, _>>()?,
            size: (data.size as usize).max(contents.bytes.len()),
            align: if data.align.is_power_of_two() { data.align } else { 16 },
            constant: data.constant,
            thread_local: data.thread_local,
            bytes: contents.bytes,
        })
    }
}
