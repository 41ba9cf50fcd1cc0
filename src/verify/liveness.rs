//! Checks that the registers which patches and thunks overwrite are dead.
//!
//! The rewriter solves liveness backwards. Here each overwritten register is followed forwards
//! instead, through calls and returns, until the input's code writes it again. Nothing may read it
//! on the way, and it may not reach another object that the calling convention lets read it. Any
//! call or jump through a pointer may lead to one.

use foldhash::{HashMap, HashSet};

use super::calls::{CallNode, ReturnPoints, is_added};
use super::thunks::Thunk;
use super::{Check, Versions, ensure};
use crate::error::printable;
use crate::isa::{Instruction, Value, op};
use crate::layout::{New, Old};
use crate::program::{Analysis, Registers, Transfer, convention};

/// A patch that changes registers which the original instruction did not.
pub struct ClobberingPatch {
    pub start: New,
    pub original: Instruction,
    /// The address of the next instruction.
    pub next: New,
    pub lost: Registers,
    /// The clobbered VGPRs whose inactive lanes change too.
    pub any_lane: Registers,
}

/// The registers that hold a wrong value on a path.
#[derive(Clone, Copy, Default, PartialEq)]
struct WrongRegisters {
    /// Those that may be wrong in the active lanes. A write makes these lanes right again.
    active: Registers,
    /// The VGPRs that may be wrong in inactive lanes, which no write is sure to reach.
    any_lane: Registers,
}

impl WrongRegisters {
    fn all(&self) -> Registers {
        self.active.with(&self.any_lane)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum SearchPoint {
    Code(u64),
    Pointer,
    Return(CallNode),
}

#[derive(Clone, Copy)]
struct Path {
    place: SearchPoint,
    /// Whether the path entered a callee. It then ends at the return, because the caller's own path
    /// covers the code behind the call.
    is_in_callee: bool,
    /// Whether the path returned from an exposed function to a call through a pointer.
    has_left_callback: bool,
    lost: WrongRegisters,
    /// The patch or thunk that it comes from.
    culprit: New,
}

impl Path {
    /// Whether a wrong register may be one that another object takes as an argument or a result. A
    /// callback's caller expects nothing to survive in the argument VGPRs above the results.
    fn has_lost_argument(&self) -> bool {
        let lost = self.lost.all().common(&convention::arguments());
        match self.has_left_callback {
            true => !lost.without(&convention::wide_results()).is_empty(),
            false => !lost.is_empty(),
        }
    }
}

struct ReadSearch<'a> {
    versions: &'a Versions<'a>,
    calls: ReturnPoints<'a>,
    patches: HashMap<u64, &'a ClobberingPatch>,
    analyses: HashMap<usize, Analysis<'a>>,
    visited: HashMap<(SearchPoint, bool, bool), WrongRegisters>,
    pending: Vec<Path>,
}

pub fn check(
    versions: &Versions,
    patches: &[ClobberingPatch],
    thunks: &[Thunk],
    kept: &[Old],
) -> Check {
    let far = || thunks.iter().filter_map(|thunk| Some((thunk, thunk.pair?)));
    let occupied = far()
        .next()
        .map(|_| versions.new.occupied_sgprs(|at| is_added(versions, at)));
    let of_thunks = far().filter_map(|(thunk, first)| {
        let active = Registers::of_scalars(3 << first).common(&occupied?);
        let any_lane = Registers::default();
        (!active.is_empty()).then_some((
            thunk.address.unmoved(),
            thunk.body,
            WrongRegisters { active, any_lane },
        ))
    });
    let of_patches = patches.iter().map(|patch| {
        let (active, any_lane) = (patch.lost, patch.any_lane);
        (patch.start, patch.next, WrongRegisters { active, any_lane })
    });
    let paths = of_patches
        .chain(of_thunks)
        .map(|(culprit, next, lost)| Path {
            place: SearchPoint::Code(next.0),
            is_in_callee: false,
            has_left_callback: false,
            lost,
            culprit,
        });
    let pending: Vec<Path> = paths.collect();
    if pending.is_empty() {
        return Ok(());
    }
    let mut search = ReadSearch {
        versions,
        calls: ReturnPoints::new(versions, thunks, kept),
        patches: patches.iter().map(|patch| (patch.start.0, patch)).collect(),
        analyses: HashMap::default(),
        visited: HashMap::default(),
        pending,
    };
    while let Some(path) = search.pending.pop() {
        versions.at(path.culprit, search.follow(path))?;
    }
    search.check_allocations(patches)
}

impl ReadSearch<'_> {
    /// Drops the registers that were already followed from this point, and says whether any remain.
    fn is_new(&mut self, path: &mut Path) -> bool {
        let known = self
            .visited
            .entry((path.place, path.is_in_callee, path.has_left_callback))
            .or_default();
        path.lost.active = path.lost.active.without(&known.active);
        path.lost.any_lane = path.lost.any_lane.without(&known.any_lane);
        known.active = known.active.with(&path.lost.active);
        known.any_lane = known.any_lane.with(&path.lost.any_lane);
        path.lost != WrongRegisters::default()
    }

