//! Object files. Cranelift's module writes most of one; this adds what it has no words for.

use super::link::Code;
use super::{Content, Item, Program, backend};
use crate::Error;
use cranelift_codegen::binemit::Reloc;
use cranelift_module::{DataId, FuncId, FuncOrDataId, Linkage, ModuleDeclarations, ModuleRelocTarget};
use cranelift_object::object::write::{Object, Relocation, Symbol, SymbolId, SymbolSection};
use cranelift_object::object::{RelocationFlags, SectionKind, SymbolFlags, SymbolKind, SymbolScope, elf};
use cranelift_object::{ObjectBuilder, ObjectModule, ObjectProduct};
use loopwright_ir::native::Visibility;
use rustc_hash::FxHashMap;

impl Program {
    /// A position-independent object file, which uses all features of this machine's processor.
    ///
    /// # Errors
    /// If Cranelift cannot compile a function.
    pub fn object(&self) -> Result<Vec<u8>, Error> {
        let builder =
            ObjectBuilder::new(self.isa(true)?, "loopwright", cranelift_module::default_libcall_names());
        let mut module = ObjectModule::new(builder.map_err(backend)?);
        let linked = self.link(&mut module)?;
        let mut product = module.finish();
        let symbols: Vec<SymbolId> = linked.ids.iter().map(|&id| symbol_of(&product, id)).collect();
        for (item, &symbol) in self.items.iter().zip(&symbols).filter(|(item, _)| item.is_defined_later()) {
            let symbol = product.object.symbol_mut(symbol);
            symbol.scope =
                if item.linkage == Linkage::Local { SymbolScope::Compilation } else { SymbolScope::Dynamic };
            symbol.weak = item.linkage == Linkage::Preemptible && !item.placement.is_common;
            if let Content::Variable(common) = &item.content {
                (symbol.section, symbol.size, symbol.value) =
                    (SymbolSection::Common, common.size.max(1) as u64, common.align);
            }
        }
        let mut sections = FxHashMap::default();
        for (index, code) in &linked.in_sections {
            let (item, name) =
                (&self.items[*index], self.items[*index].placement.section.as_deref().unwrap_or_default());
            let add = || product.object.add_section(Vec::new(), name.into(), SectionKind::Text);
            let section = *sections.entry(name).or_insert_with(add);
            let start = product.object.add_symbol_data(symbols[*index], section, &code.bytes, code.align);
            for relocation in relocations(&mut product, code, start)
                .ok_or_else(|| item.refusal("this code in a section of its own"))?
            {
                product.object.add_relocation(section, relocation).map_err(backend)?;
            }
        }
        for (item, &symbol) in self.items.iter().zip(&symbols) {
            if let Content::Alias { item: target, offset, .. } = item.content {
                let &Symbol { section, value, size, .. } = product.object.symbol(symbols[target]);
                let alias = product.object.symbol_mut(symbol);
                (alias.section, alias.value) = (section, value.wrapping_add_signed(offset));
                alias.size = size.saturating_sub(offset.unsigned_abs());
            }
            set_visibility(&mut product.object, symbol, item)?;
        }
        product.emit().map_err(backend)
    }
}

fn symbol_of(product: &ObjectProduct, id: FuncOrDataId) -> SymbolId {
    match id {
        FuncOrDataId::Func(id) => product.function_symbol(id),
        FuncOrDataId::Data(id) => product.data_symbol(id),
    }
}

fn set_visibility(object: &mut Object<'_>, symbol: SymbolId, item: &Item) -> Result<(), Error> {
    let visibility = match item.placement.visibility {
        Visibility::Default if !item.is_defined_later() => return Ok(()),
        Visibility::Default => elf::STV_DEFAULT,
        Visibility::Protected => elf::STV_PROTECTED,
        _ => elf::STV_HIDDEN,
    };
    match object.symbol_flags_mut(symbol) {
        SymbolFlags::Elf { st_info, st_other } => {
            *st_other = visibility;
            if item.placement.is_common {
                // The type for common symbols is known to fewer linkers.
                *st_info = *st_info & 0xf0 | elf::STT_OBJECT;
            }
            Ok(())
        }
        _ => Err(item.refusal("this kind of symbol outside ELF")),
    }
}

/// The relocations of `code`, which lies at `start` in its section, if all are among those of ELF on x86-64.
fn relocations(product: &mut ObjectProduct, code: &Code, start: u64) -> Option<Vec<Relocation>> {
    let convert = |relocation: &cranelift_module::ModuleReloc| {
        let r_type = match relocation.kind {
            Reloc::X86PCRel4 => elf::R_X86_64_PC32,
            Reloc::X86CallPCRel4 | Reloc::X86CallPLTRel4 => elf::R_X86_64_PLT32,
            Reloc::X86GOTPCRel4 => elf::R_X86_64_GOTPCREL,
            Reloc::ElfX86_64TlsGd => elf::R_X86_64_TLSGD,
            _ => return None,
        };
        let symbol = match &relocation.name {
            name @ ModuleRelocTarget::User { .. } if ModuleDeclarations::is_function(name) => {
                product.function_symbol(FuncId::from_name(name))
            }
            name @ ModuleRelocTarget::User { .. } => product.data_symbol(DataId::from_name(name)),
            &ModuleRelocTarget::LibCall(call) => {
                import(&mut product.object, cranelift_module::default_libcall_names()(call))
            }
            _ => return None,
        };
        let (offset, addend) = (start + u64::from(relocation.offset), relocation.addend);
        Some(Relocation { offset, symbol, addend, flags: RelocationFlags::Elf { r_type } })
    };
    code.relocations.iter().map(convert).collect()
}

fn import(object: &mut Object<'_>, name: String) -> SymbolId {
    object.symbol_id(name.as_bytes()).unwrap_or_else(|| {
        object.add_symbol(Symbol {
            name: name.into_bytes(),
            value: 0,
            size: 0,
            kind: SymbolKind::Text,
            scope: SymbolScope::Unknown,
            weak: false,
            section: SymbolSection::Undefined,
            flags: SymbolFlags::None,
        })
    })
}
