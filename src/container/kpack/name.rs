//! The name under which AMD's reader looks for an archive on a `gfx1250-strict` GPU.
//!
//! A library names its archives by a pattern such as `../.kpack/blas_lib_@GFXARCH@.kpack`, and the
//! reader fills in the GPU. An archive that has gained strict entries thus needs a second name.

use memchr::{memmem, memrchr};

use crate::request::Request;

const SOURCE: &[u8] = b"gfx1250";
const STRICT: &[u8] = b"-strict";

/// The other path that the file at `path` must have after `request`, if it is a kpack archive whose
/// name holds `gfx1250` and the request retargets that to `gfx1250-strict`.
pub fn second_name(path: &[u8], request: &Request) -> Option<Vec<u8>> {
    let stem = path
        .strip_suffix(b".kpack")
        .filter(|_| request.retargets())?;
    let start = memrchr(b'/', stem).map_or(0, |slash| slash + 1);
    let (front, rest) =
        path.split_at(start + memmem::rfind(&stem[start..], SOURCE)? + SOURCE.len());
    let is_other_target = rest[0].is_ascii_alphanumeric() || rest.starts_with(STRICT);
    (!is_other_target).then(|| [front, STRICT, rest].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_archive_named_for_gfx1250_gets_one() {
        let request = |target: &str| Request::new("gfx1250".parse()?, target.parse()?);
        let (strict, a0) = (
            request("gfx1250-strict").unwrap(),
            request("gfx1250-a0").unwrap(),
        );
        #[rustfmt::skip]
        let names = [
            ("gfx1250/.kpack/blas_gfx1250.kpack", Some("gfx1250/.kpack/blas_gfx1250-strict.kpack")),
            ("a_gfx1250:xnack+.kpack", Some("a_gfx1250-strict:xnack+.kpack")),
            ("a_gfx1250-strict.kpack", None),
            ("a_gfx1250v0.kpack", None),
            ("gfx1250/a.kpack", None),
            ("a_gfx1250.co", None),
        ];
        for (name, second) in names {
            assert_eq!(second_name(name.as_bytes(), &strict), second.map(Vec::from));
            assert_eq!(second_name(name.as_bytes(), &a0), None);
        }
    }
}
