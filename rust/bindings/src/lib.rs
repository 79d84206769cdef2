//! `cytosift._core`: converts arrays and errors, and holds no algorithm.

mod arrays;
mod clustering;
mod distinct;
mod doorway;
mod outline;
mod paper;
mod prepare;
mod resemblance;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<doorway::Job>()?;
    paper::register(module)?;
    distinct::register(module)?;
    outline::register(module)?;
    prepare::register(module)?;
    clustering::register(module)?;
    resemblance::register(module)?;
    // Without this, `_core.pyi` would have to list every name twice.
    module.delattr("__all__")
}
