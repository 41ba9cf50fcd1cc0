//! Runs an instruction and its patch over the same symbolic values, and compares the outcomes.

use super::execute::execute;
use super::original::{self, Way};
use super::state::SymbolicState;
use super::terms::{Register, Term, Terms};
use super::{Check, Clobbers, ensure, matrix, scaled};
use crate::isa::{Instruction, Op, Value, field, op};
use crate::program::{Modes, SGPRS, VGPRS, constant, falls_through, is_short_branch};

/// s0 to s105, and VCC.
const SCRATCH_SCALARS: u8 = SGPRS + 2;

/// Returns the registers that the patch clobbers. The caller has removed its waits and no-ops.
pub fn prove(
    original: &Instruction,
    patch: &[Instruction],
    modes: Modes,
    denormals: Option<u8>,
) -> Check<Clobbers> {
    check_form(original, patch, modes)?;
    if original.op() == op::S_ADD_PC_I64 {
        return prove_jump(original, patch);
    }
    let mut lost = Clobbers::default();
    for banks in modes.iter() {
        let terms = Terms::default();
        let mut found = SymbolicState::new(&terms, banks, denormals);
        patch
            .iter()
            .try_for_each(|instruction| execute(&mut found, instruction))?;
        found.unordered.sort_unstable();
        let attempt = |way: Way| {
            let mut expected = SymbolicState::new(&terms, banks, denormals);
            let own = original.operands();
            let own: Vec<_> = own.iter().flat_map(|o| expected.registers(o)).collect();
            let own = [own.iter().filter_map(|one| one.inactive()).collect(), own].concat();
            let spared = original::specify(&mut expected, original, way)?;
            expected.unordered.sort_unstable();
            compare(&expected, &found)?;
            let mut changed = changed_registers(&expected, &found);
            if let Some(alias) = changed
                .iter()
                .find(|&&r| Some(r) != spared && own.contains(&r))
            {
                return Err(format!(
                    "its replacement takes its operand {alias} as scratch"
                ));
            }
            // Without its result, SCC is as wrong as if it had been overwritten.
            changed.extend(spared.filter(|&register| register == Register::Scc));
            Ok(changed)
        };
        let changed = attempt(Way::Usual).or_else(|flaw| match original::has_other_way(original) {
            true => attempt(Way::Other).map_err(|_| flaw),
            false => Err(flaw),
        });
        for register in changed? {
            add_scratch(&mut lost, register)?;
        }
    }
    Ok(lost)
}

/// Whether an opcode can transfer control.
fn leaves(op: Op) -> bool {
    !falls_through(op) || is_short_branch(op) || op == op::S_SWAP_PC_I64
}

/// Checks the form of a patch, which does not depend on any values.
fn check_form(original: &Instruction, patch: &[Instruction], modes: Modes) -> Check {
    let exit = patch.iter().position(|one| leaves(one.op()));
    ensure!(
        exit.is_none_or(|exit| exit + 1 == patch.len()),
        "its replacement has a second exit"
    );
    ensure!(
        exit.is_some() == leaves(original.op()),
        "its replacement has another exit"
    );
    let mut banks = modes.known();
    for instruction in patch {
        if instruction.op() == op::S_SET_VGPR_MSB {
            let [new, previous, ..] = instruction.get(field::SIMM16).to_le_bytes();
            ensure!(
                banks == Some(previous),
                "its replacement switches banks from a mode that it is not known to be in"
            );
            banks = Some(new);
        }
        ensure!(
            !matrix::adds_reuse_hint(original, instruction),
            "its replacement adds a hint to reuse a matrix"
        );
        ensure!(
            !has_odd_tuple(instruction) || has_odd_tuple(original),
            "its replacement has a register tuple that starts on an odd number"
        );
    }
    ensure!(
        banks == modes.known(),
        "its replacement does not restore the bank mode"
    );
    Ok(())
}

fn has_odd_tuple(instruction: &Instruction) -> bool {
    instruction.operands().iter().any(|operand| {
        matches!(operand.value, Value::Scalar(first) | Value::Vector(first) if first % 2 == 1)
            && operand.dwords > 1
    })
}

fn compare(expected: &SymbolicState, found: &SymbolicState) -> Check {
    ensure!(
        expected.has_overlapping_conversion || !found.has_overlapping_conversion,
        "{}",
        scaled::OVERLAP
    );
    for &(register, term) in &expected.written {
        ensure!(
            found.written.iter().any(|entry| entry.0 == register) || term == found.get(register),
            "its replacement leaves out a destination: {register}"
        );
    }
    for &(register, term) in &expected.written {
        ensure!(
            term == found.get(register),
            "its replacement computes another value for {register}"
        );
    }
    ensure!(
        (&expected.effects, &expected.unordered) == (&found.effects, &found.unordered),
        "its replacement has another effect on memory or on the wave"
    );
    ensure!(
        expected.denormals == found.denormals,
        "its replacement does not restore the denormal mode"
    );
    Ok(())
}

/// The registers that only the patch writes, and does not restore.
fn changed_registers(expected: &SymbolicState, found: &SymbolicState) -> Vec<Register> {
    let written = found.written.iter();
    let changed = written.filter(|&&(register, term)| {
        term != Term::Initial(register) && term != expected.get(register)
    });
    changed.map(|entry| entry.0).collect()
}

fn add_scratch(lost: &mut Clobbers, register: Register) -> Check {
    match register {
        Register::Scalar(selector @ ..SCRATCH_SCALARS) => {
            lost.registers.add_scalars(selector..selector + 1)
        }
        Register::Vector(number @ ..VGPRS) => lost.registers.add_vectors(number..number + 1),
        Register::Inactive(number @ ..VGPRS) => {
            lost.registers.add_vectors(number..number + 1);
            lost.inactive.add_vectors(number..number + 1);
        }
        Register::Scc => lost.registers.add_scc(),
        _ => {
            return Err(format!(
                "its replacement overwrites {register}, which is no scratch register"
            ));
        }
    }
    Ok(())
}

/// A jump by a constant must be replaced by another. Its target is checked with the branches.
fn prove_jump(original: &Instruction, patch: &[Instruction]) -> Check<Clobbers> {
    const FLAW: &str = "its replacement is no jump by a constant distance";
    let values = |instruction: &Instruction| -> Vec<Value> {
        instruction
            .operands()
            .iter()
            .map(|operand| operand.value)
            .collect()
    };
    ensure!(constant(values(original)[0]).is_some(), "{FLAW}");
    let ops: Vec<Op> = patch.iter().map(Instruction::op).collect();
    let operands: Vec<Value> = patch.iter().flat_map(values).collect();
    let mut lost = Clobbers::default();
    match (&ops[..], &operands[..]) {
        ([op::S_BRANCH], _) => {}
        (
            [op::S_GET_PC_I64, op::S_ADD_NC_U64, op::S_SET_PC_I64],
            &[pair @ Value::Scalar(first), sum, base, distance, target],
        ) if [sum, base, target] == [pair; 3] && constant(distance).is_some() => {
            add_scratch(&mut lost, Register::Scalar(first))?;
            add_scratch(&mut lost, Register::Scalar(first + 1))?;
        }
        _ => return Err(FLAW.into()),
    }
    Ok(lost)
}
