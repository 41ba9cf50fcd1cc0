//! Evaluates a term over ranges of inputs, so that a test covers all 2^32 in few steps.

use foldhash::HashMap;

use super::super::terms::{Operator, Register, Term, Terms};
use crate::isa::{Op, op};

/// Holds every value that a dword can have. Both ends are included.
#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Range(pub u32, pub u32);

impl Range {
    pub const ALL: Self = Self(0, !0);

    pub fn only(value: u32) -> Self {
        Self(value, value)
    }

    fn single(self) -> Option<u32> {
        (self.0 == self.1).then_some(self.0)
    }

    /// The values modulo 2^32, from ends that were computed without wrapping.
    fn wrapped(low: i128, high: i128) -> Self {
        match low >> 32 == high >> 32 {
            true => Self(low as u32, high as u32),
            false => Self::ALL,
        }
    }

    /// The bits that all values have, and those that any may have.
    fn bits(self) -> (u32, u32) {
        let varying = u32::MAX.unbounded_shr((self.0 ^ self.1).leading_zeros());
        (self.0 & !varying, self.0 | varying)
    }

    fn and(self, other: Self) -> Self {
        let (a, b) = (self.bits(), other.bits());
        Self(a.0 & b.0, a.1 & b.1)
    }

    fn or(self, other: Self) -> Self {
        let (a, b) = (self.bits(), other.bits());
        Self(a.0 | b.0, a.1 | b.1)
    }

    fn not(self) -> Self {
        Self(!self.1, !self.0)
    }

    fn add(self, other: Self) -> Self {
        let sum = |a, b| i128::from(a) + i128::from(b);
        Self::wrapped(sum(self.0, other.0), sum(self.1, other.1))
    }

    fn sub(self, other: Self) -> Self {
        let difference = |a, b| i128::from(a) - i128::from(b);
        Self::wrapped(difference(self.0, other.1), difference(self.1, other.0))
    }

    fn shift_left(self, count: Self) -> Self {
        count.single().map_or(Self::ALL, |count| {
            let shifted = |value| i128::from(value) << (count % 32);
            Self::wrapped(shifted(self.0), shifted(self.1))
        })
    }

    fn shift_right(self, count: Self) -> Self {
        count
            .single()
            .map_or(Self::ALL, |n| Self(self.0 >> (n % 32), self.1 >> (n % 32)))
    }

    fn low_bits(self, count: Self) -> Self {
        let mask = (1 << (count.single().unwrap() % 32)) - 1;
        match self.0 & !mask == self.1 & !mask {
            true => Self(self.0 & mask, self.1 & mask),
            false => Self(0, mask),
        }
    }

    /// Applies a function that rises with a signed value.
    fn signed(self, function: impl Fn(i32) -> i32) -> Self {
        match self.0 >> 31 == self.1 >> 31 {
            true => Self(
                function(self.0 as i32) as u32,
                function(self.1 as i32) as u32,
            ),
            false => Self::ALL,
        }
    }
}

/// What the ISA guide says of each opcode. On single values it is exact.
fn compute(op: Op, [a, b, c]: [Range; 3]) -> Range {
    match op {
        op::V_ADD_NC_U32_E64 => a.add(b),
        op::V_SUB_NC_U32_E64 => a.sub(b),
        op::V_MUL_LO_U32 => Range::only(a.single().unwrap().wrapping_mul(b.single().unwrap())),
        op::V_AND_B32_E64 => a.and(b),
        op::V_OR_B32_E64 => a.or(b),
        op::V_AND_OR_B32 => a.and(b).or(c),
        op::V_BFI_B32 => a.and(b).or(a.not().and(c)),
        op::V_BFE_U32 => a.shift_right(b).low_bits(c),
        op::V_LSHLREV_B32_E64 => b.shift_left(a),
        op::V_LSHRREV_B32_E64 => b.shift_right(a),
        op::V_ASHRREV_I32_E64 => b.signed(|value| value >> a.single().unwrap()),
        op::V_LSHL_ADD_U32 => a.shift_left(b).add(c),
        op::V_LSHL_OR_B32 => a.shift_left(b).or(c),
        op::V_MIN_U32_E64 => Range(a.0.min(b.0), a.1.min(b.1)),
        op::V_MAX_U32_E64 => Range(a.0.max(b.0), a.1.max(b.1)),
        op::V_MAX_I32_E64 => a.signed(|value| value.max(b.single().unwrap() as i32)),
        op::V_CVT_F32_U32_E64 => Range((a.0 as f32).to_bits(), (a.1 as f32).to_bits()),
        _ => panic!("{op:?} is not modelled"),
    }
}

