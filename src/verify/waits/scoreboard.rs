//! Checks the waits inside a patch against what can be in flight around it.
//!
//! The input is taken to be right, so nothing that the original instruction depends on is in
//! flight. Anything else may be, and each instruction of the patch must be safe in spite of it. The
//! patch may leave in flight only what the original did, since the later waits cover only that.

use std::cell::OnceCell;

use super::super::{Check, ensure};
use super::counters::{Counter, Counts};
use crate::isa::{Family, Instruction, Value, field, op};
use crate::program::{Analysis, EntryKind, Registers, Solution, constant, mode_after};

/// What the code around a patch may be doing.
pub struct Surroundings {
    /// The registers that any code of the wave names. Nothing can be in flight for the others.
    named: Registers,
    /// Whether a barrier instruction may have yet to write SCC.
    has_late_scc: bool,
    may_follow_transcendental: bool,
}

impl Surroundings {
    pub const WORST: Self = Self {
        named: Registers::ALL,
        has_late_scc: true,
        may_follow_transcendental: true,
    };

    /// The surroundings of an instruction of the input.
    pub fn at(analysis: &Analysis, late_scc: &OnceCell<Solution<u32>>, address: u64) -> Self {
        const LOOK_BACK: usize = 64;
        let program = analysis.program;
        let earlier = program
            .text
            .of(address)
            .straight_line_before(address)
            .take(LOOK_BACK);
        let last_vector = earlier
            .map(|(_, earlier)| earlier.op())
            .find(|op| op.is_valu());
        Self {
            named: program.named_around(analysis.unit),
            has_late_scc: *late_scc
                .get_or_init(|| solve_late_scc(analysis))
                .at(address)
                != 0,
            may_follow_transcendental: last_vector.is_none_or(|op| op.is_transcendental()),
        }
    }
}

/// The barriers whose signals may have yet to write SCC: bit n for barrier -n, bit 0 for any other.
fn solve_late_scc(analysis: &Analysis) -> Solution<u32> {
    let bit = |id: i64| if (-31..0).contains(&id) { 1 << -id } else { 1 };
    let step = |late: u32, _, instruction: Option<&Instruction>| {
        let Some(known) = instruction else {
            return late | 1;
        };
        match known.op() {
            op::S_BARRIER_SIGNAL_ISFIRST => {
                late | constant(known.operands()[0].value).map_or(1, bit)
            }
            op::S_BARRIER_LEAVE | op::S_CALL_I64 | op::S_SWAP_PC_I64 => late | 1,
            op::S_BARRIER_WAIT => late & !(bit((known.get(field::SIMM16) as i16).into()) & !1),
            _ if Counts::of(known).is_some_and(|wait| wait.drains(Counter::ScalarLoads)) => 0,
            _ => late,
        }
    };
    analysis.solve(
        |entry| u32::from(entry == EntryKind::Callable),
        |a, b| a | b,
        step,
    )
}

#[derive(Clone, Copy, PartialEq)]
enum ExecutionUnit {
    Scalar,
    Vector,
    Transcendental,
    Lds,
    VectorMemory,
    ScalarMemory,
    /// It copies its descriptor as it is issued.
    Tensor,
}

struct RegisterUse {
    unit: ExecutionUnit,
    reads: Registers,
    writes: Registers,
}

impl RegisterUse {
    fn of(instruction: &Instruction, mode: Option<u8>) -> Self {
        let op = instruction.op();
        let unit = match op.family() {
            Family::Vds => ExecutionUnit::Lds,
            Family::Smem => ExecutionUnit::ScalarMemory,
            Family::Vimage => ExecutionUnit::Tensor,
            _ if op.is_vector_memory() => ExecutionUnit::VectorMemory,
            _ if op.is_transcendental() => ExecutionUnit::Transcendental,
            _ if op.is_valu() => ExecutionUnit::Vector,
            _ => ExecutionUnit::Scalar,
        };
        Self {
            unit,
            reads: Registers::of(instruction, mode, |operand| operand.reads),
            writes: Registers::of(instruction, mode, |operand| operand.writes),
        }
    }

    fn is_vector(&self) -> bool {
        matches!(
            self.unit,
            ExecutionUnit::Vector | ExecutionUnit::Transcendental
        )
    }

    fn is_vector_memory(&self) -> bool {
        matches!(self.unit, ExecutionUnit::Lds | ExecutionUnit::VectorMemory)
    }
}

