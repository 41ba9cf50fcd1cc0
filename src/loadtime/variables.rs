//! What `hotswap-run` and the library agree on.

/// `a0` or `b0`: the stepping of every gfx1250 agent, whatever it reports.
pub const STEPPING: &str = "HOTSWAP_STEPPING";
/// `1`: print a line for each load.
pub const LOG: &str = "HOTSWAP_LOG";
/// `0`: fail the load of an object with a site that cannot be patched, and make no trap of it.
pub const TRAPS: &str = "HOTSWAP_TRAP_UNPATCHABLE";
/// The folder that gets a report, the input and the result of each rewrite.
pub const DUMP: &str = "HOTSWAP_DUMP";

/// The exit code when the program cannot be run under the library. `env` and `timeout` use the
/// same one for their own failures.
pub const EXIT_NOT_HOOKED: u8 = 125;
