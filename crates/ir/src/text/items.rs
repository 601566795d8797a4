//! Parses the top level of a file. Bodies are built once all symbols are known.

use super::Result;
use super::attributes::Reader;
use super::body::{self, BlockSyntax};
use super::lexer::{Cursor, Kind, Token};
use super::lower::{Signature, Tables};
use super::version::VERSION;
use crate::{Attributes, Initializer, Module, Symbol, SymbolData, SymbolKind, Type};

/// A pointer in an initializer: where it lies, the name that it points into, and how far.
type Pointer<'a> = (u64, Token<'a>, i64);

struct Items<'a> {
    cursor: Cursor<'a>,
    tables: Tables<'a>,
    bodies: Vec<(Symbol, Vec<BlockSyntax<'a>>)>,
    pointers: Vec<(Symbol, Pointer<'a>)>,
}

pub(super) fn parse_module(text: &str) -> Result<Module> {
    let mut cursor = Cursor::new(text);
    let mut module = parse_header(&mut cursor)?;
    let tables = Tables::new(module.globals);
    let mut items = Items { cursor, tables, bodies: Vec::new(), pointers: Vec::new() };
    while items.cursor.peek().kind != Kind::End {
        items.item()?;
    }
    let Items { mut tables, bodies, pointers, .. } = items;
    for (owner, (at, name, offset)) in pointers {
        let target = tables.symbol(name)?;
        if let SymbolKind::Data(data) = &mut tables.globals[owner].kind {
            data.initializer.get_or_insert_default().pointers.push((at, target, offset));
        }
    }
    for (symbol, blocks) in bodies {
        module.functions.push(tables.lower(symbol, blocks)?);
    }
    module.globals = tables.globals;
    Ok(module)
}

fn parse_header(cursor: &mut Cursor<'_>) -> Result<Module> {
    if cursor.eat("version") {
        let token = cursor.take();
        match token.number::<u64>()? {
            0 => return Err(token.error("versions of the format start at 1")),
            version if version > VERSION.into() => {
                return Err(token.error(format!(
                    "the file is in version {version} of the format, and this Loopwright reads up to \
                     version {VERSION}; it needs a newer release"
                )));
            }
            _ => {}
        }
    }
    let keyword = cursor.peek();
    let mut list = if cursor.eat("target") { Reader::parse(cursor)? } else { Reader::default() };
    let pointer_bits = list.number("pointer_bits")?.unwrap_or(64);
    if !(8..=64).contains(&pointer_bits) {
        return Err(keyword.error("pointers have 8 to 64 bits"));
    }
    let mut module = Module::new(pointer_bits);
    module.globals.set_big_endian(list.flag("big_endian"));
    list.finish().map(|()| module)
}

impl<'a> Items<'a> {
    fn item(&mut self) -> Result<()> {
        let keyword = self.cursor.take();
        let read = match keyword.word() {
            Some("type") => return self.type_node(),
            Some("fn") => Self::function,
            Some("data") => Self::data,
            Some("symbol") => Self::unknown_symbol,
            _ => return Err(keyword.expected("`fn`, `data`, `symbol` or `type`")),
        };
        let name = self.cursor.take_kind(&[Kind::Global], "a name with `@`")?;
        read(self, name)
    }

    fn declare(&mut self, name: Token<'a>, list: Reader<'a>, kind: SymbolKind) -> Result<Symbol> {
        let data: SymbolData = list.symbol(&name.name()?, kind)?;
        let symbol = self.tables.globals.declare(data);
        self.tables.symbols.define(name, symbol).map(|()| symbol)
    }

    fn type_node(&mut self) -> Result<()> {
        let name = self.cursor.take_kind(&[Kind::Word], "the name of a type")?;
        let mut last = 0;
        let fields = self.cursor.parenthesized(|cursor| {
            let offset = next_offset(cursor, &mut last)?;
            Ok((offset, self.tables.type_nodes.get(cursor.take())?))
        })?;
        let node = self.tables.globals.add_type_node(fields);
        self.tables.type_nodes.define(name, node)
    }

    fn unknown_symbol(&mut self, name: Token<'a>) -> Result<()> {
        let list = Reader::parse(&mut self.cursor)?;
        self.declare(name, list, SymbolKind::Unknown).map(drop)
    }

    fn data(&mut self, name: Token<'a>) -> Result<()> {
        let mut list = Reader::parse(&mut self.cursor)?;
        let (mut initializer, mut pointers, mut last) = (None, Vec::new(), 0);
        if self.cursor.eat("=") {
            let bytes = self.cursor.take_kind(&[Kind::Quoted], "the bytes in quotes")?.bytes()?;
            initializer = Some(Initializer { bytes, pointers: Vec::new() });
            pointers = self.cursor.parenthesized(|cursor| {
                let at = next_offset(cursor, &mut last)?;
                let target = cursor.take_kind(&[Kind::Global], "a name with `@`")?;
                Ok((at, target, body::symbol_offset(cursor)?))
            })?;
        }
        let pointer_size = u64::from(self.tables.globals.pointer_bits().div_ceil(8));
        let filled = (pointers.last().map_or(0, |_| last.saturating_add(pointer_size)))
            .max(initializer.as_ref().map_or(0, |initializer| initializer.bytes.len() as u64));
        let data = crate::Data { initializer, ..list.data(filled)? };
        if data.size < filled {
            return Err(name.error("the initializer is larger than the variable"));
        }
        let symbol = self.declare(name, list, SymbolKind::Data(data))?;
        self.pointers.extend(pointers.into_iter().map(|pointer| (symbol, pointer)));
        Ok(())
    }

    fn function(&mut self, name: Token<'a>) -> Result<()> {
        let params = self.cursor.parenthesized(parameter)?;
        let returns = if self.cursor.eat("->") { self.cursor.list(Cursor::ty)? } else { Vec::new() };
        let mut promises: Vec<Attributes> = params.iter().map(|(.., promises)| promises.clone()).collect();
        while promises.pop_if(|last| *last == Attributes::default()).is_some() {}
        let mut list = Reader::parse(&mut self.cursor)?;
        let kind = SymbolKind::Function(list.callable(promises)?);
        let symbol = self.declare(name, list, kind)?;
        let signature = Signature { params: params.iter().map(|&(_, ty, _)| ty).collect(), returns };
        self.tables.signatures.insert(symbol, signature);
        if self.cursor.eat("{") {
            let named = params.into_iter().map(|(first, ty, _)| match ty {
                Some(ty) if first.kind == Kind::Local => Ok((first, ty)),
                _ => Err(first.expected("a parameter with a name, such as `%n: i32`")),
            });
            let blocks = body::parse_body(&mut self.cursor, named.collect::<Result<_>>()?)?;
            self.bodies.push((symbol, blocks));
        }
        Ok(())
    }
}

/// `%name: type`, or in a declaration a bare type or `_`. Returns its first token too.
fn parameter<'a>(cursor: &mut Cursor<'a>) -> Result<(Token<'a>, Option<Type>, Attributes)> {
    let first = cursor.peek();
    if first.kind == Kind::Local {
        cursor.take();
        cursor.expect(":")?;
    }
    let ty = if cursor.eat("_") { None } else { Some(cursor.ty()?) };
    let mut list = Reader::parse(cursor)?;
    let promises = list.promises(ty)?;
    list.finish().map(|()| (first, ty, promises))
}

/// `OFFSET:`, where the offset is not below the one before it.
fn next_offset(cursor: &mut Cursor<'_>, last: &mut u64) -> Result<u64> {
    let token = cursor.take();
    let offset = token.number()?;
    if offset < std::mem::replace(last, offset) {
        return Err(token.error("offsets must rise"));
    }
    cursor.expect(":").map(|()| offset)
}
