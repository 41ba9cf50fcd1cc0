//! Reads MessagePack in place. Each value knows where it lies, so that a new one can be spliced in
//! and every other byte stays as the producer wrote it.

use std::ops::Range;

use rmp::{Marker, decode};

/// One whole value of any type, still encoded.
#[derive(Debug, Clone, Copy)]
pub struct EncodedValue<'a> {
    bytes: &'a [u8],
    start: usize,
}

/// Yields values that follow one another, until the bytes end or are damaged.
pub struct Reader<'a> {
    rest: &'a [u8],
    end: usize,
}

impl<'a> Reader<'a> {
    /// Reads `bytes`, whose first has the position `start`.
    pub fn new(bytes: &'a [u8], start: usize) -> Self {
        Self {
            rest: bytes,
            end: start + bytes.len(),
        }
    }

    pub fn offset(&self) -> usize {
        self.end - self.rest.len()
    }

    /// Steps into a map, and returns the number of its keys.
    pub fn enter_map(&mut self) -> Option<u32> {
        decode::read_map_len(&mut self.rest).ok()
    }

    /// Steps into an array, and returns its length.
    pub fn enter_array(&mut self) -> Option<u32> {
        decode::read_array_len(&mut self.rest).ok()
    }
}

impl<'a> Iterator for Reader<'a> {
    type Item = EncodedValue<'a>;

    #[inline]
    fn next(&mut self) -> Option<EncodedValue<'a>> {
        let start = self.offset();
        let bytes = self.rest.split_off(..value_size(self.rest)?)?;
        Some(EncodedValue { bytes, start })
    }
}

impl<'a> EncodedValue<'a> {
    pub fn range(self) -> Range<usize> {
        self.start..self.start + self.bytes.len()
    }

    #[inline]
    pub fn text(mut self) -> Option<&'a [u8]> {
        decode::read_str_len(&mut self.bytes).ok()?;
        Some(self.bytes)
    }

    pub fn integer(mut self) -> Option<u64> {
        decode::read_int(&mut self.bytes).ok()
    }

    /// The items, if this is an array.
    pub fn items(self) -> Option<Reader<'a>> {
        let mut reader = Reader::new(self.bytes, self.start);
        reader.enter_array().map(|_| reader)
    }

    /// The keys and values, if this is a map.
    pub fn entries(self) -> Option<impl Iterator<Item = (Self, Self)>> {
        let mut reader = Reader::new(self.bytes, self.start);
        reader.enter_map()?;
        Some(std::iter::from_fn(move || reader.next().zip(reader.next())))
    }

    /// The value of `key`, if this is a map that has it.
    pub fn get(self, key: &str) -> Option<Self> {
        let is_it = |entry: &(Self, Self)| entry.0.text() == Some(key.as_bytes());
        self.entries()?.find(is_it).map(|entry| entry.1)
    }
}

/// The shortest encoding of a number.
pub fn encode(number: u64) -> Vec<u8> {
    let mut bytes = rmp::encode::ByteBuf::new();
    let Ok(_) = rmp::encode::write_uint(&mut bytes, number);
    bytes.into_vec()
}

/// The shortest encoding of a string.
pub fn encode_text(text: &[u8]) -> Vec<u8> {
    let mut header = rmp::encode::ByteBuf::new();
    let Ok(_) = rmp::encode::write_str_len(&mut header, text.len() as u32);
    [header.as_slice(), text].concat()
}

/// The size of the first value. It counts the values still to come, so nesting costs nothing.
/// `rmp::decode::MessageLen` would do, but panics on extension types.
#[inline]
fn value_size(bytes: &[u8]) -> Option<usize> {
    let (mut rest, mut pending) = (bytes, 1u64);
    while pending > 0 {
        let marker = Marker::from_u8(*rest.split_off_first()?);
        // Most values are keys, and a test is quicker than the jump below.
        if let Marker::FixStr(size) = marker {
            (rest, pending) = (rest.get(size.into()..)?, pending - 1);
            continue;
        }
        let mut length = |size: usize| {
            let digits = rest.split_off(..size)?.iter();
            Some(digits.fold(0, |length, &digit| length << 8 | u64::from(digit)))
        };
        let (payload, members) = match marker {
            Marker::FixPos(_) | Marker::FixNeg(_) => (0, 0),
            Marker::Null | Marker::True | Marker::False => (0, 0),
            Marker::U8 | Marker::I8 => (1, 0),
            Marker::U16 | Marker::I16 | Marker::FixExt1 => (2, 0),
            Marker::U32 | Marker::I32 | Marker::F32 => (4, 0),
            Marker::U64 | Marker::I64 | Marker::F64 => (8, 0),
            Marker::FixStr(size) => (size.into(), 0),
            Marker::Str8 | Marker::Bin8 => (length(1)?, 0),
            Marker::Str16 | Marker::Bin16 => (length(2)?, 0),
            Marker::Str32 | Marker::Bin32 => (length(4)?, 0),
            Marker::FixExt2 => (3, 0),
            Marker::FixExt4 => (5, 0),
            Marker::FixExt8 => (9, 0),
            Marker::FixExt16 => (17, 0),
            Marker::Ext8 => (length(1)? + 1, 0),
            Marker::Ext16 => (length(2)? + 1, 0),
            Marker::Ext32 => (length(4)? + 1, 0),
            Marker::FixArray(count) => (0, count.into()),
            Marker::Array16 => (0, length(2)?),
            Marker::Array32 => (0, length(4)?),
            Marker::FixMap(count) => (0, 2 * u64::from(count)),
            Marker::Map16 => (0, 2 * length(2)?),
            Marker::Map32 => (0, 2 * length(4)?),
            Marker::Reserved => return None,
        };
        rest = rest.get(payload as usize..)?;
        pending = pending.checked_add(members)? - 1;
    }
    Some(bytes.len() - rest.len())
}

#[cfg(test)]
mod tests {
    use rmpv::Value;

    use super::value_size;

    #[test]
    fn every_kind_of_value_is_stepped_over() {
        let mut values = vec![Value::Nil, true.into(), 1.5f32.into(), 0.1f64.into()];
        values.extend((0..63).flat_map(|n| [Value::from(1i64 << n), Value::from(-1i64 << n)]));
        for size in [0, 1, 2, 3, 4, 8, 16, 40, 300, 70_000] {
            values.push("a".repeat(size).into());
            values.push(Value::Binary(vec![0xc1; size]));
            values.push(Value::Ext(7, vec![0xc1; size]));
            values.push(Value::Array(vec![300.into(); size]));
            values.push(Value::Map(vec![("key".into(), Value::Nil); size]));
        }
        values.push(Value::Array(values.clone()));
        for value in values {
            let mut bytes = Vec::new();
            rmpv::encode::write_value(&mut bytes, &value).unwrap();
            let size = bytes.len();
            assert_eq!(value_size(&bytes[..size - 1]), None);
            bytes.push(0);
            assert_eq!(value_size(&bytes), Some(size));
        }
    }
}
