//! Matches the tags of XML that is too large, too deep or too broken for its grammar.

use memchr::memmem;

use crate::tree::{NodeRole, SyntaxTree};

/// Markup that holds no tags, by how it starts and ends.
const OPAQUE: [(&[u8], &[u8]); 4] =
    [(b"<!--", b"-->"), (b"<![CDATA[", b"]]>"), (b"<?", b"?>"), (b"<!", b">")];

const ELEMENT: u16 = 0;
const OTHER: u16 = 1;

pub struct Markup {
    pub tree: SyntaxTree,
    /// The most tags that are open at once.
    pub depth: usize,
}

pub fn markup(text: &[u8]) -> Markup {
    let (mut tree, mut depth) = (SyntaxTree::default(), 0);
    let mut open = Vec::new();
    let mut start = 0;
    while start < text.len() {
        let rest = &text[start..];
        let opaque = OPAQUE.iter().find(|(opener, _)| rest.starts_with(opener));
        let length = if rest[0] == b'<' {
            let closer = opaque.map_or(&b">"[..], |(_, closer)| closer);
            memmem::find(rest, closer).map_or(rest.len(), |at| at + closer.len())
        } else {
            memchr::memchr(b'<', rest).unwrap_or(rest.len())
        };
        let (piece, end) = (&rest[..length], start + length);
        if let Some((start, first)) = open.pop_if(|_| piece.starts_with(b"</")) {
            tree.push(start..end, first, ELEMENT, NodeRole::Liftable);
        } else if matches!(piece, [b'<', .., last, b'>'] if *last != b'/') && opaque.is_none() {
            open.push((start, tree.len()));
            depth = depth.max(open.len());
        } else {
            tree.push(start..end, tree.len(), OTHER, NodeRole::Removable);
        }
        start = end;
    }
    tree.push(0..text.len(), 0, OTHER, NodeRole::Removable);
    Markup { tree, depth }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_in_comments_do_not_count() {
        let text = "<?xml?><a x='1'><!-- <b> --><c/><d>e</d></a>f<g";
        let Markup { tree, depth } = markup(text.as_bytes());
        let top = tree.children(tree.root().unwrap());
        let top: Vec<&str> = top.iter().map(|&node| &text[tree.range(node)]).collect();
        assert_eq!(top, ["<?xml?>", "<a x='1'><!-- <b> --><c/><d>e</d></a>", "f", "<g"]);
        assert_eq!(depth, 2);
    }
}
