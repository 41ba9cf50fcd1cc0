//! Both versions of the sections that describe code, expanded and relocated.

use std::borrow::Cow;

use super::Number;
use super::addresses::AddressChecker;
use super::relocations::{self, Link};
use crate::debug::{EncodedSection, ExpansionLimit};
use crate::verify::file::RawElf;
use crate::verify::{Check, Versions, ensure};

/// The sections that are always walked, and those that are walked only if the object has units.
const WALKED: [&str; 9] = [
    "debug_aranges",
    "debug_frame",
    "debug_info",
    "debug_line",
    "debug_types",
    "eh_frame",
    "eh_frame_hdr",
    "gdb_index",
    "stack_sizes",
];
const WALKED_FOR_UNITS: [&str; 7] = [
    "debug_abbrev",
    "debug_addr",
    "debug_loc",
    "debug_loclists",
    "debug_macro",
    "debug_ranges",
    "debug_rnglists",
];

#[derive(Default)]
pub struct SectionVersion<'a> {
    pub data: Cow<'a, [u8]>,
    /// By offset.
    pub links: Vec<Link>,
}

#[derive(Default)]
pub struct SectionVersions<'a> {
    /// The name that messages show.
    pub name: String,
    pub plain_name: &'a [u8],
    pub address: Number,
    pub old: SectionVersion<'a>,
    pub new: SectionVersion<'a>,
}

/// Leaves out the sections that need no walk and are plainly the same, without expanding them.
pub fn read<'a>(
    versions: &Versions<'a>,
    addresses: &AddressChecker,
) -> Check<Vec<SectionVersions<'a>>> {
    let object = versions.old;
    let files = [&versions.old_file, &versions.new_file];
    let sections = || {
        let all = object.sections.iter().enumerate();
        all.filter(|(_, section)| section.describes_code())
    };
    let is_among = |names: &[&str], name: &[u8]| names.iter().any(|own| own.as_bytes() == name);
    let has_units = sections().any(|(_, section)| {
        is_among(&["debug_info", "debug_types"], section.plain_name()) && !section.data.is_empty()
    });
    let [mut old_links, mut new_links] = [
        relocations::read(files[0], object, |index| addresses.of_section(index).old)?,
        relocations::read(files[1], object, |index| addresses.of_section(index).new)?,
    ];
    let mut allowances = files.map(|file| ExpansionLimit::for_file(file.bytes));
    let mut found = Vec::new();
    for (index, section) in sections() {
        let (name, plain_name) = (files[0].name(index), section.plain_name());
        let [before, after] = files.map(|file| &file.sections[index]);
        // Only an unwind table can outgrow its place in memory.
        ensure!(
            before.sh_addr == after.sh_addr || plain_name.starts_with(b"eh_frame"),
            "{name} moved"
        );
        let [old_links, new_links] =
            [&mut old_links, &mut new_links].map(|links| links.remove(&index).unwrap_or_default());
        let is_walked = !section.data.is_empty()
            && (is_among(&WALKED, plain_name)
                || has_units && is_among(&WALKED_FOR_UNITS, plain_name));
        if !is_walked
            && files[0].data(index) == files[1].data(index)
            && old_links == new_links
            && (section.data.is_empty() || !old_links.iter().any(|link| link.is_to_code))
        {
            continue;
        }
        let read =
            |file: &RawElf<'a>, links: Vec<Link>, allowance: &mut ExpansionLimit| -> Check<_> {
                let flags = file.sections[index].sh_flags;
                let mut data = EncodedSection::parse(section.name, flags, file.data(index))
                    .and_then(|stored| stored.expand(allowance))
                    .map_err(|error| error.to_string())?;
                for link in links.iter().filter(|_| file.is_relocatable()) {
                    link.store(data.to_mut(), link.target);
                }
                Ok(SectionVersion { data, links })
            };
        found.push(SectionVersions {
            name,
            plain_name,
            address: addresses.of_section(index),
            old: read(files[0], old_links, &mut allowances[0])?,
            new: read(files[1], new_links, &mut allowances[1])?,
        });
    }
    Ok(found)
}
