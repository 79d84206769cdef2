//! The algorithms of cytosift, on plain slices.
//!
//! Functions run on the caller's rayon pool and give the same result at any thread count: work is
//! cut into chunks of a fixed size, and partial results are combined in order.

pub mod boundary;
pub mod clustering;
pub mod context;
pub mod distinct;
pub mod downsample;
pub mod error;
pub mod gates;
pub mod landmarks;
pub mod laplacian;
pub mod matrix;
pub mod mixture;
pub mod moving;
pub mod paper;
pub mod populations;
pub mod prepare;
pub mod simd;
pub mod warp;
