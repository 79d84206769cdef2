//! Gates as people draw them: axes, shapes, and a tree of them applied to events.

pub mod bins;
pub mod columns;
pub mod histogram;
pub mod shape;
pub mod transform;
pub mod tree;
