//! The boundary of a manual gate: the few straight edges that a scientist drew, recovered from the
//! events inside it. Every sample shares the edges, and has its own threshold along each.

mod apply;
mod candidate;
mod edge;
mod events;
mod likelihood;
mod polish;
mod propose;
mod search;

pub use apply::{PROFILE_BINS, PROFILE_STEP, profiles, scores};
pub use edge::Edge;
pub use events::Labelled;
pub use search::{Learned, learn};
