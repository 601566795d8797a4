//! Declaring the symbols that did not come from LLVM's text.

use super::names::push_name;
use crate::error::WriteError;
use crate::source::Source;
use loopwright_ir::{Data, Function, Globals, Linkage, Module, Op, Symbol, Type};
use rustc_hash::FxHashMap;

pub(super) fn push_symbol(out: &mut String, globals: &Globals, source: &Source<'_>, symbol: Symbol) {
    match source.spellings.get(symbol.index()) {
        Some(spelling) => out.push_str(spelling),
        None => push_name(out, '@', &globals[symbol].name, None),
    }
}

/// With a space after it, unless it is empty.
pub(super) fn linkage(linkage: Linkage) -> &'static str {
    match linkage {
        Linkage::Internal => "internal ",
        Linkage::Equivalent => "weak_odr ",
        Linkage::Discardable => "linkonce_odr ",
        Linkage::Replaceable => "weak ",
        _ => "",
    }
}

pub(super) fn type_list(source: &Source<'_>, types: impl Iterator<Item = Type>) -> Option<String> {
    let text = |ty: Type| Some(source.types.of(ty)?.text.as_str());
    let spell = |ty: Type| match ty.lanes() {
        Some((lane, count)) => Some(format!("<{count} x {}>", text(lane.ty())?)),
        None => text(ty).map(str::to_owned),
    };
    let texts: Option<Vec<String>> = types.map(spell).collect();
    Some(texts?.join(", "))
}

/// Several results are returned as a structure.
pub(super) fn result_type(source: &Source<'_>, types: impl ExactSizeIterator<Item = Type>) -> Option<String> {
    match types.len() {
        0 => Some("void".into()),
        1 => type_list(source, types),
        _ => Some(format!("{{ {} }}", type_list(source, types)?)),
    }
}

pub(super) fn declarations(
    module: &Module,
    source: &Source<'_>,
    bodies: &[Option<&Function>],
) -> Result<String, WriteError> {
    let (globals, mut out) = (&module.globals, String::new());
    if source.trailing.is_empty() && (globals.pointer_bits() != 64 || globals.is_big_endian()) {
        let (order, bits) = (if globals.is_big_endian() { 'E' } else { 'e' }, globals.pointer_bits());
        out += &format!("target datalayout = \"{order}-p:{bits}:{bits}\"\n");
    }
    if globals.symbols().len() <= source.spellings.len() {
        return Ok(out);
    }
    // A function without a body has no type in the IR, so its first call gives it one.
    let mut first_calls = FxHashMap::default();
    for func in &module.functions {
        for inst in func.blocks().flat_map(|block| func.insts(block)) {
            if let (Op::Call(_), Some(callee)) = (func.op(inst), func.callee(inst)) {
                first_calls.entry(callee).or_insert((func, inst));
            }
        }
    }
    for (symbol, entry) in globals.symbols().skip(source.spellings.len()) {
        let mut name = String::new();
        push_symbol(&mut name, globals, source, symbol);
        if let Some(data) = entry.data() {
            out += &format!("{name} = {}\n", variable(globals, source, entry.linkage, data));
        } else if let Some(&(func, call)) =
            first_calls.get(&symbol).filter(|_| bodies[symbol.index()].is_none())
        {
            let result = result_type(source, func.results(call).map(|result| func.ty(result)));
            let params = type_list(source, func.args(call)[1..].iter().map(|&arg| func.ty(arg)));
            let (result, params) =
                result.zip(params).ok_or_else(|| WriteError::Foreign(func.name().into()))?;
            out += &format!("declare {result} {name}({params})\n");
        } else if bodies[symbol.index()].is_none() {
            out += &format!("declare void {name}()\n");
        }
    }
    Ok(out)
}

fn variable(globals: &Globals, source: &Source<'_>, visibility: Linkage, data: &Data) -> String {
    let local = if data.thread_local { "thread_local " } else { "" };
    let kind = if data.constant { "constant" } else { "global" };
    let align = data.align.max(1);
    let Some(initializer) = &data.initializer else {
        return format!("external {local}{kind} [{} x i8], align {align}", data.size);
    };
    let (mut types, mut fields, mut at) = (Vec::new(), Vec::new(), 0);
    for pointer in initializer.pointers.iter().map(Some).chain([None]) {
        let end = pointer.map_or(data.size, |pointer| pointer.0).max(at);
        let known_end = end.min(initializer.bytes.len() as u64).max(at);
        if let Some(bytes) =
            initializer.bytes.get(at as usize..known_end as usize).filter(|bytes| !bytes.is_empty())
        {
            let escaped: String = bytes.iter().map(|byte| format!("\\{byte:02X}")).collect();
            types.push(format!("[{} x i8]", bytes.len()));
            fields.push(format!("[{} x i8] c\"{escaped}\"", bytes.len()));
        }
        if end > known_end {
            types.push(format!("[{} x i8]", end - known_end));
            fields.push(format!("[{} x i8] zeroinitializer", end - known_end));
        }
        if let Some(&(_, symbol, addend)) = pointer {
            let mut field = "ptr ".to_owned();
            push_address(&mut field, globals, source, symbol, addend);
            types.push("ptr".into());
            fields.push(field);
            at = end + u64::from(globals.pointer_bits() / 8);
        }
    }
    let (types, fields) = (types.join(", "), fields.join(", "));
    format!("{}{local}{kind} <{{ {types} }}> <{{ {fields} }}>, align {align}", linkage(visibility))
}

pub(super) fn push_address(
    out: &mut String,
    globals: &Globals,
    source: &Source<'_>,
    symbol: Symbol,
    offset: i64,
) {
    if offset == 0 {
        return push_symbol(out, globals, source, symbol);
    }
    let size = globals[symbol]
        .data()
        .filter(|_| globals[symbol].linkage != Linkage::Replaceable)
        .map(|data| data.size);
    let is_inside = size.zip(u64::try_from(offset).ok()).is_some_and(|(size, offset)| offset <= size);
    out.push_str(if is_inside { "getelementptr inbounds nuw (i8, ptr " } else { "getelementptr (i8, ptr " });
    push_symbol(out, globals, source, symbol);
    *out += &format!(", i{} {offset})", globals.pointer_bits());
}
