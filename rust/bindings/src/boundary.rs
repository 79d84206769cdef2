//! Learning a gate's boundary, and laying it over new events.

use cytosift_core::boundary::{self, Edge, Labelled};
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::arrays::{Rows, Table, Vector, matrix, table};
use crate::job::Job;

/// The fields of `Edge`, in order.
type PlainEdge = ([usize; 2], [f32; 2], f32, bool);
/// An edge, with its thresholds, their measurements and the precisions of those.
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
fn learn_boundary(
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
    let learned = job.run(events.py(), |context| boundary::learn(context, data, seed))?;
    let plain = |side: boundary::Learned| {
        let Edge { markers, weights, sharpness, or_previous } = side.edge;
        (
            (markers, weights, sharpness, or_previous),
            side.thresholds,
            side.measured,
            side.precisions,
        )
    };
    Ok(learned.into_iter().map(plain).collect())
}

#[pyfunction]
fn boundary_scores<'py>(
    py: Python<'py>,
    job: &Job,
    events: Table<'_>,
    boundary: Vec<PlainEdge>,
    thresholds: Vec<f32>,
    reaches: Vec<f32>,
) -> PyResult<(Vector<'py, i64>, Vector<'py>)> {
    let (events, edges) = (matrix(&events)?, edges(boundary));
    let (rows, chances) =
        job.run(py, |context| boundary::scores(context, events, &edges, &thresholds, &reaches))?;
    Ok((rows.into_pyarray(py), chances.into_pyarray(py)))
}

#[pyfunction]
fn boundary_profiles<'py>(
    py: Python<'py>,
    job: &Job,
    events: Table<'_>,
    weights: PyReadonlyArray1<'_, f32>,
    boundary: Vec<PlainEdge>,
    thresholds: Vec<f32>,
    middles: Vec<f32>,
) -> PyResult<Rows<'py>> {
    let (events, weights, edges) = (matrix(&events)?, weights.as_slice()?, edges(boundary));
    let counts = job.run(py, |context| {
        boundary::profiles(context, events, weights, &edges, &thresholds, &middles)
    })?;
    table(py, counts, boundary::PROFILE_BINS)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("PROFILE_BINS", boundary::PROFILE_BINS)?;
    module.add("PROFILE_STEP", boundary::PROFILE_STEP)?;
    module.add_function(wrap_pyfunction!(learn_boundary, module)?)?;
    module.add_function(wrap_pyfunction!(boundary_scores, module)?)?;
    module.add_function(wrap_pyfunction!(boundary_profiles, module)?)
}
