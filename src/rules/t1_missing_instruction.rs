//! T1: an instruction that the target processor lacks is refused.

use super::{Pass, Rule, Trigger};

pub const RULE: Rule = Rule {
    passes: Pass::ALL,
    trigger: Trigger::Requested(|_, _| false),
    ..Rule::new(
        "T1-missing-instruction",
        |_| false,
        |_| Err("the target lacks this instruction"),
    )
};
