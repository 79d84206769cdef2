//! Compensation, transforms and the check for unusable values.

use cytosift_core::prepare::{self, Recipe};
use numpy::PyReadwriteArray2;
use pyo3::prelude::*;

use crate::arrays::{Table, matrix};
use crate::job::Job;

/// NumPy allocates `out`, because it asks the system for huge pages.
#[pyfunction]
fn prepare_events(
    job: &Job,
    events: Table<'_>,
    sources: Vec<usize>,
    mixing: Option<Table<'_>>,
    gains: Vec<f32>,
    curved: Vec<bool>,
    mut out: PyReadwriteArray2<'_, f32>,
) -> PyResult<bool> {
    let mixing = mixing.as_ref().map(matrix).transpose()?;
    let recipe = Recipe { sources: &sources, mixing, gains: &gains, curved: &curved };
    let (py, events, out) = (events.py(), matrix(&events)?, out.as_slice_mut()?);
    job.run(py, |context| prepare::prepare(context, events, recipe, out))
}

#[pyfunction]
fn all_measurable(py: Python<'_>, job: &Job, events: Table<'_>) -> PyResult<bool> {
    let values = matrix(&events)?.values();
    job.run(py, |context| prepare::all_measurable(context, values))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("LARGEST_VALUE", prepare::LARGEST)?;
    module.add_function(wrap_pyfunction!(prepare_events, module)?)?;
    module.add_function(wrap_pyfunction!(all_measurable, module)?)
}
