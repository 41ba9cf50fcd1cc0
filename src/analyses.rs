//! The analyses of a program, for questions about addresses that come in no useful order.

use foldhash::HashMap;

use crate::program::{Analysis, Program};

/// Each unit is analysed once, when it is first asked about.
pub struct Analyses<'a> {
    pub program: &'a Program<'a>,
    by_unit: HashMap<usize, Analysis<'a>>,
}

impl<'a> Analyses<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        let by_unit = HashMap::default();
        Self { program, by_unit }
    }

    /// The analysis of the unit that holds a code address.
    pub fn at(&mut self, address: u64) -> &Analysis<'a> {
        let unit = self.program.unit_at(address);
        let analysis = self.by_unit.entry(unit);
        analysis.or_insert_with(|| Analysis::new(self.program, unit))
    }
}
