//! Describes how a type is stored, by watching what its `Deserialize` asks for.
//!
//! Types are numbered in order of first sight, so one can be renamed freely. The names of fields
//! and variants count, since `whybroke show --json` prints them. serde-reflection does the like,
//! but it knows a type by its bare name, which mixes up the instances of `Sides<T>`.

use std::any::type_name;

use serde::de::value::{Error, U32Deserializer};
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};

/// One line for each struct, and for each variant of each enum.
pub(crate) fn shape_of<T: DeserializeOwned>() -> String {
    let mut walk = Walk::default();
    // Each pass takes one variant of each enum that it meets.
    while walk.types.is_empty() || walk.types.iter().any(|it| it.variants.contains(&None)) {
        T::deserialize(&mut walk).unwrap();
    }
    let lines = walk.types.iter().enumerate().flat_map(|(number, known)| {
        known.variants.iter().flatten().map(move |variant| format!("#{number} {variant}\n"))
    });
    lines.collect()
}

#[derive(Default)]
struct Walk {
    types: Vec<Known>,
    /// The types whose values are being made, outermost first.
    open: Vec<usize>,
    /// Whether a type has come to itself. The smallest value then ends the recursion.
    is_recursing: bool,
    /// The description of the innermost open type, so far.
    text: String,
}

struct Known {
    name: &'static str,
    /// A struct has one.
    variants: Vec<Option<String>>,
    visits: usize,
}

impl Walk {
    /// Has `make` build one of the variants of `T`, each in its turn.
    fn named<T>(&mut self, variants: usize, make: impl FnOnce(&mut Walk, usize) -> T) -> T {
        let name = type_name::<T>();
        let number = self.types.iter().position(|it| it.name == name).unwrap_or_else(|| {
            self.types.push(Known { name, variants: vec![None; variants], visits: 0 });
            self.types.len() - 1
        });
        let outer = format!("{} #{number}", std::mem::take(&mut self.text));
        let was_recursing = self.is_recursing;
        self.is_recursing |= self.open.contains(&number);
        let variant = if self.is_recursing { 0 } else { self.types[number].visits % variants };
        self.open.push(number);
        let value = make(self, variant);
        self.open.pop();
        let text = std::mem::replace(&mut self.text, outer);
        if !self.is_recursing {
            self.types[number].variants[variant] = Some(text.trim().to_owned());
            self.types[number].visits += 1;
        }
        self.is_recursing = was_recursing;
        value
    }

    /// Has `make` take up to `count` values, which are described between brackets.
    fn group<T>(&mut self, label: &str, count: usize, make: impl FnOnce(Values) -> T) -> T {
        self.text += &format!(" {label}(");
        let value = make(Values { walk: self, left: count, fields: &[] });
        self.text += " )";
        value
    }

    fn sample_size(&self) -> usize {
        usize::from(!self.is_recursing)
    }
}

macro_rules! primitives {
    ($($method:ident $visit:ident $label:literal;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.text += concat!(" ", $label);
            visitor.$visit(Default::default())
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Walk {
    type Error = Error;

    primitives! {
        deserialize_bool visit_bool "bool";
        deserialize_i8 visit_i8 "i8";
        deserialize_i16 visit_i16 "i16";
        deserialize_i32 visit_i32 "i32";
        deserialize_i64 visit_i64 "i64";
        deserialize_i128 visit_i128 "i128";
        deserialize_u8 visit_u8 "u8";
        deserialize_u16 visit_u16 "u16";
        deserialize_u32 visit_u32 "u32";
        deserialize_u64 visit_u64 "u64";
        deserialize_u128 visit_u128 "u128";
        deserialize_f32 visit_f32 "f32";
        deserialize_f64 visit_f64 "f64";
        deserialize_char visit_char "char";
        deserialize_str visit_str "str";
        deserialize_string visit_str "str";
        deserialize_bytes visit_bytes "bytes";
        deserialize_byte_buf visit_bytes "bytes";
    }

    serde::forward_to_deserialize_any!(unit unit_struct identifier ignored_any);

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        panic!("{} is not of a shape that artifacts use", type_name::<V::Value>())
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.group("option", self.sample_size(), |values| match values.left {
            0 => visitor.visit_none(),
            _ => visitor.visit_some(values.walk),
        })
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.group("list", self.sample_size(), |values| visitor.visit_seq(values))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.group("map", self.sample_size(), |values| visitor.visit_map(values))
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        size: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.tuple_variant(size, visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.named(1, |walk, _| visitor.visit_newtype_struct(walk))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        size: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.named(1, |walk, _| walk.tuple_variant(size, visitor))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.named(1, |walk, _| walk.struct_variant(fields, visitor))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.named(variants.len(), |walk, index| {
            walk.text += &format!("{index} {}", variants[index]);
            visitor.visit_enum(Variant(walk, index as u32))
        })
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

type Names = &'static [&'static str];

struct Values<'w> {
    walk: &'w mut Walk,
    left: usize,
    fields: Names,
}

impl<'de> SeqAccess<'de> for Values<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        if let Some(field) = self.fields.split_off_first() {
            self.walk.text += &format!(" {field}:");
        }
        seed.deserialize(&mut *self.walk).map(Some)
    }
}

impl<'de> MapAccess<'de> for Values<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(&mut *self.walk)
    }
}

struct Variant<'w>(&'w mut Walk, u32);

impl<'de, 'w> EnumAccess<'de> for Variant<'w> {
    type Error = Error;
    type Variant = &'w mut Walk;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, &'w mut Walk), Error> {
        Ok((seed.deserialize(U32Deserializer::new(self.1))?, self.0))
    }
}

impl<'de> VariantAccess<'de> for &mut Walk {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, size: usize, visitor: V) -> Result<V::Value, Error> {
        self.group("", size, |values| visitor.visit_seq(values))
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: Names, visitor: V) -> Result<V::Value, Error> {
        self.group("", fields.len(), |values| visitor.visit_seq(Values { fields, ..values }))
    }
}

mod tests {
    use serde::Deserialize;

    #[derive(Deserialize)]
    #[expect(dead_code)]
    enum Tree {
        Leaf(Option<Result<u8, String>>),
        Fork { children: Vec<Tree> },
    }

    #[test]
    fn a_shape_has_each_variant_of_each_nested_enum() {
        let shape = "#0 0 Leaf option( #1 )\n#0 1 Fork ( children: list( #0 ) )\n#1 0 Ok u8\n#1 1 Err str\n";
        assert_eq!(super::shape_of::<Tree>(), shape);
    }
}
