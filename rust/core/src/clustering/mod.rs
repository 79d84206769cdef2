//! FLOPTICS: events go into grid bins, and OPTICS orders the bins.
//!
//! [`equal_width`] is the published binning and [`adaptive`] the whole default method.

pub mod adaptive;
mod boxes;
mod draw;
pub mod equal_width;
pub mod grid;
mod group;
mod landscape;
mod layout;
mod merge;
pub mod optics;
mod points;
pub mod sampling;
pub mod scale;
mod ties;
pub mod tree;
mod valley;
mod ward;

/// Events in one piece of parallel work.
const CHUNK: usize = 2048;
