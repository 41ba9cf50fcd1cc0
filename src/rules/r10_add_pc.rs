//! R10: `s_add_pc_i64` can page-fault on A0, and LLVM 22 uses it for long branches. It becomes a
//! plain branch, which the layout aims and carries as far as it must go.
//!
//! ```text
//! s_add_pc_i64 0x48bf8   ->   s_branch target
//! ```
//!
//! Only 32,768 branches can pass one place in one direction. And none can land in data. So
//! where a function has very many long jumps, or one goes far across data, it takes a spare SGPR
//! pair instead, if there is one:
//!
//! ```text
//! s_add_pc_i64 0x48bf8   ->   s_get_pc_i64 s[8:9]
//!                             s_add_nc_u64 s[8:9], s[8:9], distance
//!                             s_set_pc_i64 s[8:9]
//! ```

use super::site::encode;
use super::{FixUpKind, Rule, RuleResult, Site};
use crate::isa::{Value, op};
use crate::program::Transfer;

pub const RULE: Rule = Rule::new("R10-add-pc", |op| op == op::S_ADD_PC_I64, apply);

const MANY: usize = 1024;
const FAR: u64 = 96 << 10;
/// The layout fills in the distance; this one has the size of the longest.
const ANY_DISTANCE: Value = Value::Literal(u64::MAX << 32);

fn apply(site: &mut Site) -> RuleResult {
    let program = site.analysis.program;
    let flow = program.flow(site.address, &site.instruction);
    let Transfer::Jump(target) = flow.transfer else {
        return Err("its distance is in a register, or leads to no instruction");
    };
    let crosses_data = site.address.abs_diff(target) > FAR
        && program
            .functions
            .has_data_between(&program.text, site.address, target);
    let function = &program.function_at(site.address).range;
    let before = |end| program.scan.long_jumps.partition_point(|jump| jump.0 < end);
    site.clear();
    if (crosses_data || before(function.end) - before(function.start) > MANY)
        && let Some(pair) = site.free_sgprs(2).map(Value::Scalar)
    {
        site.scalar(op::S_GET_PC_I64, &[pair])?;
        let add = encode(op::S_ADD_NC_U64, &[pair, pair, ANY_DISTANCE])?;
        site.push(add);
        let from_pc = add.size() as u32;
        site.fix_up(FixUpKind::Literal { from_pc }, target);
        return site.scalar(op::S_SET_PC_I64, &[pair]);
    }
    site.push(encode(op::S_BRANCH, &[])?);
    site.fix_up(FixUpKind::Branch, target);
    Ok(())
}
