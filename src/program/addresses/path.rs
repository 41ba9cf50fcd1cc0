//! What a walk knows about the registers on one path.

/// A place that holds 32 bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Location {
    Sgpr(u8),
    /// A VGPR by its physical number, and one of its lanes.
    Lane(u16, u8),
}

/// What a location is known to hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Known {
    Constant(u32),
    /// The low half of a pointer.
    Low(Pointer),
    /// The high half of any pointer; the low half says which.
    High,
}

/// An address that comes from the PC value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Pointer {
    pub address: u64,
    /// Whether something was added that is known only at run time.
    pub is_indexed: bool,
    /// A position in [`Walk::sums`](super::Walk::sums).
    pub sum: usize,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Scc {
    Unknown,
    Known(bool),
    /// The carry of the instruction at `at`, which adds `addend` to the low half of `base` and
    /// writes the SGPR `low`.
    Carry {
        at: u64,
        low: u8,
        base: Pointer,
        addend: u32,
        subtracts: bool,
        /// Whether the addend is a constant operand, which can be replaced.
        is_patchable: bool,
    },
}

#[derive(Clone)]
pub(super) struct WalkState {
    pub address: u64,
    pub contents: Vec<(Location, Known)>,
    pub scc: Scc,
    /// The VGPR bank mode, if it is known.
    pub mode: Option<u8>,
    /// Whether this is the only way here from the origin.
    pub is_exclusive: bool,
    pub has_branched: bool,
}

impl WalkState {
    pub fn new(address: u64, mode: Option<u8>) -> Self {
        Self {
            address,
            contents: Vec::new(),
            scc: Scc::Unknown,
            mode,
            is_exclusive: true,
            has_branched: false,
        }
    }

    pub fn get(&self, location: Location) -> Option<Known> {
        let held = self.contents.iter().find(|(held, _)| *held == location);
        held.map(|&(_, content)| content)
    }

    pub fn set(&mut self, location: Location, content: Option<Known>) {
        self.contents.retain(|(held, _)| *held != location);
        self.contents
            .extend(content.map(|content| (location, content)));
    }

    pub fn pointers(&self) -> impl Iterator<Item = (Location, Pointer)> {
        self.contents
            .iter()
            .filter_map(|&(location, content)| match content {
                Known::Low(pointer) => Some((location, pointer)),
                _ => None,
            })
    }

    /// Forgets what holds on this path alone, at a place where others may join it. Without its
    /// constants, a loop is not unrolled either.
    pub fn generalise(&mut self) {
        self.is_exclusive = false;
        self.scc = Scc::Unknown;
        self.contents
            .retain(|(_, content)| !matches!(content, Known::Constant(_)));
    }
}