/// A reason why a register cannot be used yet.
#[derive(Clone, Copy, PartialEq)]
enum Hazard {
    /// A load of this unit has yet to write it.
    Load(ExecutionUnit),
    /// A memory instruction may be replayed, and read it again.
    Replay,
    /// An instruction of this unit has yet to read it.
    Source(ExecutionUnit),
    /// A vector instruction has yet to write it, or to read it.
    VectorWrite,
    VectorUse,
    /// The last vector instruction was a transcendental one that writes it, or that reads it.
    TranscendentalWrite,
    TranscendentalRead,
}

const HAZARDS: [Hazard; 10] = [
    Hazard::Load(ExecutionUnit::VectorMemory),
    Hazard::Load(ExecutionUnit::Lds),
    Hazard::Load(ExecutionUnit::ScalarMemory),
    Hazard::Replay,
    Hazard::Source(ExecutionUnit::VectorMemory),
    Hazard::Source(ExecutionUnit::Lds),
    Hazard::VectorWrite,
    Hazard::VectorUse,
    Hazard::TranscendentalWrite,
    Hazard::TranscendentalRead,
];

fn only_if(condition: bool, registers: Registers) -> Registers {
    if condition {
        registers
    } else {
        Registers::default()
    }
}

impl Hazard {
    /// The registers on which an instruction starts this hazard.
    fn started_by(self, access: &RegisterUse) -> Registers {
        let RegisterUse {
            unit,
            reads,
            writes,
        } = *access;
        let is_replayed = matches!(
            unit,
            ExecutionUnit::VectorMemory | ExecutionUnit::ScalarMemory
        );
        match self {
            Self::Load(own) => only_if(unit == own, writes),
            Self::Replay => only_if(is_replayed, reads),
            Self::Source(own) => only_if(unit == own, reads.only_vectors()),
            Self::VectorWrite => only_if(access.is_vector(), writes.only_vectors()),
            Self::VectorUse => only_if(access.is_vector(), reads.with(&writes).only_vectors()),
            Self::TranscendentalWrite => {
                only_if(unit == ExecutionUnit::Transcendental, writes.only_vectors())
            }
            Self::TranscendentalRead => {
                only_if(unit == ExecutionUnit::Transcendental, reads.only_vectors())
            }
        }
    }

    /// The registers that must be free of this hazard before an instruction.
    fn forbidden_for(self, access: &RegisterUse) -> Registers {
        let RegisterUse {
            unit,
            reads,
            writes,
        } = *access;
        let all = reads.with(&writes);
        match self {
            // Vector loads of one unit return in order.
            Self::Load(own) if unit == own && access.is_vector_memory() => reads,
            Self::Load(_) => all,
            // No load takes its address from a register that holds a tensor's descriptor.
            Self::Replay if unit == ExecutionUnit::Tensor => all,
            Self::Replay => writes,
            Self::Source(_) | Self::TranscendentalRead => only_if(access.is_vector(), writes),
            Self::VectorWrite => only_if(access.is_vector_memory(), all),
            Self::VectorUse => only_if(access.is_vector_memory(), writes),
            Self::TranscendentalWrite => only_if(access.is_vector(), reads),
        }
    }

    fn is_ended_by(self, wait: &Counts) -> bool {
        let counters: &[Counter] = match self {
            Self::Load(ExecutionUnit::Lds) => &[Counter::Lds],
            Self::Load(ExecutionUnit::ScalarMemory) => &[Counter::ScalarLoads],
            Self::Load(_) => &[Counter::Loads],
            Self::Replay => &[Counter::Replays],
            Self::Source(ExecutionUnit::Lds) => &[Counter::MemorySources, Counter::Lds],
            Self::Source(_) => &[Counter::MemorySources],
            Self::VectorWrite | Self::VectorUse => &[Counter::VectorResults],
            Self::TranscendentalWrite | Self::TranscendentalRead => &[],
        };
        counters.iter().any(|&counter| wait.drains(counter))
    }

    fn is_transcendental(self) -> bool {
        matches!(self, Self::TranscendentalWrite | Self::TranscendentalRead)
    }

