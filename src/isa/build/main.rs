//! Turns `opcodes.txt` into the static data that `table.rs` declares, so nothing is parsed at run
//! time. The table is generated and committed; a line that does not parse stops the build.

mod output;
mod parse;
mod spell;

use std::path::Path;

use output::Output;
use parse::parse;

const TABLE: &str = "src/isa/opcodes.txt";

fn main() {
    println!("cargo::rerun-if-changed={TABLE}");
    let text = std::fs::read_to_string(TABLE).unwrap();
    let mut output = Output::default();
    for line in text.lines().filter_map(|line| line.strip_prefix("names ")) {
        output.add_names(line);
    }
    let families = parse(&text);
    for (index, family) in families.iter().enumerate() {
        match family.name.split_once('.') {
            None => output.add_family(family),
            Some((name, "x")) => output.add_dual(name, family, &families[index + 1]),
            Some(_) => {}
        }
    }
    let folder = std::env::var_os("OUT_DIR").unwrap();
    std::fs::write(Path::new(&folder).join("names.rs"), &output.names).unwrap();
    std::fs::write(Path::new(&folder).join("table.rs"), output.finish()).unwrap();
}
