//! Lays the code out again, as a linker would.
//!
//! The rules give edits. The layout adds pieces of its own, such as prologues, padding and islands.
//! Putting both in order gives the address map, and everything that refers to code is repaired
//! through that map. Nothing here knows why an edit was made.
//! `docs/internals/layout.md` explains the design.

mod address;
mod arrange;
mod corrections;
mod emit;
mod free_space;
mod island_places;
mod islands;
mod map;
mod obstacles;
mod padding;
mod piece;
mod placement;
mod relocations;
mod stubs;
mod symbols;
mod thunk_code;
mod thunks;

pub use address::{New, Old};
pub use map::{AddressMap, SectionMap, Span, SpanKind};
pub use placement::{PlacementOptions, needs_instructions};
pub use stubs::{STUB_SIZE, Stub};

use crate::elf::{Draft, Image};
use crate::error::Result;
use crate::program::Program;
use crate::report::Placement;
use crate::rules::EditPlan;
use crate::rules::entry::KernelEntry;
use arrange::Arrangement;
use relocations::StoredValue;
use thunks::Thunks;

/// All that is to be laid out.
#[derive(Clone, Copy)]
pub struct LayoutInput<'a> {
    pub program: &'a Program<'a>,
    pub plan: &'a EditPlan,
    pub entries: &'a [KernelEntry],
}

pub struct Layout<'a> {
    input: LayoutInput<'a>,
    pub placement: Placement,
    /// Why direct displacement was declined, if it was tried.
    pub declined: Option<String>,
    arrangement: Arrangement,
    /// The stub of each of the object's kernels, by the kernel's position.
    pub stubs: Vec<Option<Stub>>,
    pub thunks: Thunks,
    pools: Vec<stubs::StubPool>,
    stored_values: Vec<StoredValue>,
}

impl<'a> Layout<'a> {
    /// Decides where everything goes, and brings the draft's sections, symbols and relocations in
    /// line with that.
    pub fn new(
        input: LayoutInput<'a>,
        choice: PlacementOptions,
        draft: &mut Draft,
    ) -> Result<Self> {
        let placed = placement::choose(input, choice)?;
        let mut layout = Self {
            input,
            placement: placed.placement,
            declined: placed.declined,
            arrangement: placed.arrangement,
            stubs: vec![None; input.program.object.kernels.len()],
            thunks: placed.thunks,
            pools: Vec::new(),
            stored_values: Vec::new(),
        };
        layout.arrangement.place(input, draft);
        layout.thunks.place(input.program, draft);
        symbols::follow(layout.map(), &layout.thunks, draft);
        if placed.uses_stubs {
            obstacles::check_stubbed_entries(input)?;
            layout.place_stubs(draft, choice.names_stubs);
        }
        layout.stored_values = layout.follow_relocations(draft)?;
        Ok(layout)
    }

    pub fn map(&self) -> &AddressMap {
        &self.arrangement.map
    }

    pub fn moves_code(&self) -> bool {
        matches!(
            self.placement,
            Placement::Relayout | Placement::Displacement
        )
    }

    /// The new address of code or data.
    pub fn address_of(&self, old: Old) -> New {
        corrections::follow(self.input.program, self.map(), old)
    }

    /// The section and offset at which some data of the input's section `section` is now.
    pub fn home_of_data(&self, section: usize, old: Old) -> (usize, u64) {
        match (self.thunks.home_of(old), self.map().holding(old)) {
            (Some(home), _) => home,
            (None, Some(code)) => (section, self.address_of(old) - code.new.start),
            (None, None) => (
                section,
                old.0 - self.input.program.object.sections[section].address,
            ),
        }
    }

    /// A new address as other tools show it, given the old code address that it stands for.
    pub fn display_address(&self, old: Old, new: New) -> u64 {
        let section = self
            .map()
            .holding(old)
            .filter(|_| self.input.program.object.is_relocatable());
        new - section.map_or(New(0), |section| section.new.start)
    }

    pub fn into_map(self) -> AddressMap {
        self.arrangement.map
    }

    /// Where the waves of the kernel at a position now start.
    pub fn entry_of(&self, kernel: usize) -> New {
        let old = Old(self.input.program.object.kernels[kernel].entry);
        self.stubs[kernel]
            .as_ref()
            .map_or_else(|| self.map().start(old), |stub| stub.address)
    }

    /// Writes the code, the stubs, the thunks, and the fields in data that hold code addresses.
    pub fn write(&self, image: &mut Image) {
        emit::write_code(self.input, &self.arrangement, image);
        self.write_stubs(image);
        self.thunks.write(self.input.program, image);
        self.stored_values
            .iter()
            .for_each(|field| field.write(image));
    }
}
