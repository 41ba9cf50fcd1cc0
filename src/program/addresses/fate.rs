//! Decides from the uses of a PC value whether its addresses follow the code or are kept.

use super::held::Held;
use super::walk::{PC, Sum, Walk};
use super::{Fate, Reference, Trace};
use crate::elf::Object;
use crate::program::{Obstacle, Text, within};

/// The trace of a walk, and the reason why its code cannot move, if there is one.
pub(super) fn decide(object: &Object, text: &Text, walk: &Walk) -> (Trace, Option<Obstacle>) {
    let (references, reason) = match object.is_relocatable() {
        true => relocatable_references(object, text, walk),
        false => (Vec::from_iter(linked_reference(text, walk)), None),
    };
    let misses_instruction = walk
        .jumps
        .iter()
        .any(|jump| !jump.is_indexed && text.is_between_instructions(jump.target));
    let reason = reason
        .or(misses_instruction.then_some("the address that it forms is inside an instruction"));
    let trace = Trace {
        get_pc: walk.origin,
        references,
        idiom: walk.idiom.clone(),
        prefetch: walk.prefetch,
    };
    let address = walk.origin;
    (trace, reason.map(|reason| Obstacle { address, reason }))
}

/// The fate of the sums that `is_meant` picks, and their jump target if they have just one.
fn fate_of(text: &Text, walk: &Walk, is_meant: impl Fn(usize) -> bool) -> (Fate, Option<u64>) {
    let mut jumps = walk.jumps.iter().filter(|jump| is_meant(jump.sum));
    let first = jumps.clone().next().map(|jump| jump.target);
    let has_one_target = jumps.all(|jump| {
        Some(jump.target) == first && !jump.is_indexed && text.landing(jump.target).is_some()
    });
    // An address that was jumped to or prefetched means code, so it may stay behind in its
    // register.
    let is_passed_on =
        |sum: &Sum| !sum.is_prefetched && sum.left.iter().any(|&address| Some(address) != first);
    let mut sums = walk
        .sums
        .iter()
        .enumerate()
        .filter(|(index, _)| is_meant(*index));
    let escapes = sums.any(|(_, sum)| !sum.escapes.is_empty() || is_passed_on(sum));
    match first {
        _ if escapes || !has_one_target => (Fate::Kept, None),
        Some(_) => (Fate::Jump, first),
        None => (Fate::Hint, None),
    }
}

/// In a linked object, one correction serves all addresses that come from one PC value.
fn linked_reference(text: &Text, walk: &Walk) -> Option<Reference> {
    let (fate, jump_target) = fate_of(text, walk, |_| true);
    let (pc, sums) = walk.sums.split_first()?;
    let only = match sums {
        [only] if pc.escapes.is_empty() && pc.left.is_empty() => Some(only),
        _ => None,
    };
    let first = sums.first().unwrap_or(pc);
    let is_corrected_in_place =
        only.is_some_and(|only| only.replaces_pc && only.addition.is_some());
    (fate != Fate::Hint || is_corrected_in_place).then_some(Reference {
        target: jump_target.unwrap_or(first.target),
        fate,
        addition: first.addition,
        is_corrected_in_place,
    })
}

/// In a relocatable object no value can be kept, so each sum is corrected for what it points to.
fn relocatable_references(
    object: &Object,
    text: &Text,
    walk: &Walk,
) -> (Vec<Reference>, Option<&'static str>) {
    let mut reason = None;
    let mut references = Vec::new();
    for (index, sum) in walk.sums.iter().enumerate() {
        let (fate, jump_target) = fate_of(text, walk, |other| other == index);
        let mut targets = walk.jumps.iter().filter(|jump| jump.sum == index);
        let is_stride = fate == Fate::Hint && !sum.is_exclusive && walk.prefetch.is_some();
        let is_only_left = sum.escapes.is_empty() && targets.clone().next().is_none();
        if index == PC {
            if fate != Fate::Hint && !(is_only_left && walk.sums.len() > 1) {
                reason = Some("it uses the program counter with no constant added");
            }
        } else if !is_stride {
            if !object.is_data(sum.target)
                && targets.any(|jump| !jump.is_indexed && jump.target != sum.target)
            {
                reason = Some("one computed address leads to several jump targets");
            }
            references.push(Reference {
                target: jump_target.unwrap_or(sum.target),
                fate,
                addition: sum.addition,
                is_corrected_in_place: sum.addition.is_some(),
            });
        }
    }
    if references.len() > 1 && references.iter().any(|r| !r.is_corrected_in_place) {
        reason = Some("it forms several addresses, with no constant to correct");
    }
    (references, reason)
}

/// Changes the traces of a linked object where other pointers or jumps lead to the same code.
pub(super) fn allow_for_pointers(
    traces: &mut [Trace],
    walks: &[Walk],
    Held { kept, certain, .. }: &Held,
    may_be_function: impl Fn(u64) -> bool,
) {
    let jumps = walks.iter().flat_map(|walk| &walk.jumps);
    let mut targets: Vec<u64> = jumps.map(|jump| jump.target).collect();
    targets.sort_unstable();
    for (trace, walk) in traces.iter_mut().zip(walks) {
        let pc = trace.pc();
        for reference in &mut trace.references {
            // A callee may look at the register that it was called through, and what it finds
            // must equal the other pointers to it.
            if reference.fate == Fate::Jump
                && certain.binary_search(&reference.target).is_ok()
                && (walk.jumps.iter().any(|jump| jump.leaves_function)
                    || may_be_function(reference.target))
            {
                reference.fate = Fate::Kept;
            }
            // A jump to the addition would bring a value that needs no correction.
            let between = pc..reference.addition.map_or(0, |a| a.last()).max(pc) + 1;
            let is_entered = |list: &[u64]| !within(list, &between, |&at| at).is_empty();
            reference.is_corrected_in_place &= !is_entered(kept) && !is_entered(&targets);
        }
    }
}

/// A return address moves with its call, so it cannot serve as the base of another address.
pub(super) fn misused_return_address(walk: &Walk) -> Option<Obstacle> {
    let escapes = !walk.sums[PC].escapes.is_empty() && !walk.is_out_of_steps;
    let is_only_a_value = escapes && walk.jumps.is_empty();
    (walk.sums.len() > 1 || !walk.loads.is_empty() || is_only_a_value).then_some(Obstacle {
        address: walk.origin,
        reason: "its return address is used for more than to return",
    })
}
