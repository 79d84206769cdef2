//! Medians, members and CLR text, from packed masks.

use cytosift_core::gates::mask::{count, members_at};
use cytosift_core::populations::{clr, medians};
use cytosift_core::prepare::Recipe;
use numpy::{IntoPyArray, PyReadonlyArray1, PyReadwriteArray1};
use pyo3::prelude::*;

use crate::arrays::{Rows, Table, Vector, matrix, table};
use crate::job::{Job, exception};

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

#[pyfunction]
fn clr_lines(
    py: Python<'_>,
    masks: Vec<Words<'_>>,
    first_word: usize,
    mut text: PyReadwriteArray1<'_, u8>,
) -> PyResult<()> {
    let (masks, text) = (slices(&masks)?, text.as_slice_mut()?);
    py.detach(|| clr::write_lines(&masks, first_word, text)).map_err(exception)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("CLR_SLACK", clr::SLACK)?;
    module.add_function(wrap_pyfunction!(population_medians, module)?)?;
    module.add_function(wrap_pyfunction!(spaced_members, module)?)?;
    module.add_function(wrap_pyfunction!(clr_lines, module)?)
}
