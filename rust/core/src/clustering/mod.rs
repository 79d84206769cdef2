//! FLOPTICS: events go into grid bins, and OPTICS orders the bins.
//!
//! [`equal_width`] is the published binning and [`adaptive`] the whole default method.

pub mod adaptive;
pub mod align;
mod binning;
mod boxes;
mod density;
pub mod discriminant;
pub mod equal_width;
pub mod grid;
pub mod importance;
mod merge;
mod moments;
pub mod optics;
mod points;
pub mod scale;
mod split;
pub mod subsample;
mod ties;
pub mod tree;
mod valley;
mod ward;

/// Events in one piece of parallel work.
const CHUNK: usize = 2048;
