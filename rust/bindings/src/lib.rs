//! `cytosift._core`: converts arrays and errors, and holds no algorithm.

mod arrays;
mod boundary;
mod clustering;
mod distinct;
mod gates;
mod histogram;
mod job;
mod moving;
mod paper;
mod populations;
mod prepare;
mod similarity;
mod warp;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<job::Job>()?;
    paper::register(module)?;
    distinct::register(module)?;
    gates::register(module)?;
    boundary::register(module)?;
    prepare::register(module)?;
    clustering::register(module)?;
    similarity::register(module)?;
    warp::register(module)?;
    moving::register(module)?;
    histogram::register(module)?;
    populations::register(module)?;
    // Without this, `_core.pyi` would have to list every name twice.
    module.delattr("__all__")
}
