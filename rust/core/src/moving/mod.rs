//! Moves the gates that were drawn in some files to another: docs/methods/moved-gates.md.

mod drift;
pub mod events;
mod files;
pub mod margins;
pub mod outline;
pub mod panel_tree;
pub mod place;
pub mod plot;
mod pool;
pub mod request;
