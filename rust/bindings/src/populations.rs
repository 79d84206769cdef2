//! Medians, members and CLR text, from packed masks.

use std::fs::File;
use std::path::PathBuf;

use cytosift_core::gates::mask::{count, members_at};
use cytosift_core::populations::{clr, medians};
use cytosift_core::prepare::Recipe;
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::arrays::{Rows, Table, Vector, matrix, table};
use crate::job::Job;

type Words<'py> = PyReadonlyArray1<'py, u64>;

fn slices<'a>(masks: &'a [Words<'_>]) -> PyResult<Vec<&'a [u64]>> {
    masks.iter().map(|mask| Ok(mask.as_slice()?)).collect()
}

/// Per mask, the medians of `sources` after `mixing`, as `prepare_events` takes those.
#[pyfunction]
fn population_medians<'py>(
    job: &Job,
    events: Table<'py>,
    sources: Vec<usize>,
    mixing: Option<Table<'py>>,
    masks: Vec<Words<'py>>,
) -> PyResult<Rows<'py, f64>> {
    let mixing = mixing.as_ref().map(matrix).transpose()?;
    let features = mixing.map_or(sources.len(), |mixing| mixing.columns());
    let (gains, curved) = (vec![1.0; features], vec![false; features]);
    let recipe = Recipe { sources: &sources, mixing, gains: &gains, curved: &curved };
    let (py, events, masks) = (events.py(), matrix(&events)?, slices(&masks)?);
    table(py, job.run(py, |context| medians::medians(context, events, recipe, &masks))?, features)
}

/// The rows of at most `most` members, evenly spaced among all.
#[pyfunction]
fn spaced_members(mask: Words<'_>, most: usize) -> PyResult<Vector<'_, i64>> {
    let words = mask.as_slice()?;
    let step = count(words) / most.max(1) + 1;
    let rows = members_at(words, (0..).step_by(step));
    Ok(rows.into_iter().map(|row| row as i64).collect::<Vec<_>>().into_pyarray(mask.py()))
}

/// Adds a CLR line per event to the file. It does so itself, since each block that went through
/// Python would wait for the GIL.
#[pyfunction]
fn append_clr_lines(
    py: Python<'_>,
    job: &Job,
    path: PathBuf,
    masks: Vec<Words<'_>>,
    events: usize,
) -> PyResult<()> {
    let (masks, file) = (slices(&masks)?, File::options().append(true).open(path)?);
    Ok(job.run(py, |context| clr::write(context, &masks, events, file))??)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(population_medians, module)?)?;
    module.add_function(wrap_pyfunction!(spaced_members, module)?)?;
    module.add_function(wrap_pyfunction!(append_clr_lines, module)?)
}
