//! The kernels of the published rare-cell method (Qiu 2015).

mod bounds;
pub mod cells;
pub mod divergence;
pub mod kde;
pub mod prefilter;
pub mod vote;
