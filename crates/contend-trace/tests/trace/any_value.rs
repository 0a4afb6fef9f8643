//! Rolls a value of any type that the file can hold, so that a new kind of record is tested without new code here.

use serde::de::value::{Error, U32Deserializer};
use serde::de::{DeserializeOwned, DeserializeSeed, EnumAccess, SeqAccess, VariantAccess, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use super::Dice;

impl Dice<'_> {
    pub(super) fn any<T: DeserializeOwned>(&mut self) -> T {
        T::deserialize(self).expect("every type of the file can be rolled")
    }
}

macro_rules! rolled {
    ($($method:ident: $visit:ident($roll:expr),)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit($roll(self))
        }
    )*};
}

type Names = &'static [&'static str];

impl<'de> Deserializer<'de> for &mut Dice<'_> {
    type Error = Error;

    rolled! {
        deserialize_bool: visit_bool(Dice::flag),
        deserialize_u8: visit_u8(|dice: &mut Dice| dice.id() as u8),
        deserialize_u16: visit_u16(|dice: &mut Dice| dice.id() as u16),
        deserialize_u32: visit_u32(Dice::id),
        deserialize_i32: visit_i32(|dice: &mut Dice| dice.id() as i32),
        deserialize_u64: visit_u64(Dice::key_or_number),
        deserialize_i64: visit_i64(|dice: &mut Dice| dice.key_or_number() as i64),
        deserialize_f32: visit_f64(Dice::share),
        deserialize_f64: visit_f64(Dice::share),
        deserialize_string: visit_string(Dice::name),
        deserialize_byte_buf: visit_byte_buf(|dice: &mut Dice| dice.list(Dice::byte)),
    }

    forward_to_deserialize_any!(i8 i16 char str bytes unit unit_struct map identifier ignored_any);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.below(4) > 0 { visitor.visit_some(self) } else { visitor.visit_none() }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let length = self.below(6);
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(Several(self, length))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, length: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, fields: Names, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(fields.len(), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, variants: Names, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_enum(Several(self, variants.len()))
    }
}

/// So many elements that are still to come, or so many variants to choose from.
struct Several<'a, 'b>(&'a mut Dice<'b>, usize);

impl<'de> SeqAccess<'de> for Several<'_, '_> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Error> {
        let Some(left) = self.1.checked_sub(1) else { return Ok(None) };
        self.1 = left;
        seed.deserialize(&mut *self.0).map(Some)
    }
}

impl<'de> EnumAccess<'de> for Several<'_, '_> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<(T::Value, Self), Error> {
        Ok((seed.deserialize(U32Deserializer::new(self.0.below(self.1) as u32))?, self))
    }
}

impl<'de> VariantAccess<'de> for Several<'_, '_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value, Error> {
        seed.deserialize(self.0)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Error> {
        self.0.deserialize_tuple(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: Names, visitor: V) -> Result<V::Value, Error> {
        self.0.deserialize_tuple(fields.len(), visitor)
    }
}
