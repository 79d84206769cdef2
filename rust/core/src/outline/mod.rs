//! The outline of a manual gate: the few straight edges that a scientist drew, recovered from the
//! events inside it. Every sample shares the edges, and has its own cut along each.

mod apply;
mod edge;
mod likelihood;
mod polish;
mod pool;
mod propose;
mod search;
mod sketch;

pub use apply::{PROFILE_BINS, PROFILE_STEP, profiles, scores};
pub use edge::Edge;
pub use pool::Labelled;
pub use search::{Learned, learn};