    fn follow(&mut self, mut path: Path) -> Check {
        if !self.is_new(&mut path) {
            return Ok(());
        }
        let to = |place| Path { place, ..path };
        match path.place {
            SearchPoint::Code(address) => return self.follow_code(path, address),
            SearchPoint::Pointer => self.pending.extend(
                self.calls
                    .pointed
                    .iter()
                    .map(|&at| to(SearchPoint::Code(at))),
            ),
            SearchPoint::Return(node) => {
                let promised = convention::callee_saved().with(&convention::results());
                let is_expected = path.lost.all().meets(&promised)
                    || self.calls.may_call_others[node] && path.has_lost_argument();
                ensure!(
                    !self.calls.exposed.contains(&node) || !is_expected,
                    "it overwrites a register that a caller in another object expects back"
                );
                let (points, jumpers) = self.calls.returns_of(node);
                self.pending
                    .extend(points.iter().map(|&at| to(SearchPoint::Code(at))));
                self.pending.extend(jumpers.iter().map(|&jumper| Path {
                    has_left_callback: path.has_left_callback
                        || jumper == self.calls.pointer() && self.calls.serves_others[node],
                    ..to(SearchPoint::Return(jumper))
                }));
            }
        }
        Ok(())
    }

    fn mode(&mut self, address: u64) -> Option<u8> {
        let (program, unit) = (self.versions.new, self.versions.new.unit_at(address));
        let analysis = self
            .analyses
            .entry(unit)
            .or_insert_with(|| Analysis::new(program, unit));
        analysis.modes(address).known()
    }

    /// The input's instruction at an address of the result, and the address of the next
    /// instruction.
    fn original(&self, address: u64) -> Option<(Instruction, u64)> {
        match self.patches.get(&address) {
            Some(patch) => Some((patch.original, patch.next.0)),
            None => self
                .versions
                .new
                .text
                .fetch(address)
                .map(|i| (i, address + i.size() as u64)),
        }
    }

    /// Follows a path up to the next place where others can join it.
    fn follow_code(&mut self, mut path: Path, mut address: u64) -> Check {
        let program = self.versions.new;
        while program.text.is_start(address) && path.lost != WrongRegisters::default() {
            let known = self
                .original(address)
                .filter(|(known, _)| !known.indexes_registers());
            let Some((instruction, next)) = known else {
                return Err(
                    "a register that it overwrites reaches an instruction that may read anything"
                        .into(),
                );
            };
            let has_vectors = !path.lost.all().only_vectors().is_empty();
            let mode = if has_vectors {
                self.mode(address)
            } else {
                Some(0)
            };
            step(&mut path.lost, &instruction, mode)
                .map_err(|()| format!("it overwrites a register that `{instruction}` reads"))?;
            if !self.patches.contains_key(&address)
                && !self.transfer(&path, address, &instruction)?
            {
                break;
            }
            address = next;
            let is_join = |code: &crate::program::Code| code.labels.has(address);
            if program.text.at(address).is_some_and(is_join) || self.patches.contains_key(&address)
            {
                self.pending.push(Path {
                    place: SearchPoint::Code(address),
                    ..path
                });
                break;
            }
        }
        Ok(())
    }

    /// Queues the targets of a jump or call, and says whether control can also fall through.
    fn transfer(&mut self, path: &Path, address: u64, instruction: &Instruction) -> Check<bool> {
        let program = self.versions.new;
        let flow = program.flow(address, instruction);
        if flow.transfer == Transfer::None {
            return Ok(flow.falls_through);
        }
        let node = program.functions.position(address);
        let sites = program.transfers.within(&(address..address + 4));
        let is_return = sites.iter().any(|site| program.is_return(site));
        let is_call = matches!(flow.transfer, Transfer::Call(_));
        let mut go = |place, is_in_callee| {
            self.pending.push(Path {
                place,
                is_in_callee,
                ..*path
            });
        };
        match flow.transfer.target() {
            Some(target) => go(
                SearchPoint::Code(self.calls.body_of(target)),
                path.is_in_callee || is_call,
            ),
            None if is_return => {}
            None => {
                ensure!(
                    !path.has_lost_argument(),
                    "it overwrites a register that may be an argument for another object"
                );
                // The target returns to this function after a call, and to its caller after a jump.
                go(SearchPoint::Pointer, true);
            }
        }
        if flow.transfer == Transfer::Unknown && !path.is_in_callee {
            go(SearchPoint::Return(node), false);
        }
        Ok(flow.falls_through)
    }

