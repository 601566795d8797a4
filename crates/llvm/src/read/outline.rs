//! The first pass: it finds where each top-level entity stands, without looking inside brackets.

use crate::error::Result;
use crate::layout::DataLayout;
use crate::lexer::{Kind, Lexer, Name};
use crate::metadata::Metadata;
use crate::source::Table;
use std::ops::Range;

pub(super) enum Entity {
    Variable,
    Declaration,
    /// With the offset of its body's brace.
    Definition(usize),
    /// An order of uses, which no longer fits once a body is rewritten.
    UseListOrder,
}

#[derive(Default)]
pub(super) struct Outline<'a> {
    pub entities: Vec<(Entity, Range<usize>)>,
    /// The offset of each `%name = type`.
    pub types: Vec<(Name<'a>, usize)>,
    /// Each attribute group, with the offset of its brace.
    pub groups: Vec<(&'a str, usize)>,
    pub metadata: Metadata<'a>,
    /// The metadata that may name a symbol.
    pub naming_nodes: Vec<&'a str>,
    /// The comdat of each variable that has one.
    pub variable_comdats: Vec<Name<'a>>,
    pub layout: Option<DataLayout>,
    pub triple: &'a str,
    /// The tuples that may begin with a string, as types and alias scopes do, and are not `distinct`.
    pub labelled_tuples: Vec<u32>,
    /// The text of each `!llvm.module.flags`.
    pub module_flags: Vec<&'a str>,
    /// Whether LLVM has yet to count the lines and calls of each function, for `gcov`.
    pub awaits_gcov: bool,
}

impl<'a> Outline<'a> {
    pub(super) fn new(text: &'a str, start: usize) -> Result<Self> {
        let (mut outline, mut lex) = (Self::default(), Lexer::at(text, start));
        while lex.start < text.len() {
            if !starts_entity(&lex) {
                return Err(lex.expected("a definition or a declaration"));
            }
            outline.entity(&mut lex)?;
        }
        Ok(outline)
    }

    fn entity(&mut self, lex: &mut Lexer<'a>) -> Result<()> {
        let mut head = *lex;
        let (start, mut last) = (head.start, head);
        lex.advance();
        lex.eat(b'=');
        let contents = lex.start;
        while lex.kind != Kind::End && !starts_entity(lex) {
            last = *lex;
            if lex.word() == "comdat" && head.kind == Kind::Global {
                self.variable_comdats.push(comdat_name(*lex, head.text()));
            }
            lex.skip()?;
        }
        let entity = match (head.kind, head.word()) {
            (Kind::Global, _) => Entity::Variable,
            (_, "declare") => Entity::Declaration,
            (_, "define") if last.is(b'{') => Entity::Definition(last.start),
            (_, "define") => return Err(last.error("expected the function to end with its body in braces")),
            (_, "uselistorder" | "uselistorder_bb") => Entity::UseListOrder,
            (Kind::Local, _) => {
                self.types.push((head.name(Kind::Local)?, start));
                return super::age::check_type(head, lex.last_end);
            }
            (Kind::Meta, _) => return self.node(head, lex.since(contents)),
            (_, "attributes") => {
                self.groups.push((head.peek().text(), last.start));
                return Ok(());
            }
            (_, "target") if head.peek().word() == "datalayout" => {
                let malformed = last.error("malformed data layout");
                let text = Some(last.string()?).filter(|text| !text.is_empty());
                self.layout = text.map(|text| DataLayout::parse(text).ok_or(malformed)).transpose()?;
                return Ok(());
            }
            (_, "target") => return last.string().map(|triple| self.triple = triple),
            _ => return Ok(()),
        };
        self.entities.push((entity, start..lex.last_end));
        Ok(())
    }

    fn node(&mut self, head: Lexer<'a>, text: &'a str) -> Result<()> {
        let Ok(number) = head.text()[1..].parse::<u64>() else {
            self.module_flags.extend((head.text() == "!llvm.module.flags").then_some(text));
            self.awaits_gcov |= head.text() == "!llvm.gcov";
            return Ok(());
        };
        // The upper half is left for the nodes that we number.
        if number >= u64::from(Table::CAPACITY / 2) {
            return Err(head.error(format!("metadata numbers must be below {}", Table::CAPACITY / 2)));
        }
        if !self.metadata.define(number as u32, text) {
            return Err(head.error(format!("!{number} is defined twice")));
        }
        if memchr::memchr(b'@', text.as_bytes()).is_some() {
            self.naming_nodes.push(text);
        }
        if !text.trim_start_matches(['!', '{', ' ', '\t', '\r', '\n']).starts_with(char::is_alphanumeric) {
            self.labelled_tuples.push(number as u32);
        }
        Ok(())
    }
}

/// The name of the comdat at the cursor's `comdat`, for the symbol that is spelt `owner`.
pub(super) fn comdat_name<'a>(lex: Lexer<'a>, owner: &'a str) -> Name<'a> {
    let mut inside = lex.peek();
    Name::new(match (inside.eat(b'('), inside.text()) {
        (false, _) => &owner[1..],
        // A quoted name is a token apart from its `$`.
        (true, "$") => inside.peek().text(),
        (true, name) => name.get(1..).unwrap_or_default(),
    })
}

fn starts_entity(lex: &Lexer<'_>) -> bool {
    match lex.kind {
        Kind::Local | Kind::Global | Kind::Meta => lex.precedes_equals(),
        Kind::Punct(b'^') => true,
        Kind::Word => match lex.text() {
            "define" | "declare" | "attributes" | "module" | "source_filename" => true,
            "uselistorder" | "uselistorder_bb" => true,
            "target" => lex.peek().kind == Kind::Word,
            word => word.starts_with('$'),
        },
        _ => false,
    }
}
