//! What to underline. Debug information gives only a point, so the extent is read from the text.

use std::ops::Range;

use crate::places::{Frame, Place};

/// The characters of `line` to underline for `frame`.
pub fn at(frame: &Frame, line: &str) -> Range<usize> {
    let Place { file, column, .. } = &frame.place;
    let chars: Vec<char> = line.chars().collect();
    let indent = chars.iter().take_while(|c| c.is_whitespace()).count();
    let before = (*column as usize).saturating_sub(1);
    // rustc counts characters, and clang counts bytes.
    let start =
        if file.ends_with(".rs") { before } else { line[..line.floor_char_boundary(before)].chars().count() };
    if frame.location.is_none() || *column == 0 || start >= chars.len() {
        // A line of IR is one instruction, which its metadata and comments follow.
        let notes = [", !", ";"].iter().filter_map(|opening| line.find(opening)).min();
        let end = notes.filter(|_| frame.location.is_none()).map_or(line, |end| &line[..end]);
        return indent..end.trim_end().chars().count().max(indent);
    }
    expression(&chars, start, false)
}

/// The same for a loop: from its keyword to its body, if the location lies between them.
pub fn loop_header(frame: &Frame, line: &str) -> Range<usize> {
    let point = at(frame, line);
    let chars: Vec<char> = line.chars().collect();
    frame
        .location
        .as_ref()
        .and_then(|_| header(&chars, point.start, frame.place.file.ends_with(".rs")))
        .unwrap_or(point)
}

fn header(chars: &[char], at: usize, is_rust: bool) -> Option<Range<usize>> {
    let keyword_at = |start: usize| {
        let word: String = chars[start..].iter().take_while(|&&c| is_word(c)).collect();
        let is_whole = start == 0 || !is_word(chars[start - 1]);
        (is_whole && ["for", "while"].contains(&&*word)).then_some((start, start + word.len()))
    };
    let (start, after) = (0..=at).rev().find_map(keyword_at)?;
    let end = if is_rust {
        chars[after..].iter().position(|&c| c == '{').map_or(chars.len(), |brace| after + brace - 1)
    } else {
        expression(chars, after + chars[after..].iter().position(|&c| c == '(')?, true).end
    };
    (at < end).then_some(start..end)
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// From a word, the fields, calls and subscripts that follow it: `table[at[i]]`. From a bracket or a member, also the
/// path before it, since an overloaded operator or a method has its location there.
fn expression(chars: &[char], at: usize, ends_at_bracket: bool) -> Range<usize> {
    let mut start = at;
    let is_member = chars[..at].ends_with(&['.']) && !chars[..at].ends_with(&['.', '.'])
        || chars[..at].ends_with(&['-', '>']);
    if is_member || matches!(chars[at], '[' | '.') {
        loop {
            start -= match chars[..start] {
                [.., '-', '>'] => 2,
                [.., c] if is_word(c) || c == '.' => 1,
                _ => break,
            };
        }
    }
    let (mut end, mut depth) = (at + usize::from(matches!(chars[at], '*' | '&')), 0_usize);
    while let Some(&c) = chars.get(end) {
        let goes_on =
            chars.get(end + 1).is_some_and(|&next| is_word(next) || matches!(next, '(' | '.' | ':' | '='));
        match c {
            '(' | '[' => depth += 1,
            ')' if depth == 1 && ends_at_bracket => return start..end + 1,
            ')' | ']' if depth > 0 => depth -= 1,
            '.' | ':' | '!' if goes_on => {}
            '-' if chars.get(end + 1) == Some(&'>') => end += 1,
            '=' if end > at && chars[end - 1] == '.' => {}
            _ if depth > 0 || is_word(c) => {}
            _ => break,
        }
        end += 1;
    }
    if end == at {
        end += chars[at..].iter().take_while(|c| "+-*/%<>=!&|^".contains(**c)).count().max(1);
    }
    start..end
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_header_reaches_from_the_keyword_to_the_body() {
        for (line, at, is_rust, wanted) in [
            ("for i in k + 1..n { for j in v {", 9, true, Some("for i in k + 1..n")),
            ("for i in v { x.sum()", 15, true, None),
            ("x; for (auto& p : f(m))p = 1;", 16, false, Some("for (auto& p : f(m))")),
            ("before(x)", 3, false, None),
        ] {
            let header = super::header(&line.chars().collect::<Vec<_>>(), at, is_rust);
            assert_eq!(header.map(|range| &line[range]), wanted);
        }
    }

    #[test]
    fn an_expression_ends_with_its_last_subscript() {
        for (line, at, wanted) in [
            ("let v = table[at[i]];", 8, "table[at[i]]"),
            ("s += self.data[i] * 2", 14, "self.data[i]"),
            ("f(p->next, é)", 2, "p->next"),
            ("x = t->top.p + 1", 11, "t->top.p"),
            ("for i in 0..=n {", 9, "0..=n"),
            ("assert!(a < b);", 0, "assert!(a < b)"),
            ("a[i] += 1", 5, "+="),
            ("g(x,", 0, "g(x,"),
            ("}", 0, "}"),
        ] {
            let chars: Vec<char> = line.chars().collect();
            assert_eq!(chars[super::expression(&chars, at, false)].iter().collect::<String>(), wanted);
        }
    }
}
