//! Gates as people draw them: axes, shapes, and a tree of them applied to events.

mod biexponential;
pub mod bins;
pub mod columns;
pub mod histogram;
pub mod mask;
mod outline;
pub mod shape;
pub mod transform;
pub mod tree;
