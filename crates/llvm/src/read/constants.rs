//! Reading constants and the initializers of variables.

use super::{Reader, age};
use crate::error::{ReadError, Result};
use crate::lexer::{Kind, Lexer, unescape};
use crate::types::{Shape, Ty};
use loopwright_ir::{Constant, Initializer, Int, Symbol, Type};

/// The longest run of zeros that an initializer spells out. A short text could otherwise ask for any memory.
const MAX_GAP: u64 = 1 << 20;

impl<'a> Reader<'a> {
    pub(super) fn constant(&mut self, lex: &mut Lexer<'a>, ty: Ty) -> Result<Constant> {
        if let Some(constant) = self.modelled_constant(lex, ty)? {
            return Ok(constant);
        }
        let start = lex.start;
        skip_constant(lex)?;
        self.note_hidden_uses(lex.since(start));
        Ok(Constant::Opaque(self.intern(lex.since(start))))
    }

    /// Takes a constant if the IR has a form for it, and otherwise takes nothing.
    pub(super) fn modelled_constant(&mut self, lex: &mut Lexer<'a>, ty: Ty) -> Result<Option<Constant>> {
        let (text, ir) = (lex.text(), self.source.types[ty].ir);
        let constant = match (lex.kind, ir) {
            (Kind::Global, _) => {
                let mut after = *lex;
                let symbol = self.symbol(&mut after)?;
                match self.source.types[ty].shape {
                    Shape::Pointer(0) => *lex = after,
                    Shape::Pointer(_) => return Ok(None),
                    _ => return Err(self.misfit(lex, ty)),
                }
                return Ok(Some(Constant::Address(symbol, 0)));
            }
            (Kind::Number, Type::Opaque(_)) => return Ok(None),
            (Kind::Number, _) => Constant::Bits(number_bits(text, ir).ok_or_else(|| self.misfit(lex, ty))?),
            (Kind::Word, Type::Int(width)) if let Some(bits) = hexadecimal_bits(text, width.into()) => {
                Constant::Bits(bits)
            }
            (Kind::Word, _) => match text {
                "true" | "false" if ty == Ty::I1 => Constant::Bits((text == "true").into()),
                "null" if matches!(self.source.types[ty].shape, Shape::Pointer(_)) => Constant::Bits(0),
                "true" | "false" | "null" => return Err(self.misfit(lex, ty)),
                "zeroinitializer" => Constant::Bits(0),
                "poison" => Constant::Poison,
                "undef" => Constant::Undef,
                "getelementptr" if ty == Ty::PTR => {
                    let mut after = lex.peek();
                    let address = self.nested(lex.start, |reader| reader.constant_address(&mut after))?;
                    return Ok(address.inspect(|_| *lex = after));
                }
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        lex.advance();
        Ok(Some(constant))
    }

    fn misfit(&self, lex: &Lexer<'a>, ty: Ty) -> ReadError {
        lex.expected(&format!("a value of type {}", self.source.types[ty].text))
    }

    /// Takes `@name`. Intrinsics need no declaration.
    pub(super) fn symbol(&mut self, lex: &mut Lexer<'a>) -> Result<Symbol> {
        let at = *lex;
        let name = lex.name(Kind::Global)?;
        match self.symbols.get(&name) {
            Some(&symbol) => Ok(symbol),
            None if name.as_intrinsic().is_some() => self.declare_intrinsic(at),
            None => Err(at.error(format!("@{name} is not defined"))),
        }
    }

    /// A constant `getelementptr`, after that word, as a symbol plus an offset.
    pub(super) fn constant_address(&mut self, lex: &mut Lexer<'a>) -> Result<Option<Constant>> {
        super::insts::flags(lex);
        if !lex.eat(b'(') {
            return Ok(None);
        }
        let mut walk = super::address::Walk::new(self.ty(lex)?);
        lex.expect(b',')?;
        let base_type = self.ty(lex)?;
        let Some(Constant::Address(symbol, mut offset)) = self.modelled_constant(lex, base_type)? else {
            return Ok(None);
        };
        while lex.next_item(false, b')')? {
            age::check_constant(*lex, lex.start + 1)?;
            let ty = self.ty(lex)?;
            let width = self.source.types[ty].ir.int_width();
            let (Some(width), Some(Constant::Bits(bits))) = (width, self.modelled_constant(lex, ty)?) else {
                return Ok(None);
            };
            let Some(bytes) = walk.constant_step(&self.source.types, Int::new(width, bits)) else {
                return Ok(None);
            };
            offset = offset.wrapping_add(bytes as i64);
        }
        let offset = Int::from_signed(self.globals.pointer_bits(), offset.into()).signed();
        Ok(Some(Constant::Address(symbol, offset as i64)))
    }

    /// Lays a constant out at `offset`. Returns false, part of the way through, if it is more than bytes
    /// and addresses. Undefined bytes become zeros.
    pub(super) fn lay_out(
        &mut self,
        lex: &mut Lexer<'a>,
        ty: Ty,
        offset: u64,
        out: &mut Initializer,
    ) -> Result<bool> {
        let Some(size) = self.source.types.settled(ty).map(|storage| storage.size) else {
            return Ok(false);
        };
        let constant = match self.modelled_constant(lex, ty)? {
            None if size == u64::from(self.globals.pointer_bits() / 8) => self.cast_constant(lex)?,
            constant => constant,
        };
        Ok(match constant.or_else(|| super::native::other_float(lex, size)) {
            Some(Constant::Address(symbol, addend)) => {
                out.pointers.push((offset, symbol, addend));
                true
            }
            Some(Constant::Bits(bits)) if bits != 0 => {
                let mut bytes = bits.to_le_bytes();
                let bytes = &mut bytes[..size as usize];
                if self.globals.is_big_endian() {
                    bytes.reverse();
                }
                self.put(out, offset, bytes)
            }
            Some(_) => true,
            None if lex.eat_word("c") => {
                let bytes = unescape(lex.string()?);
                bytes.len() as u64 == size && self.put(out, offset, &bytes)
            }
            None => self.nested(lex.start, |reader| reader.lay_out_members(lex, ty, offset, out))?,
        })
    }

    fn lay_out_members(
        &mut self,
        lex: &mut Lexer<'a>,
        ty: Ty,
        offset: u64,
        out: &mut Initializer,
    ) -> Result<bool> {
        let types = &self.source.types;
        let (open, close, length, packed) = match types[ty].shape {
            Shape::Array { length, .. } => (b'[', b']', length, false),
            Shape::Struct { ref fields, packed, .. } => (b'{', b'}', fields.len() as u64, packed),
            // The elements of a vector are packed bit by bit.
            Shape::Vector { length, element, .. }
                if types[element].ir.bits(0).map(u64::from)
                    == types.stride(element).map(|bytes| bytes * 8) =>
            {
                (b'<', b'>', length, false)
            }
            _ => return Ok(false),
        };
        if (packed && !lex.eat(b'<')) || !lex.eat(open) {
            return Ok(false);
        }
        let mut index = 0;
        while lex.next_item(index == 0, close)? {
            let (start, member) = (lex.start, self.ty(lex)?);
            let types = &self.source.types;
            if index >= length || types.member(ty, index) != Some(member) {
                return Err(ReadError::new(start, format!("this does not fit the type {}", types[ty].text)));
            }
            let field = types[ty].storage.as_ref().and_then(|storage| storage.offsets.get(index as usize));
            let within =
                field.copied().unwrap_or_else(|| index.saturating_mul(types.stride(member).unwrap_or(0)));
            if !self.lay_out(lex, member, offset.saturating_add(within), out)? {
                return Ok(false);
            }
            index += 1;
        }
        Ok(!packed || lex.eat(b'>'))
    }

    fn put(&self, out: &mut Initializer, offset: u64, bytes: &[u8]) -> bool {
        let near = offset <= self.gap_allowance + MAX_GAP.max(out.bytes.len() as u64 + MAX_GAP / 256);
        if near {
            out.bytes.resize(offset as usize, 0);
            out.bytes.extend_from_slice(bytes);
        }
        near
    }
}

/// `u0xFF` is 255. `s0xFF` takes its highest one bit for the sign, and is -1.
fn hexadecimal_bits(text: &str, width: u32) -> Option<u128> {
    let (sign, digits) = text.split_once("0x").filter(|(sign, _)| matches!(*sign, "u" | "s"))?;
    let bits = u128::from_str_radix(digits, 16).ok()?;
    let extension = if sign == "s" && bits != 0 { u128::MAX << bits.ilog2() } else { 0 };
    Some(Int::new(width, bits | extension).unsigned())
}

fn number_bits(text: &str, ty: Type) -> Option<u128> {
    if let Type::Int(width) = ty {
        let magnitude: u128 = text.strip_prefix('-').unwrap_or(text).parse().ok()?;
        let bits = if text.starts_with('-') { magnitude.wrapping_neg() } else { magnitude };
        return Some(Int::new(width.into(), bits).unsigned());
    }
    // Both kinds of float are spelt as doubles.
    let double = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok()?,
        None => text.parse::<f64>().ok().filter(|_| text.contains('.'))?.to_bits(),
    };
    match (ty, f64::from_bits(double)) {
        (Type::F64, _) => Some(double.into()),
        // A conversion would not keep the payload of a NaN.
        (Type::F32, number) if number.is_nan() => {
            Some((double >> 63 << 31 | 0xff << 23 | double >> 29 & 0x7f_ffff).into())
        }
        (Type::F32, number) => Some((number as f32).to_bits().into()),
        _ => None,
    }
}

pub(super) fn skip_constant(lex: &mut Lexer<'_>) -> Result<()> {
    match (lex.kind, lex.word()) {
        (Kind::Number | Kind::Global | Kind::Punct(b'[' | b'{' | b'<'), _) | (_, "none") => lex.skip(),
        (_, "true" | "false" | "null" | "zeroinitializer" | "poison" | "undef") => lex.skip(),
        (_, word) if word.starts_with("u0x") || word.starts_with("s0x") => lex.skip(),
        (_, "c" | "dso_local_equivalent" | "no_cfi") => lex.skip().and_then(|()| lex.skip()),
        (_, "asm") => {
            while lex.kind == Kind::Word {
                lex.advance();
            }
            lex.string()?;
            lex.expect(b',')?;
            lex.string().map(drop)
        }
        (_, word) if starts_expression(word) => {
            let first = *lex;
            while lex.kind == Kind::Word {
                if lex.take() == "inrange" {
                    lex.skip()?;
                }
            }
            if !lex.is(b'(') {
                return Err(lex.expected("`(`"));
            }
            lex.skip().and_then(|()| age::check_constant(first, lex.last_end))
        }
        _ => Err(lex.expected("a value")),
    }
}

/// Whether a constant begins with this word.
pub(super) fn starts_constant(word: &str) -> bool {
    matches!(word, "true" | "false" | "null" | "zeroinitializer" | "poison" | "undef" | "none" | "c" | "asm")
        || matches!(word, "dso_local_equivalent" | "no_cfi")
        || word.starts_with("u0x")
        || word.starts_with("s0x")
        || starts_expression(word)
}

fn starts_expression(word: &str) -> bool {
    matches!(word, "getelementptr" | "blockaddress" | "splat" | "ptrauth" | "add" | "sub" | "xor")
        || matches!(word, "trunc" | "ptrtoint" | "ptrtoaddr" | "inttoptr" | "bitcast" | "addrspacecast")
        || matches!(word, "extractelement" | "insertelement" | "shufflevector")
        || age::is_removed_expression(word)
}
