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
    (!names_other_target(rest)).then(|| [front, STRICT, rest].concat())
}

/// `path` with each `gfx1250` from `start` on made `gfx1250-strict`, if there is any.
pub(in crate::container) fn strict_path(path: &[u8], start: usize) -> Option<Vec<u8>> {
    let ends = memmem::find_iter(&path[start..], SOURCE).map(|at| start + at + SOURCE.len());
    let (mut strict, mut done) = (Vec::new(), 0);
    for end in ends.filter(|&end| !names_other_target(&path[end..])) {
        strict.extend([&path[done..end], STRICT].concat());
        done = end;
    }
    (done > 0).then(|| [&strict, &path[done..]].concat())
}

/// Whether `rest`, which follows `gfx1250`, makes that the name of another GPU.
fn names_other_target(rest: &[u8]) -> bool {
    rest.first().is_some_and(u8::is_ascii_alphanumeric) || rest.starts_with(STRICT)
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
