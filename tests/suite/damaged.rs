//! Code objects that are damaged or past a limit are turned down with the cause.

use goblin::elf::Elf;
use hotswap_rewrite::Error;

use crate::support::main_request;

const SAMPLE: &[u8] = include_bytes!("../sample/stencil.co");

/// Fields of a section header.
const ADDRESS: usize = 16;
const OFFSET: usize = 24;
const SIZE: usize = 32;
const ALIGNMENT: usize = 48;

#[test]
fn a_bad_section_header_is_named() {
    let elf = Elf::parse(SAMPLE).unwrap();
    let index_of = |name| {
        let mut sections = elf.section_headers.iter();
        sections
            .position(|section| &elf.shdr_strtab[section.sh_name] == name)
            .unwrap()
    };
    let text = &elf.section_headers[index_of(".text")];
    for (section, field, value, cause) in [
        (".gnu.hash", OFFSET, 0, "overlaps the file's headers"),
        (
            ".gnu.hash",
            OFFSET,
            elf.header.e_phoff + 8,
            "overlaps the file's headers",
        ),
        (
            ".gnu.hash",
            OFFSET,
            elf.header.e_shoff,
            "overlaps the file's headers",
        ),
        (".gnu.hash", OFFSET, text.sh_offset, "overlap in the file"),
        (".gnu.hash", ADDRESS, text.sh_addr, "overlap in memory"),
        (".text", SIZE, 1 << 40, "lies outside the file"),
        (".text", ADDRESS, 1 << 48, "past the address limit"),
        (".text", ADDRESS, 1 << 40, "no PT_LOAD segment loads"),
        (".text", ADDRESS, text.sh_addr + 2, "no multiple of 4"),
        (".text", ALIGNMENT, 1 << 25, "no power of two to 16 MiB"),
        (".dynsym", SIZE, 25, "ends inside an entry"),
    ] {
        let mut bytes = SAMPLE.to_vec();
        let at = elf.header.e_shoff as usize + 64 * index_of(section) + field;
        bytes[at..at + 8].copy_from_slice(&value.to_le_bytes());
        let result = hotswap_rewrite::rewrite(&bytes, &main_request())
            .result
            .map(drop);
        let names_both = |why: &str| why.contains(section) && why.contains(cause);
        assert!(
            matches!(&result, Err(Error::Invalid(why)) if names_both(why)),
            "{cause}: {result:?}"
        );
    }
}
