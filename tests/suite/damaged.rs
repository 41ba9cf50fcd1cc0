//! Code objects that are damaged or past a limit are turned down with the cause.

use goblin::elf::Elf;
use goblin::elf::section_header::{SHF_ALLOC, SHT_RELA};
use hotswap_rewrite::{EntryPlacement, Error};

use crate::support::main_request;

const SAMPLE: &[u8] = include_bytes!("../sample/stencil.co");

/// Fields of a section header.
const TYPE: usize = 4;
const FLAGS: usize = 8;
const ADDRESS: usize = 16;
const OFFSET: usize = 24;
const SIZE: usize = 32;
const ALIGNMENT: usize = 48;

fn index_of(elf: &Elf, name: &str) -> usize {
    let mut sections = elf.section_headers.iter();
    (sections.position(|section| &elf.shdr_strtab[section.sh_name] == name)).unwrap()
}

fn rewrite(bytes: &[u8]) -> Result<Option<Vec<u8>>, Error> {
    hotswap_rewrite::rewrite(bytes, &main_request()).result
}

#[test]
fn a_bad_section_header_is_named() {
    let elf = Elf::parse(SAMPLE).unwrap();
    let text = &elf.section_headers[index_of(&elf, ".text")];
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
        let at = elf.header.e_shoff as usize + 64 * index_of(&elf, section) + field;
        bytes[at..at + 8].copy_from_slice(&value.to_le_bytes());
        let result = rewrite(&bytes).map(drop);
        let names_both = |why: &str| why.contains(section) && why.contains(cause);
        assert!(
            matches!(&result, Err(Error::Invalid(why)) if names_both(why)),
            "{cause}: {result:?}"
        );
    }
}

#[test]
fn a_descriptor_whose_symbols_disagree_on_its_section_is_named() {
    let elf = Elf::parse(SAMPLE).unwrap();
    let mut symbols = elf.syms.iter();
    let index = symbols.position(|symbol| elf.strtab[symbol.st_name].ends_with(".kd"));
    let table = elf.section_headers[index_of(&elf, ".symtab")].sh_offset as usize;
    let mut bytes = SAMPLE.to_vec();
    bytes[table + 24 * index.unwrap() + 6] = index_of(&elf, ".text") as u8;
    let result = rewrite(&bytes).map(drop);
    assert!(
        matches!(&result, Err(Error::Invalid(why)) if why.contains("outside its section")),
        "{result:?}"
    );
}

#[test]
fn a_loaded_symbol_table_gets_no_stub_symbols() {
    let elf = Elf::parse(SAMPLE).unwrap();
    let index = index_of(&elf, ".symtab");
    let header = elf.header.e_shoff as usize + 64 * index;
    let mut bytes = SAMPLE.to_vec();
    for (field, value) in [(FLAGS, u64::from(SHF_ALLOC)), (SIZE, 0)] {
        bytes[header + field..][..8].copy_from_slice(&value.to_le_bytes());
    }
    let mut request = main_request();
    request.entry_placement = Some(EntryPlacement::Stub);
    let output = hotswap_rewrite::rewrite(&bytes, &request).result;
    let output = output.unwrap().unwrap();
    let sections = Elf::parse(&output).unwrap().section_headers;
    assert_eq!(sections.len(), elf.section_headers.len() + 1);
    assert_eq!(sections[index].sh_size, 0);
}

#[test]
fn an_empty_table_inside_another_section_stays_there() {
    let elf = Elf::parse(SAMPLE).unwrap();
    let address = elf.section_headers[index_of(&elf, ".rodata")].sh_addr + 8;
    let index = index_of(&elf, ".gnu.hash");
    let header = elf.header.e_shoff as usize + 64 * index;
    let mut bytes = SAMPLE.to_vec();
    bytes[header + TYPE..][..4].copy_from_slice(&SHT_RELA.to_le_bytes());
    for (field, value) in [(ADDRESS, address), (SIZE, 0)] {
        bytes[header + field..][..8].copy_from_slice(&value.to_le_bytes());
    }
    let output = rewrite(&bytes).unwrap().unwrap();
    let sections = Elf::parse(&output).unwrap().section_headers;
    assert_eq!(sections[index].sh_addr, address);
}
