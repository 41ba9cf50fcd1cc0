//! `--diff`: each patched site before and after, in the manner of a unified diff.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};
use glob::Pattern;
use hotswap_rewrite::demangled;
use hotswap_rewrite::report::{Patch, rule_title};

use super::arguments::Job;
use super::console;
use super::work::Record;

/// A run of like sites is folded from this length on.
const FOLDED: usize = 3;

const FILE: Style = Style::new().bold();
const HEADING: Style = AnsiColor::Cyan.on_default();
const OLD: Style = AnsiColor::Red.on_default();
const NEW: Style = AnsiColor::Green.on_default();

struct Page {
    text: String,
    has_colour: bool,
}

/// The patches of all functions, or of those that `--kernel` selects.
pub fn show(job: &Job, records: &[Record], has_colour: bool) -> String {
    let wanted = job.kernel.as_ref().map(|text| selection(text, records));
    let text = String::new();
    let mut page = Page { text, has_colour };
    for record in records {
        for object in &record.report.objects {
            let mut place = Some(record.place_of(object));
            for patches in object.patches.chunk_by(|a, b| a.function == b.function) {
                let names = [&patches[0].function, &demangled(&patches[0].function)];
                let selects = |wanted: &Pattern| names.iter().any(|name| wanted.matches(name));
                if wanted.as_ref().is_none_or(selects) {
                    if let Some(place) = place.take() {
                        page.line(FILE, format_args!("--- {place}"));
                    }
                    page.function(names[1], patches, !job.verbose());
                }
            }
        }
    }
    if let Some(wanted) = job.kernel.as_ref().filter(|_| page.text.is_empty()) {
        let wanted = hotswap_rewrite::printable(wanted.as_bytes());
        console::remark(format_args!("no patched function matches '{wanted}'"));
    }
    page.text
}

impl Page {
    fn function(&mut self, name: &str, patches: &[Patch], folds: bool) {
        for run in patches.chunk_by(|a, b| folds && are_alike(a, b)) {
            if let [first, .., last] = run
                && run.len() >= FOLDED
            {
                self.patch(name, first);
                let (more, end) = (run.len() - 1, last.address.old);
                let fold = format_args!("@@ and {more} more like it, up to {end:#x} @@");
                self.line(HEADING, fold);
            } else {
                run.iter().for_each(|patch| self.patch(name, patch));
            }
        }
    }

    fn patch(&mut self, function: &str, patch: &Patch) {
        let (old, new) = (patch.address.old, patch.address.new);
        let rules: Vec<_> = patch.rule.split(", ").map(titled).collect();
        let source = patch
            .source
            .as_ref()
            .map_or(String::new(), |line| format!(" at {line}"));
        let rules = rules.join(", ");
        let heading = format_args!("@@ {function} {old:#x} -> {new:#x} @@ {rules}{source}");
        self.line(HEADING, heading);
        for (style, sign, lines) in [
            (OLD, '-', &patch.before[..]),
            (NEW, '+', &patch.after[..]),
            (Style::new(), ' ', patch.next.as_slice()),
        ] {
            lines
                .iter()
                .for_each(|line| self.line(style, format_args!("{sign}  {line}")));
        }
    }

    fn line(&mut self, style: Style, text: impl Display) {
        let style = if self.has_colour { style } else { Style::new() };
        self.text += &format!("{style}{text}{style:#}\n");
    }
}

/// A rule's title with its id, by which the docs list it. Prologues and thunks have only a name.
fn titled(rule: &str) -> String {
    match (rule_title(rule), rule.split_once('-')) {
        (Some(title), Some((id, _))) => format!("{title} ({id})"),
        _ => rule.to_owned(),
    }
}

/// Whether two patches of one source line differ only in their operands. Each trap is shown.
fn are_alike(first: &Patch, second: &Patch) -> bool {
    fn opcodes(lines: &[String]) -> impl Iterator<Item = Option<&str>> {
        lines.iter().map(|line| line.split(' ').next())
    }
    first.rule == second.rule
        && first.rule != "trap"
        && first.source == second.source
        && opcodes(&first.before).eq(opcodes(&second.before))
        && opcodes(&first.after).eq(opcodes(&second.after))
}

/// Takes `text` as a whole name, or else as a part of one, or else as a glob. The order matters,
/// since a C++ signature has `*` and `[` in it.
fn selection(text: &str, records: &[Record]) -> Pattern {
    let objects = records.iter().flat_map(|record| &record.report.objects);
    let functions = objects.flat_map(|object| &object.functions);
    let names: Vec<_> = functions
        .filter_map(|function| function.name.as_ref())
        .flat_map(|name| [name.clone(), demangled(name)])
        .collect();
    let literal = Pattern::escape(text);
    let is_part = literal == text || names.iter().any(|name| name.contains(text));
    let glob = if names.iter().any(|name| name == text) {
        literal
    } else if is_part && text != "*" {
        format!("*{literal}*")
    } else {
        text.to_owned()
    };
    Pattern::new(&glob).unwrap_or_default()
}
