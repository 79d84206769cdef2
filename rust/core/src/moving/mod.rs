//! Moves the gates that were drawn in some files to another: docs/methods/moved-gates.md.

pub mod events;
pub mod margins;
pub mod outline;
pub mod place;
pub mod plot;
mod pool;

pub static TUNE: std::sync::RwLock<Vec<(String, f64)>> = std::sync::RwLock::new(Vec::new());
pub fn t(name: &str, default: f64) -> f64 {
    TUNE.read().unwrap().iter().find(|e| e.0 == name).map_or(default, |e| e.1)
}
