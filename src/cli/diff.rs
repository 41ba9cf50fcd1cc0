//! `--diff`: each patched site before and after, in the manner of a unified diff.

use glob::Pattern;

use super::console;
use super::work::Record;

/// Appends to `text` the patches of all functions, or of those that `wanted` selects.
pub fn show(text: &mut String, records: &[Record], wanted: Option<&Pattern>) {
    let wanted = wanted.map(|pattern| widened(pattern, records));
    for record in records {
        for object in &record.report.objects {
            let mut heading = Some(format!("--- {}\n", record.place_of(object)));
            for patch in &object.patches {
                if wanted
                    .as_ref()
                    .is_some_and(|wanted| !wanted.matches(&patch.function))
                {
                    continue;
                }
                text.extend(heading.take());
                let (old, new) = (patch.address.old, patch.address.new);
                *text += &format!(
                    "@@ {} {old:#x} -> {new:#x} @@ {}\n",
                    patch.function, patch.rule
                );
                text.extend(patch.before.iter().flat_map(|line| ["-  ", line, "\n"]));
                text.extend(patch.after.iter().flat_map(|line| ["+  ", line, "\n"]));
            }
        }
    }
    if let Some(wanted) = wanted.filter(|_| text.is_empty()) {
        let wanted = hotswap_rewrite::printable(wanted.as_str().as_bytes());
        console::remark(format_args!("no patched function matches '{wanted}'"));
    }
}

/// Mangled names are too long to type, so a plain word that names no function matches any part.
fn widened(pattern: &Pattern, records: &[Record]) -> Pattern {
    let word = pattern.as_str();
    let objects = records.iter().flat_map(|record| &record.report.objects);
    let mut functions = objects.flat_map(|object| &object.functions);
    if Pattern::escape(word) != word || functions.any(|known| known.name.as_deref() == Some(word)) {
        return pattern.clone();
    }
    Pattern::new(&format!("*{word}*")).unwrap_or_else(|_| pattern.clone())
}
