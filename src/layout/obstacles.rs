//! The reasons for which code cannot be laid out again, or given stubs.

use foldhash::HashSet;

use super::arrange::Arrangement;
use super::islands::distance;
use super::{AddressMap, LayoutInput, New, Old, SpanKind};
use crate::error::{Result, printable, refused};
use crate::isa::op;
use crate::program::{Analysis, MAY_BE_DATA};

/// Refuses code with a reference that could not follow it.
pub fn check_movable(input: LayoutInput) -> Result<()> {
    let program = input.program;
    if let Some(section) = program.object.unreadable_relocations() {
        return Err(refused!(
            "the code must move, and {} holds relocations of a format or type that is not known",
            printable(section.name)
        ));
    }
    if let Some(doubtful) = program.doubtful.first() {
        let reason = format_args!("{MAY_BE_DATA}, so the code cannot move");
        return Err(program.refuse(doubtful.start, reason));
    }
    let addresses = program.obstacles.iter().map(|obstacle| obstacle.address);
    match Analysis::first_reachable(program, addresses) {
        Some(position) => {
            let obstacle = program.obstacles[position];
            let reason = format_args!("{}, so the code cannot move", obstacle.reason);
            Err(program.refuse(obstacle.address, reason))
        }
        None => Ok(()),
    }
}

/// Data stays where it is, so code that runs into it cannot move.
pub fn check_data_is_apart(input: LayoutInput) -> Result<()> {
    let program = input.program;
    let entered = program.functions.data.iter().filter_map(|data| {
        let code = program.text.of(data.start);
        let (address, last) = code.before(data.start)?;
        let may_end = matches!(last.op(), op::S_TRAP | op::S_SWAP_PC_I64 | op::S_CALL_I64);
        (code.is_fallen_into(data.start) && !may_end).then_some(address)
    });
    let entered: Vec<u64> = entered.collect();
    match Analysis::first_reachable(program, entered.iter().copied()) {
        Some(position) => Err(program.refuse(
            entered[position],
            "it runs on into data, so the code cannot move",
        )),
        None => Ok(()),
    }
}

/// Behind an undecodable word, it is not certain where instructions start. Its function may slide
/// as a whole, but nothing may be inserted into it.
pub fn check_unknown_words(input: LayoutInput, arrangement: &Arrangement) -> Result<()> {
    let program = input.program;
    let is_changed = |function: &std::ops::Range<u64>| {
        let function = Old::range(function);
        let Some(section) = arrangement.map.holding(function.start) else {
            return false;
        };
        let spans = section.spans_before(function.start)..section.spans_before(function.end);
        section.spans[spans].iter().any(|span| {
            span.old_size != span.new_size
                && !matches!(span.kind, SpanKind::Padding | SpanKind::Prologue)
        })
    };
    let function = |address: u64| &program.function_at(address).range;
    let groups = program
        .scan
        .undecodable
        .chunk_by(|&a, &b| function(a).contains(&b));
    let words: Vec<u64> = groups
        .filter(|words| is_changed(function(words[0])))
        .flatten()
        .copied()
        .collect();
    match Analysis::first_reachable(program, words.iter().copied()) {
        Some(position) => Err(program.refuse(
            words[position],
            "this is no known instruction, and its function must be laid out again",
        )),
        None => Ok(()),
    }
}

/// Once a descriptor leads to a stub, only a function symbol still shows where the kernel's code
/// starts. Without one, data or an instruction that covers the entry would hide that code.
pub fn check_stubbed_entries(input: LayoutInput) -> Result<()> {
    let (program, object) = (input.program, input.program.object);
    let data = object.symbols().filter(|symbol| symbol.is_data());
    let data = data.filter(|symbol| program.text.at(symbol.address).is_some());
    let data = data.map(|data| data.address..data.address.saturating_add(data.raw.st_size));
    let cut = program
        .cut_short()
        .map(|word| word + 1..program.function_at(word).range.end + 1);
    let mut covers = data.chain(cut).peekable();
    if !program.is_decoded || covers.peek().is_none() {
        return Ok(());
    }
    let functions = object.symbols().filter(|symbol| symbol.is_function());
    let named: HashSet<u64> = functions.map(|symbol| symbol.address).collect();
    let stubbed = input.entries.iter().filter(|entry| entry.missing.is_some());
    let mut unnamed: Vec<u64> = stubbed.map(|entry| entry.address).collect();
    unnamed.retain(|entry| !named.contains(entry));
    let hidden = covers.find_map(|cover| {
        let entry = unnamed.get(unnamed.partition_point(|&entry| entry < cover.start));
        entry.filter(|entry| cover.contains(entry))
    });
    hidden.map_or(Ok(()), |&entry| {
        let reason = "its entry has no function symbol and lies in data or inside an instruction, \
                      so it can have no stub";
        Err(program.refuse(entry, reason))
    })
}

/// Refuses a branch to another section that would no longer reach. The linker aims it, so no island
/// can help. The distance is estimated with the sections back to back, in their order.
pub fn check_linked_branches(input: LayoutInput, map: &AddressMap) -> Result<()> {
    let starts = map.sections.iter().scan([0, 0], |next, section| {
        let start = *next;
        *next = [
            start[0] + (section.old.end - section.old.start),
            start[1] + (section.new.end - section.new.start),
        ];
        Some(start)
    });
    let starts: Vec<[u64; 2]> = starts.collect();
    let linked = |old: u64| {
        let old = Old(old);
        let position = map
            .sections
            .partition_point(|section| section.old.end <= old);
        let (section, [old_start, new_start]) =
            (map.sections.get(position)?, *starts.get(position)?);
        let within = old.0.checked_sub(section.old.start.0)?;
        Some([
            old_start + within,
            new_start + (section.landing(old) - section.new.start),
        ])
    };
    let falls_short = |&(site, target): &(u64, u64)| {
        linked(site).zip(linked(target)).is_some_and(|(from, to)| {
            let reaches = |at: usize| distance(New(from[at] + 4), New(to[at])).is_some();
            reaches(0) && !reaches(1)
        })
    };
    match input
        .program
        .text
        .linked_branches()
        .filter(falls_short)
        .min()
    {
        Some((site, _)) => Err(input.program.refuse(
            site,
            "it leads to another section, which it would no longer reach once linked",
        )),
        None => Ok(()),
    }
}