/// A term as steps over numbered values, of which the first are its inputs.
pub struct Formula {
    values: Vec<Range>,
    steps: Vec<(Op, [usize; 3], usize)>,
    result: usize,
}

pub const INPUTS: usize = 3;

/// The input at a position.
pub fn input(index: usize) -> Term {
    Term::Initial(Register::Vector(index as u16))
}

impl Formula {
    /// `saturates` is MODE.FP16_OVFL.
    pub fn new(terms: &Terms, term: Term, saturates: bool) -> Self {
        let mut formula = Self {
            values: vec![Range::ALL; INPUTS],
            steps: Vec::new(),
            result: 0,
        };
        let mut places: HashMap<_, _> = (0..INPUTS).map(|index| (input(index), index)).collect();
        places.insert(super::saturates(terms), formula.value(saturates.into()));
        formula.result = formula.place(terms, term, &mut places);
        formula
    }

    fn value(&mut self, value: u32) -> usize {
        self.values.push(Range::only(value));
        self.values.len() - 1
    }

    fn place(&mut self, terms: &Terms, term: Term, places: &mut HashMap<Term, usize>) -> usize {
        let application = match (places.get(&term), term) {
            (Some(&place), _) => return place,
            (_, Term::Constant(value)) => return self.value(value),
            (_, Term::Result(application, 0)) => application,
            _ => panic!("{term:?} is no input"),
        };
        let (Operator::Instruction(op, 0), arguments) = &*terms.definition(application) else {
            panic!("{term:?} is no plain instruction");
        };
        let mut sources = [0; 3];
        for (source, &argument) in sources.iter_mut().zip(arguments) {
            *source = self.place(terms, argument, places);
        }
        let place = self.value(0);
        self.steps.push((*op, sources, place));
        places.insert(term, place);
        place
    }

    pub fn evaluate(&mut self, inputs: [Range; INPUTS]) -> Range {
        self.values[..INPUTS].copy_from_slice(&inputs);
        for &(op, [a, b, c], place) in &self.steps {
            self.values[place] = compute(op, [self.values[a], self.values[b], self.values[c]]);
        }
        self.values[self.result]
    }

    /// Proves the result for every value in the range of the first input, by halving it until
    /// the answer is sharp.
    pub fn prove(&mut self, inputs: [Range; INPUTS], expected: u32) {
        let found = self.evaluate(inputs);
        if found == Range::only(expected) {
            return;
        }
        let [Range(low, high), second, third] = inputs;
        assert!(
            low < high,
            "{inputs:x?} gives {found:x?}, not {expected:#x}"
        );
        // The ends of such halves share the most bits.
        let middle = high & !0 << (low ^ high).ilog2();
        self.prove([Range(low, middle - 1), second, third], expected);
        self.prove([Range(middle, high), second, third], expected);
    }
}

#[test]
fn a_range_holds_the_result_of_each_of_its_values() {
    let mut random = fastrand::Rng::with_seed(1250);
    let small = |random: &mut fastrand::Rng| random.u32(..) >> random.u32(..32);
    // Each opcode, with the sources that must be single values.
    let opcodes: [(Op, &[usize]); _] = [
        (op::V_ADD_NC_U32_E64, &[]),
        (op::V_SUB_NC_U32_E64, &[]),
        (op::V_AND_B32_E64, &[]),
        (op::V_OR_B32_E64, &[]),
        (op::V_AND_OR_B32, &[]),
        (op::V_BFI_B32, &[]),
        (op::V_BFE_U32, &[2]),
        (op::V_LSHLREV_B32_E64, &[]),
        (op::V_LSHRREV_B32_E64, &[]),
        (op::V_ASHRREV_I32_E64, &[0]),
        (op::V_LSHL_ADD_U32, &[]),
        (op::V_LSHL_OR_B32, &[]),
        (op::V_MIN_U32_E64, &[]),
        (op::V_MAX_U32_E64, &[]),
        (op::V_MAX_I32_E64, &[1]),
        (op::V_CVT_F32_U32_E64, &[]),
    ];
    for (op, singles) in opcodes.into_iter().flat_map(|entry| [entry; 2000]) {
        let ranges = [0, 1, 2].map(|index| {
            let low = small(&mut random) ^ random.choice([0, !0]).unwrap();
            match (singles.contains(&index), random.bool()) {
                (true, _) => Range::only(low % 32),
                (_, true) => Range::only(low),
                _ => Range(low, low.saturating_add(small(&mut random))),
            }
        });
        let values = ranges.map(|range| Range::only(random.u32(range.0..=range.1)));
        let (Range(low, high), exact) = (compute(op, ranges), compute(op, values));
        assert!(
            (low..=high).contains(&exact.single().unwrap()),
            "{op:?} of {values:x?} in {ranges:x?}"
        );
    }
}
