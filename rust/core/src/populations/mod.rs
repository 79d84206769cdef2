//! What is computed from populations' masks, which hold a bit per event.

pub mod clr;
pub mod medians;
pub mod overlaps;
