//! The `{{input.name}}` placeholders of request templates.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    Text(&'a str),
    /// The name between the braces.
    Placeholder(&'a str),
}

/// Splits a template. Braces that hold anything but a name are text.
pub fn pieces(template: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    let (mut rest, mut searched) = (template, 0);
    while let Some(offset) = rest.get(searched..).and_then(|unsearched| unsearched.find("{{")) {
        let (text, candidate) = rest.split_at(searched + offset);
        if let Some((name, after)) = leading_placeholder(candidate) {
            pieces.extend([Piece::Text(text), Piece::Placeholder(name)]);
            (rest, searched) = (after, 0);
        } else {
            searched += offset + 1;
        }
    }
    pieces.push(Piece::Text(rest));
    pieces
}

fn leading_placeholder(text: &str) -> Option<(&str, &str)> {
    let inside = text.strip_prefix("{{")?.trim_start();
    let length = inside.find(|character: char| !character.is_ascii_alphanumeric() && !"_.".contains(character))?;
    let (name, after) = inside.split_at(length);
    Some((name, after.trim_start().strip_prefix("}}")?)).filter(|_| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::Piece::{Placeholder, Text};
    use super::*;

    #[test]
    fn only_a_name_between_double_braces_is_a_placeholder() {
        assert_eq!(pieces("é{{{ a.b_1\n}}}"), [Text("é{"), Placeholder("a.b_1"), Text("}")]);
        for text in ["", "{{}}", "{{a b}}", "{{a-b}}", "{{a}", "{{é}}", "{{"] {
            assert_eq!(pieces(text), [Text(text)]);
        }
    }
}
