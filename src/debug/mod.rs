//! DWARF and unwind tables, repaired through the address map.
//!
//! Converting DWARF to a model and writing it out again would need every vendor extension to be
//! understood, and AMD's compiler uses many. So the tables are patched: each number that depends on
//! a code address is found and replaced, and all other bytes are copied.

mod compression;
mod cursor;
mod edits;
mod expression;
mod frame;
mod info;
mod line;
mod lists;
mod lookup;
mod moved_code;
mod pointer;
mod pool;
mod table;
mod unit;

pub use compression::{EncodedSection, ExpansionLimit};
use cursor::cannot_follow;
use expression::Expressions;
use foldhash::HashMap;
use frame::Flavor;
use info::Info;
use lists::Lists;
use pool::Pool;
use table::Table;

use crate::elf::{Draft, Object, RelocationTable};
use crate::error::Result;
use crate::layout::AddressMap;

/// Sections that describe code in a way that is not repaired, by the start of their names.
const CANNOT_FOLLOW: [(&str, &str); 6] = [
    (".gnu_debuglink", "the debug data lies in another file"),
    (".gnu_debugdata", "it holds a packed symbol table"),
    (".llvm_bb_addr_map", "block address maps are not repaired"),
    (".pseudo_probe", "sample profile probes are not repaired"),
    (".llvm.callgraph", "call graph sections are not repaired"),
    (".sframe", "SFrame unwind tables are not repaired"),
];

/// Updates every section that describes code, after the draft's code and symbols have moved.
pub fn repair(map: &AddressMap, draft: &mut Draft) -> Result<()> {
    refuse_what_cannot_follow(draft.object)?;
    let mut sections = Sections::new(draft.object, map);
    let mut tables = repair_dwarf(map, &mut sections)?;

    let mut frames = sections.all("eh_frame")?;
    for table in &mut frames {
        frame::repair(map, Flavor::Eh, table, draft)?;
    }
    if let Some(frames) = frames.first() {
        let mut search_table = sections.one("eh_frame_hdr")?;
        lookup::repair_search_table(map, &mut search_table, frames, draft)?;
        tables.push(search_table);
    }
    tables.extend(frames);
    for mut table in sections.all("debug_frame")? {
        frame::repair(map, Flavor::Debug, &mut table, draft)?;
        tables.push(table);
    }

    type Repair = fn(&AddressMap, &mut Table) -> Result<()>;
    let lookups: [(_, Repair); 3] = [
        ("debug_aranges", lookup::repair_aranges),
        ("gdb_index", lookup::repair_gdb_index),
        ("stack_sizes", lookup::repair_stack_sizes),
    ];
    for (name, repair) in lookups {
        for mut table in sections.all(name)? {
            repair(map, &mut table)?;
            tables.push(table);
        }
    }

    tables.extend(sections.others_tied_to_code()?);
    tables
        .into_iter()
        .try_for_each(|table| table.close(map, draft))
}

fn refuse_what_cannot_follow(object: &Object) -> Result<()> {
    for section in object.sections.iter().filter(|s| !s.data.is_empty()) {
        let is_it = |(name, _): &&(&str, _)| section.name.starts_with(name.as_bytes());
        if let Some((_, why)) = CANNOT_FOLLOW.iter().find(is_it) {
            return Err(cannot_follow(section.name, why));
        }
    }
    let dynamic = object
        .relocations()
        .filter(|(table, _)| table.applies_to.is_none());
    let holders = dynamic.filter_map(|(_, entry)| object.section_at(entry.offset));
    match holders
        .map(|index| &object.sections[index])
        .find(|s| s.describes_code())
    {
        Some(section) => Err(cannot_follow(section.name, "the loader relocates it")),
        None => Ok(()),
    }
}

/// Repairs the line tables, the units and all that those lead to.
fn repair_dwarf<'a>(map: &'a AddressMap, sections: &mut Sections<'a>) -> Result<Vec<Table<'a>>> {
    let mut line = sections.one("debug_line")?;
    line::repair(map, &mut line)?;
    let mut tables = sections.all("debug_info")?;
    tables.extend(sections.all("debug_types")?);
    if !tables.is_empty() {
        let info = Info {
            map,
            pool: Pool::new(sections.one("debug_addr")?),
            lists: [
                Lists::of_ranges(sections.one("debug_ranges")?),
                Lists::of_ranges(sections.one("debug_rnglists")?),
                Lists::of_locations(sections.one("debug_loc")?),
                Lists::of_locations(sections.one("debug_loclists")?),
            ],
            expressions: Expressions::new(map, sections.object),
        };
        let abbreviations = sections.one("debug_abbrev")?;
        let mut macros = sections.one("debug_macro")?;
        let others = info.repair(&mut tables, &abbreviations, &line, &mut macros)?;
        tables.extend(others.into_iter().chain([abbreviations, macros]));
    }
    tables.push(line);
    Ok(tables)
}

/// The sections that describe code and are not yet opened.
struct Sections<'a> {
    object: &'a Object<'a>,
    map: &'a AddressMap,
    indices: Vec<usize>,
    /// By the section that they apply to.
    relocations: HashMap<usize, Vec<&'a RelocationTable>>,
    allowance: ExpansionLimit,
}

impl<'a> Sections<'a> {
    fn new(object: &'a Object<'a>, map: &'a AddressMap) -> Self {
        let mut relocations = HashMap::<_, Vec<_>>::default();
        for table in &object.relocation_tables {
            if let Some(section) = table.applies_to {
                relocations.entry(section).or_default().push(table);
            }
        }
        let indices = (0..object.sections.len()).filter(|&index| {
            object.sections[index].describes_code() && !object.sections[index].data.is_empty()
        });
        Self {
            object,
            map,
            indices: indices.collect(),
            relocations,
            allowance: ExpansionLimit::for_file(object.bytes),
        }
    }

    fn open(&mut self, index: usize) -> Result<Table<'a>> {
        let relocations = self.relocations.remove(&index).unwrap_or_default();
        Table::open(
            self.object,
            index,
            relocations,
            self.map,
            &mut self.allowance,
        )
    }

    fn all(&mut self, name: &str) -> Result<Vec<Table<'a>>> {
        let sections = &self.object.sections;
        let has_name = |index: &mut usize| sections[*index].plain_name() == name.as_bytes();
        let found: Vec<_> = self.indices.extract_if(.., has_name).collect();
        found.into_iter().map(|index| self.open(index)).collect()
    }

    /// Opens a section that others hold offsets into. Its name must therefore be unique.
    fn one(&mut self, name: &'static str) -> Result<Table<'a>> {
        let mut tables = self.all(name)?;
        if tables.len() > 1 {
            let name = tables[0].input.cursor().section;
            return Err(cannot_follow(name, "several sections have that name"));
        }
        Ok(tables.pop().unwrap_or_else(|| Table::absent(name)))
    }

    /// The remaining sections that have relocations against code. Their format is unknown, so only
    /// those relocations are updated.
    fn others_tied_to_code(mut self) -> Result<Vec<Table<'a>>> {
        let object = self.object;
        let names_code = |table: &&RelocationTable| {
            let homes = table.entries.iter();
            let mut homes = homes.filter_map(|entry| object.symbol_of(table, entry)?.section);
            homes.any(|home| object.sections[home].is_code())
        };
        let mut indices = std::mem::take(&mut self.indices);
        indices.retain(|index| {
            self.relocations
                .get(index)
                .is_some_and(|t| t.iter().any(names_code))
        });
        indices.into_iter().map(|index| self.open(index)).collect()
    }
}
