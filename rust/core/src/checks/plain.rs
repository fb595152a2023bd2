//! Slow and obvious readers, which share no code with the real ones.

pub fn masked_crc(data: &[u8]) -> [u8; 4] {
    let step = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0x82F6_3B78);
    let crc = !data.iter().fold(u32::MAX, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), step));
    crc.rotate_right(15).wrapping_add(0xA282_EAD8).to_le_bytes()
}

/// The length in a valid header.
pub fn header(bytes: &[u8]) -> Option<usize> {
    let length = u64::from_le_bytes(*bytes.first_chunk()?);
    (length < 1 << 31 && bytes.get(8..12)? == masked_crc(&bytes[..8])).then_some(length as usize)
}

/// The payload of a valid record.
pub fn record(bytes: &[u8]) -> Option<&[u8]> {
    let (payload, rest) = bytes.get(12..)?.split_at_checked(header(bytes)?)?;
    (rest.get(..4)? == masked_crc(payload)).then_some(payload)
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let len = bytes.iter().take(10).position(|byte| *byte < 0x80)? + 1;
    Some(bytes.split_off(..len)?.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}

/// The encoded values of one field of a message.
pub fn field(message: &[u8], number: u64) -> Option<Vec<&[u8]>> {
    tagged(message, |tag| tag >> 3 == number)
}

/// The messages in one field. To protobuf, a number in their place is an unknown field.
pub fn messages(message: &[u8], number: u64) -> Option<Vec<&[u8]>> {
    tagged(message, |tag| tag == number << 3 | 2)
}

fn tagged(mut message: &[u8], is_wanted: impl Fn(u64) -> bool) -> Option<Vec<&[u8]>> {
    let mut values = Vec::new();
    while !message.is_empty() {
        let tag = varint(&mut message)?;
        let len = match tag & 7 {
            0 => message.iter().position(|byte| *byte < 0x80)? + 1,
            1 => 8,
            2 => varint(&mut message)?.try_into().ok()?,
            5 => 4,
            _ => return None,
        };
        let value = message.split_off(..len)?;
        values.extend(is_wanted(tag).then_some(value));
    }
    Some(values)
}

/// The values of a field in all of `messages`, as protobuf merges them.
pub fn merged<'a>(messages: &[&'a [u8]], number: u64) -> Option<Vec<&'a [u8]>> {
    Some(messages.iter().map(|message| field(message, number)).collect::<Option<Vec<_>>>()?.concat())
}

pub fn varints(runs: &[&[u8]]) -> Option<Vec<u64>> {
    let mut values = Vec::new();
    for mut run in runs.iter().copied() {
        while !run.is_empty() {
            values.push(varint(&mut run)?);
        }
    }
    Some(values)
}

/// The value of the last entry that has `key`, among `entries`.
pub fn look_up<'a>(entries: &[&'a [u8]], key: &[u8]) -> Option<Vec<&'a [u8]>> {
    let has_key = |entry: &&&[u8]| field(entry, 1).is_some_and(|keys| keys.last().copied().unwrap_or_default() == key);
    entries.iter().rfind(has_key).map_or(Some(Vec::new()), |entry| field(entry, 2))
}
