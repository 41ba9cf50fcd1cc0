//! The `RECORD` of a Python package: rows of a path, a SHA-256 and a size, in CSV.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

/// The folder that the paths in the file `name` count from, if that is a `RECORD`.
pub(super) fn root(name: &[u8]) -> Option<&[u8]> {
    let stem = name.strip_suffix(b".dist-info/RECORD")?;
    Some(&stem[..memchr::memrchr(b'/', stem).map_or(0, |slash| slash + 1)])
}

/// A row without its line ending.
pub(super) fn row(path: &[u8], sha256: &[u8], size: u64) -> Vec<u8> {
    let hash = format!("sha256={}", URL_SAFE_NO_PAD.encode(sha256));
    let mut writer = csv::Writer::from_writer(Vec::new());
    let written = writer.write_record([path, hash.as_bytes(), size.to_string().as_bytes()]);
    let mut row = written.ok().and(writer.into_inner().ok());
    row.as_mut().map(Vec::pop);
    row.expect("writing to memory does not fail")
}

/// `record` with each row that `new_row` gives for its path. All other rows keep their bytes.
pub(super) fn updated(record: &[u8], mut new_row: impl FnMut(&[u8]) -> Option<Vec<u8>>) -> Vec<u8> {
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .from_reader(record);
    let (mut output, mut fields, mut start) = (Vec::new(), csv::ByteRecord::new(), 0);
    while let Ok(true) = reader.read_byte_record(&mut fields) {
        let line = &record[start..reader.position().byte() as usize];
        start += line.len();
        // A row with no hash, such as the RECORD's own, promises nothing.
        let has_hash = fields.get(1).is_some_and(|hash| !hash.is_empty());
        match new_row(&fields[0]).filter(|_| has_hash) {
            Some(row) => {
                let ending = line.iter().rev().take_while(is_newline).count();
                output.extend(line.iter().take_while(is_newline));
                output.extend(row);
                output.extend(&line[line.len() - ending..]);
            }
            None => output.extend(line),
        }
    }
    output.extend(&record[start..]);
    output
}

pub(super) fn append(record: &mut Vec<u8>, row: &[u8]) {
    if record.last().is_some_and(|last| !is_newline(&last)) {
        record.push(b'\n');
    }
    record.extend(row);
    record.push(b'\n');
}

fn is_newline(byte: &&u8) -> bool {
    b"\r\n".contains(byte)
}