    /// Every wave that reaches a patch owns the VGPRs that it uses, and its kernel declares them.
    fn check_allocations(&mut self, patches: &[ClobberingPatch]) -> Check {
        let program = self.versions.new;
        let mut needs = vec![0; self.calls.callers.len()];
        let mut owned = HashMap::default();
        let mut searched = HashSet::default();
        let mut pending = Vec::new();
        for patch in patches.iter().filter(|patch| patch.lost.vgpr_count() > 0) {
            let (node, count) = (
                program.functions.position(patch.start.0),
                patch.lost.vgpr_count(),
            );
            if self.calls.serves_foreign_kernels[node] && !patch.any_lane.is_empty() {
                let flaw = "it overwrites inactive lanes, which a caller in another object may use";
                return self.versions.at(patch.start, Err(flaw.to_owned()));
            }
            if self.may_be_reached_with_fewer(node, count, &mut owned, &mut searched) {
                let flaw = "it uses VGPRs that a caller in another object may lack";
                return self.versions.at(patch.start, Err(flaw.to_owned()));
            }
            pending.push((node, count));
        }
        while let Some((node, count)) = pending.pop() {
            if needs[node] < count {
                needs[node] = count;
                pending.extend(
                    self.calls.callers[node]
                        .iter()
                        .map(|&caller| (caller, count)),
                );
            }
        }
        for kernel in &program.object.kernels {
            let count = needs[program.functions.position(kernel.entry)];
            let mut declared = kernel.metadata.iter().filter_map(|entry| entry.vgpr_count);
            ensure!(
                u32::from(count) <= kernel.descriptor.vgprs()
                    && declared.all(|declared| u64::from(count) <= declared.value),
                "kernel {} reaches a patch that uses VGPRs which it does not declare",
                printable(kernel.name)
            );
        }
        Ok(())
    }

    /// Whether a kernel of another object can reach a node through functions that all use fewer
    /// than `count` VGPRs. `owned` has the VGPR count of each unit, and `searched` holds the
    /// earlier queries.
    fn may_be_reached_with_fewer(
        &mut self,
        node: CallNode,
        count: u16,
        owned: &mut HashMap<usize, u16>,
        searched: &mut HashSet<(CallNode, u16)>,
    ) -> bool {
        let program = self.versions.new;
        let mut pending = vec![node];
        while let Some(node) = pending.pop() {
            if !self.calls.serves_foreign_kernels[node] || !searched.insert((node, count)) {
                continue;
            }
            if node != self.calls.pointer() {
                let unit = program.unit_at(program.functions[node].range.start);
                let named = *owned.entry(unit).or_insert_with(|| self.vgprs_named(unit));
                if count <= convention::vgprs_to_call(named) {
                    continue;
                }
            }
            if self.calls.exposed.contains(&node) {
                return true;
            }
            pending.extend(&self.calls.callers[node]);
        }
        false
    }

    /// One more than the highest VGPR that the input's instructions of a unit name.
    fn vgprs_named(&mut self, unit: usize) -> u16 {
        let program = self.versions.new;
        let mut count = 0;
        for range in &program.units[unit].ranges {
            let mut next = range.start;
            for address in program.text.of(range.start).starts.within(range.clone()) {
                if let Some((instruction, end)) = self.original(address).filter(|_| address >= next)
                {
                    let named =
                        Registers::of(&instruction, self.mode(address).or(Some(0)), |_| true);
                    count = count.max(named.vgpr_count());
                    next = if instruction.op() == op::S_ADD_PC_I64 {
                        address
                    } else {
                        end
                    };
                }
            }
        }
        count
    }
}

/// Applies an instruction to the registers that hold wrong values. Fails if it reads one.
fn step(lost: &mut WrongRegisters, instruction: &Instruction, mode: Option<u8>) -> Result<(), ()> {
    // An instruction that may leave SCC as it was does not read it.
    if instruction.op() == op::S_BARRIER_SIGNAL_ISFIRST {
        return Ok(());
    }
    let (mut reads, mut overwritten) = (Registers::default(), Registers::default());
    let mut changes_exec = false;
    for operand in instruction.operands().iter() {
        if operand.reads {
            reads.add_operand(operand, mode);
        }
        if operand.writes && !operand.partial && (mode.is_some() || operand.bank.is_none()) {
            overwritten.add_operand(operand, mode);
        }
        changes_exec |= operand.writes && operand.value == Value::EXEC_LO;
    }
    let visible = match instruction.reads_other_lanes() {
        true => lost.all(),
        false => lost.active,
    };
    if reads.meets(&visible) {
        return Err(());
    }
    lost.active = lost.active.without(&overwritten);
    if changes_exec {
        lost.active = lost.all();
        lost.any_lane = lost.active.only_vectors();
    }
    Ok(())
}
