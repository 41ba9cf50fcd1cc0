//! The conversions that A0 lacks.

mod scaled;
mod ue5m3;
