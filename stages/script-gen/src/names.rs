//! Symbol names as a programmer writes them.

use cpp_demangle::{DemangleOptions, Symbol};

/// Demangles a symbol to its qualified name, without parameters, template arguments or the
/// compiler's suffixes.
pub(crate) fn readable(symbol: &str) -> String {
    let symbol = symbol.split(['.', '@']).next().unwrap_or(symbol);
    // A thunk only adjusts `this`. Its symbol has one or two offsets before that of its function.
    let offsets = ["_ZTh", "_ZTv"].iter().position(|it| symbol.starts_with(it));
    if let Some(function) = offsets.and_then(|it| symbol[1..].splitn(it + 2, '_').nth(it + 1)) {
        return readable(&format!("_Z{function}"));
    }
    let options = DemangleOptions::new().no_params().no_return_type();
    // Only a symbol that starts with `_Z` is demangled, since a short C name such as `f` is also
    // the mangling of a type.
    let mangled = Some(symbol).filter(|symbol| symbol.starts_with("_Z"));
    match mangled.and_then(|symbol| Symbol::new(symbol).ok()?.demangle(&options).ok()) {
        Some(name) => simplify(&name.replace("(anonymous namespace)::", "")),
        None => symbol.to_owned(),
    }
}

/// Whether the name is reserved for the compiler and the standard library.
pub(crate) fn is_reserved(name: &str) -> bool {
    matches!(name.as_bytes(), [b'_', b'_' | b'A'..=b'Z', ..]) || name.starts_with("_vptr")
}

/// Drops whatever stands in brackets, except in the name of an operator.
fn simplify(name: &str) -> String {
    let mut simple = String::new();
    let mut depth = 0;
    let mut rest = name;
    while let Some(character) = rest.chars().next() {
        let mut length = character.len_utf8();
        if depth == 0 && simple.ends_with("operator") && "<>([-".contains(character) {
            let operators = ["<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "()", "[]"];
            length = operators.iter().find(|it| rest.starts_with(**it)).map_or(1, |it| it.len());
            simple.push_str(&rest[..length]);
        } else if "<([".contains(character) {
            depth += 1;
        } else if ">)]".contains(character) {
            depth -= 1;
        } else if depth == 0 {
            simple.push(character);
        }
        rest = &rest[length..];
    }
    let simple = simple.replace(" const::", "::");
    let qualifiers = [" &&", " &", " const"];
    qualifiers.iter().fold(simple.trim_end(), |name, it| name.trim_end_matches(it)).to_owned()
}

#[cfg(test)]
mod tests {
    use super::readable;

    #[test]
    fn names_lose_all_but_their_scopes() {
        for (symbol, name) in [
            ("f", "f"),
            ("parse.part.0", "parse"),
            ("_ZNK3geo3BoxIiE4areaEv", "geo::Box::area"),
            ("_ZN12_GLOBAL__N_15twiceEi", "twice"),
            ("_Z4nameB5cxx11v", "name"),
            ("_ZNK3BoxltERKS_", "Box::operator<"),
            ("_ZNKR3BoxdeEv", "Box::operator*"),
            ("_ZNO3BoxanES_", "Box::operator&"),
            ("_ZN3BoxclEi", "Box::operator()"),
            ("_ZThn16_N4shop1C5otherEv", "shop::C::other"),
            ("_ZTv0_n24_N4Leaf6on_endEv", "Leaf::on_end"),
            ("_Z3maxIiET_S0_S0_", "max"),
            ("_ZZ4mainENKUliE_clEi", "main::{lambda#1}::operator()"),
        ] {
            assert_eq!(readable(symbol), name);
        }
    }
}
