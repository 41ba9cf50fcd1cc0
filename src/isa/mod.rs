//! The gfx1250 instruction set.