    /// The registers that may have this hazard when the patch starts.
    fn possible(self, around: &Surroundings) -> Registers {
        let Value::Scalar(vcc_hi) = Value::VCC_HI else {
            unreachable!("VCC is a scalar register")
        };
        let mut loadable = Registers::default();
        loadable.add_scalars(0..vcc_hi + 1);
        let mut scc = Registers::default();
        scc.add_scc();
        let vectors = Registers::ALL.only_vectors();
        match self {
            Self::Load(ExecutionUnit::ScalarMemory) => around
                .named
                .common(&loadable)
                .with(&only_if(around.has_late_scc, scc)),
            Self::Load(_) | Self::Source(_) => around.named.only_vectors(),
            Self::Replay => around.named.without(&scc),
            // Other patches use the same scratch registers.
            Self::VectorWrite | Self::VectorUse => vectors,
            Self::TranscendentalWrite | Self::TranscendentalRead => {
                only_if(around.may_follow_transcendental, vectors)
            }
        }
    }

    /// The registers that may still have this hazard when the patch ends.
    fn may_remain(self, original: &RegisterUse, around: &Surroundings) -> Registers {
        let own = self.started_by(original);
        match self {
            // The wait for a result ends the reads of its instruction too.
            Self::Source(unit) => own.with(&Self::Load(unit).started_by(original)),
            Self::VectorWrite | Self::VectorUse => own.with(&Registers::ALL.without(&around.named)),
            _ => own,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Load(ExecutionUnit::Lds) => "an LDS load",
            Self::Load(ExecutionUnit::ScalarMemory) => "a scalar load or barrier signal",
            Self::Load(_) => "a vector load",
            Self::Replay => "a replay",
            Self::Source(_) => "a memory instruction's read",
            Self::VectorWrite | Self::VectorUse => "a vector instruction",
            Self::TranscendentalWrite | Self::TranscendentalRead => "a transcendental instruction",
        }
    }
}

/// The registers that have one hazard: from the code before the patch, and from the patch itself.
struct InFlight {
    hazard: Hazard,
    inherited: Registers,
    own: Registers,
}

pub fn check(
    original: &Instruction,
    patch: &[Instruction],
    mut mode: Option<u8>,
    around: &Surroundings,
) -> Check {
    check_fixed_waits(original, patch)?;
    let before = RegisterUse::of(original, mode);
    let mut board = HAZARDS.map(|hazard| InFlight {
        hazard,
        inherited: hazard
            .possible(around)
            .without(&hazard.forbidden_for(&before)),
        own: Registers::default(),
    });
    for part in patch {
        let (access, wait) = (RegisterUse::of(part, mode), Counts::of(part));
        for InFlight {
            hazard,
            inherited,
            own,
        } in &mut board
        {
            ensure!(
                !hazard.forbidden_for(&access).meets(&inherited.with(own)),
                "in its replacement, `{part}` does not wait for {}",
                hazard.name()
            );
            let is_slot = hazard.is_transcendental() && access.is_vector();
            if is_slot || wait.is_some_and(|wait| hazard.is_ended_by(&wait)) {
                (*inherited, *own) = Default::default();
            }
            *own = own.with(&hazard.started_by(&access));
        }
        mode = mode_after(part, mode);
    }
    for InFlight { hazard, own, .. } in board {
        ensure!(
            own.without(&hazard.may_remain(&before, around)).is_empty(),
            "its replacement leaves {} in flight that no later wait covers",
            hazard.name()
        );
    }
    Ok(())
}

/// The two waits that a patch needs whatever registers it uses.
fn check_fixed_waits(original: &Instruction, patch: &[Instruction]) -> Check {
    let drains_replays =
        |wait: &Instruction| Counts::of(wait).is_some_and(|wait| wait.drains(Counter::Replays));
    let is_flat_scratch_base = |value| matches!(value, Value::Inline(230 | 231));
    for (position, part) in patch
        .iter()
        .enumerate()
        .filter(|(_, part)| *part != original)
    {
        let earlier = &patch[..position];
        ensure!(
            part.op() != op::S_SET_VGPR_MSB || earlier.last().is_some_and(drains_replays),
            "its replacement switches banks while a load may be replayed"
        );
        // The scalar unit's copy can overtake a vector instruction's use of either register.
        let copies_base = original.op().is_valu()
            && part.op() == op::S_MOV_B64
            && is_flat_scratch_base(part.operands()[1].value);
        let drains_alus =
            |wait: &Instruction| wait.op() == op::S_WAIT_ALU && wait.get(field::SIMM16) == 0;
        ensure!(
            !copies_base || earlier.iter().any(drains_alus),
            "its replacement copies the flat-scratch base without a wait for the ALUs"
        );
    }
    Ok(())
}
