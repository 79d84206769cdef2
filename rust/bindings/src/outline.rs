//! Learning a gate's outline, and laying it over new events.

use cytosift_core::outline::{self, Edge, Labelled};
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::arrays::{Rows, Table, Vector, matrix, table};
use crate::doorway::Job;

/// The fields of `Edge`, in order.
type PlainEdge = ([usize; 2], [f32; 2], f32, bool);
/// An edge, with its cuts, their measurements and the precisions of those.
type PlainLearned = (PlainEdge, Vec<f32>, Vec<f32>, Vec<f32>);

fn edges(plain: Vec<PlainEdge>) -> Vec<Edge> {
    let edge = |(markers, weights, sharpness, or_previous)| Edge {
        markers,
        weights,
        sharpness,
        or_previous,
    };
    plain.into_iter().map(edge).collect()
}

#[pyfunction]
fn learn_outline(
    job: &Job,
    events: Table<'_>,
    members: PyReadonlyArray1<'_, bool>,
    weights: PyReadonlyArray1<'_, f32>,
    sizes: Vec<usize>,
    shifts: Table<'_>,
    seed: u64,
) -> PyResult<Vec<PlainLearned>> {
    let data = Labelled {
        events: matrix(&events)?,
        members: members.as_slice()?,
        weights: weights.as_slice()?,
        sizes: &sizes,
        shifts: matrix(&shifts)?,
    };
    let learned = job.run(events.py(), |context| outline::learn(context, data, seed))?;
    let plain = |side: outline::Learned| {
        let Edge { markers, weights, sharpness, or_previous } = side.edge;
        ((markers, weights, sharpness, or_previous), side.cuts, side.measured, side.precisions)
    };
    Ok(learned.into_iter().map(plain).collect())
}

#[pyfunction]
fn outline_scores<'py>(
    py: Python<'py>,
    job: &Job,
    events: Table<'_>,
    outline: Vec<PlainEdge>,
    cuts: Vec<f32>,
    reaches: Vec<f32>,
) -> PyResult<(Vector<'py, i64>, Vector<'py>)> {
    let (events, edges) = (matrix(&events)?, edges(outline));
    let (rows, chances) =
        job.run(py, |context| outline::scores(context, events, &edges, &cuts, &reaches))?;
    Ok((rows.into_pyarray(py), chances.into_pyarray(py)))
}

#[pyfunction]
fn outline_profiles<'py>(
    py: Python<'py>,
    job: &Job,
    events: Table<'_>,
    weights: PyReadonlyArray1<'_, f32>,
    outline: Vec<PlainEdge>,
    cuts: Vec<f32>,
    middles: Vec<f32>,
) -> PyResult<Rows<'py>> {
    let (events, weights, edges) = (matrix(&events)?, weights.as_slice()?, edges(outline));
    let counts = job
        .run(py, |context| outline::profiles(context, events, weights, &edges, &cuts, &middles))?;
    table(py, counts, outline::PROFILE_BINS)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("PROFILE_BINS", outline::PROFILE_BINS)?;
    module.add("PROFILE_STEP", outline::PROFILE_STEP)?;
    module.add_function(wrap_pyfunction!(learn_outline, module)?)?;
    module.add_function(wrap_pyfunction!(outline_scores, module)?)?;
    module.add_function(wrap_pyfunction!(outline_profiles, module)?)
}
