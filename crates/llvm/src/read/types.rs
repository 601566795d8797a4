//! Reading types.

use super::Reader;
use crate::MAX_NESTING;
use crate::error::{ReadError, Result};
use crate::lexer::{Kind, Lexer, Name};
use crate::types::{Shape, Ty};

/// LLVM's own limit.
const MAX_INT_BITS: u32 = 1 << 23;

#[derive(Clone, Copy)]
pub(super) enum NamedType {
    /// The offset of its definition.
    Unread(usize),
    Read(Ty),
}

impl<'a> Reader<'a> {
    pub(super) fn define_types(&mut self, definitions: &[(Name<'a>, usize)]) -> Result<()> {
        for &(name, offset) in definitions {
            if self.named_types.insert(name, NamedType::Unread(offset)).is_some() {
                return Err(ReadError::new(offset, format!("the type %{name} is defined twice")));
            }
        }
        definitions
            .iter()
            .try_for_each(|&(_, offset)| self.named_type(&mut Lexer::at(self.text, offset)).map(drop))
    }

    /// Runs `read` one level of nesting further in.
    pub(super) fn nested<T>(
        &mut self,
        offset: usize,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if self.depth == MAX_NESTING {
            return Err(ReadError::new(
                offset,
                format!("types and constants may nest at most {MAX_NESTING} deep"),
            ));
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    pub(super) fn ty(&mut self, lex: &mut Lexer<'a>) -> Result<Ty> {
        let mut ty = match lex.kind {
            Kind::Word => self.simple_type(lex)?,
            Kind::Local => self.named_type(lex)?,
            _ => self.nested(lex.start, |reader| reader.compound_type(lex, None))?,
        };
        if lex.is(b'(') {
            ty = self.nested(lex.start, |reader| reader.function_type(lex, ty))?;
        }
        if lex.is(b'*') || (lex.word() == "addrspace" && lex.peek().peek().peek().peek().is(b'*')) {
            return Err(super::age::typed_pointer(lex));
        }
        Ok(ty)
    }

    fn simple_type(&mut self, lex: &mut Lexer<'a>) -> Result<Ty> {
        let (start, word) = (lex.start, lex.text());
        if lex.eat_word("ptr") {
            return if lex.eat_word("addrspace") { self.pointer_in_space(lex) } else { Ok(Ty::PTR) };
        }
        let types = &mut self.source.types;
        let ty = match word {
            "void" => Ty::VOID,
            "float" => Ty::FLOAT,
            "double" => Ty::DOUBLE,
            "half" | "bfloat" => types.intern(Shape::Float(word, 16)),
            "x86_fp80" => types.intern(Shape::Float(word, 80)),
            "fp128" | "ppc_fp128" => types.intern(Shape::Float(word, 128)),
            "token" | "label" | "metadata" | "x86_amx" | "x86_mmx" => types.intern(Shape::Unsized(word)),
            "target" => {
                lex.advance();
                lex.skip()?;
                return Ok(types.intern(Shape::Unsized(lex.since(start))));
            }
            _ => match word.strip_prefix('i').and_then(|bits| bits.parse::<u64>().ok()) {
                Some(bits) if (1..=MAX_INT_BITS.into()).contains(&bits) => types.int(bits as u32),
                Some(_) => return Err(lex.error(format!("integers have 1 to {MAX_INT_BITS} bits"))),
                None => return Err(lex.expected("a type")),
            },
        };
        lex.advance();
        Ok(ty)
    }

    /// Takes what follows `addrspace`: a number, or the letter of the layout that gives one.
    pub(super) fn pointer_in_space(&mut self, lex: &mut Lexer<'a>) -> Result<Ty> {
        let layout = &self.source.types.layout;
        let space = match lex.peek().text() {
            "\"P\"" => lex.skip().map(|()| layout.code_space),
            "\"A\"" => lex.skip().map(|()| layout.stack_space),
            "\"G\"" => lex.skip().map(|()| layout.data_space),
            _ => lex.number_in_parens(),
        }?;
        Ok(self.source.types.intern(Shape::Pointer(space)))
    }

    fn named_type(&mut self, lex: &mut Lexer<'a>) -> Result<Ty> {
        let start = lex.start;
        let name = lex.name(Kind::Local)?;
        let mut lex = match self.named_types.get(&name) {
            Some(&NamedType::Read(ty)) => return Ok(ty),
            Some(&NamedType::Unread(offset)) => Lexer::at(self.text, offset),
            None => return Err(ReadError::new(start, format!("the type %{name} is not defined"))),
        };
        let spelling = lex.take();
        lex.expect(b'=')?;
        lex.expect_word("type")?;
        let ty = self.nested(start, |reader| match lex.kind {
            Kind::Word if lex.text() == "opaque" => Ok(reader.source.types.intern(Shape::Unsized(spelling))),
            Kind::Punct(_) => reader.compound_type(&mut lex, Some(spelling)),
            _ => reader.ty(&mut lex),
        })?;
        self.named_types.insert(name, NamedType::Read(ty));
        Ok(ty)
    }

    fn compound_type(&mut self, lex: &mut Lexer<'a>, name: Option<&'a str>) -> Result<Ty> {
        let angled = lex.eat(b'<');
        let shape = if lex.eat(b'{') {
            let mut fields = Vec::new();
            while lex.next_item(fields.is_empty(), b'}')? {
                fields.push(self.ty(lex)?);
            }
            Shape::Struct { name, fields, packed: angled }
        } else if angled || lex.eat(b'[') {
            let scalable = lex.eat_word("vscale") && lex.eat_word("x");
            let length = lex.number()?;
            lex.expect_word("x")?;
            let element = self.ty(lex)?;
            if angled {
                Shape::Vector { length, element, scalable }
            } else {
                lex.expect(b']')?;
                Shape::Array { length, element }
            }
        } else {
            return Err(lex.expected("a type"));
        };
        if angled {
            lex.expect(b'>')?;
        }
        Ok(self.source.types.intern(shape))
    }

    fn function_type(&mut self, lex: &mut Lexer<'a>, result: Ty) -> Result<Ty> {
        lex.expect(b'(')?;
        let (mut params, mut variadic) = (Vec::new(), false);
        while lex.next_item(params.is_empty() && !variadic, b')')? {
            if lex.eat_word("...") {
                variadic = true;
            } else {
                params.push(self.ty(lex)?);
            }
        }
        Ok(self.source.types.intern(Shape::Function { result, params, variadic }))
    }
}

/// Whether a type begins with this word.
pub(super) fn starts_type(word: &str) -> bool {
    matches!(word.as_bytes(), [b'i', b'0'..=b'9', ..])
        || matches!(word, "ptr" | "void" | "float" | "double" | "half" | "bfloat" | "x86_fp80" | "fp128")
        || matches!(word, "ppc_fp128" | "token" | "label" | "metadata" | "x86_amx" | "x86_mmx" | "target")
}
