//! How alike events and samples are: landmarks, drift, shared events and the SVMs' kernel.

use cytosift_core::landmarks::{self, Scaling};
use cytosift_core::laplacian;
use cytosift_core::mixture::Mixture;
use cytosift_core::populations::overlaps::overlaps;
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::arrays::{Rows, Table, Vector, matrix, table};
use crate::job::Job;

/// Means, variances and shares.
type PlainMixture<'py> = (Table<'py>, Table<'py>, PyReadonlyArray1<'py, f32>);

/// The fields of `Scaling`, in order.
type PlainScaling<'py> = [PyReadonlyArray1<'py, f32>; 4];

fn scaling<'a>([low, high, mean, gain]: &'a PlainScaling) -> PyResult<Scaling<'a>> {
    Ok(Scaling {
        low: low.as_slice()?,
        high: high.as_slice()?,
        mean: mean.as_slice()?,
        gain: gain.as_slice()?,
    })
}

fn mixture((means, variances, shares): &PlainMixture) -> PyResult<Mixture> {
    Ok(Mixture {
        means: matrix(means)?.values().to_vec(),
        variances: matrix(variances)?.values().to_vec(),
        shares: shares.as_slice()?.to_vec(),
    })
}

#[pyfunction]
fn standardise<'py>(
    py: Python<'py>,
    job: &Job,
    events: Table<'_>,
    units: PlainScaling<'_>,
) -> PyResult<Rows<'py>> {
    let (events, scaling) = (matrix(&events)?, scaling(&units)?);
    table(py, job.run(py, |_| scaling.standardise(events))?, events.columns())
}

#[pyfunction]
fn marker_histograms<'py>(
    py: Python<'py>,
    job: &Job,
    events: Table<'_>,
    low: Vec<f32>,
    high: Vec<f32>,
    bins: usize,
) -> PyResult<Rows<'py>> {
    let events = matrix(&events)?;
    table(py, job.run(py, |_| landmarks::histograms(events, &low, &high, bins))?, bins)
}

#[pyfunction]
fn nearest_landmarks<'py>(
    py: Python<'py>,
    job: &Job,
    events: Table<'_>,
    units: PlainScaling<'_>,
    landmarks: Table<'_>,
) -> PyResult<Vector<'py, u32>> {
    let (events, scaling, points) = (matrix(&events)?, scaling(&units)?, matrix(&landmarks)?);
    let found = job.run(py, |context| landmarks::nearest(context, events, scaling, points))?;
    Ok(found.into_pyarray(py))
}

#[pyfunction]
fn refit_mixture<'py>(
    py: Python<'py>,
    job: &Job,
    start: PlainMixture<'_>,
    events: Table<'_>,
    steps: usize,
) -> PyResult<(Rows<'py>, Rows<'py>, Vector<'py>)> {
    let (start, events) = (mixture(&start)?, matrix(&events)?);
    let Mixture { means, variances, shares } =
        job.run(py, |context| start.refit(context, events, steps))?;
    let width = events.columns();
    Ok((table(py, means, width)?, table(py, variances, width)?, shares.into_pyarray(py)))
}

#[pyfunction]
fn mixture_drift<'py>(
    py: Python<'py>,
    job: &Job,
    reference: PlainMixture<'_>,
    events: Table<'_>,
    units: PlainScaling<'_>,
) -> PyResult<(Vector<'py>, Rows<'py>, Vector<'py>)> {
    let (reference, events, scaling) = (mixture(&reference)?, matrix(&events)?, scaling(&units)?);
    let drift = job.run(py, |context| reference.drift(context, events, scaling))?;
    let means = table(py, drift.means, events.columns())?;
    Ok((drift.shift.into_pyarray(py), means, drift.trust.into_pyarray(py)))
}

#[pyfunction]
fn mask_overlaps<'py>(
    py: Python<'py>,
    job: &Job,
    masks: Vec<PyReadonlyArray1<'_, u64>>,
) -> PyResult<Rows<'py, i64>> {
    let masks = masks.iter().map(|mask| Ok(mask.as_slice()?)).collect::<PyResult<Vec<_>>>()?;
    table(py, job.run(py, |context| overlaps(context, &masks))?, masks.len())
}

#[pyfunction]
fn laplacian_gram<'py>(py: Python<'py>, job: &Job, points: Table<'_>) -> PyResult<Rows<'py>> {
    let points = matrix(&points)?;
    let values = job.run(py, |context| laplacian::gram(context, points))?;
    table(py, values, points.len())
}

#[pyfunction]
fn laplacian_decisions<'py>(
    py: Python<'py>,
    job: &Job,
    events: Table<'_>,
    support: Table<'_>,
    coefficients: PyReadonlyArray1<'_, f32>,
) -> PyResult<Vector<'py>> {
    let (events, support, weights) =
        (matrix(&events)?, matrix(&support)?, coefficients.as_slice()?);
    let sums = job.run(py, |context| laplacian::decisions(context, events, support, weights))?;
    Ok(sums.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(standardise, module)?)?;
    module.add_function(wrap_pyfunction!(marker_histograms, module)?)?;
    module.add_function(wrap_pyfunction!(nearest_landmarks, module)?)?;
    module.add_function(wrap_pyfunction!(refit_mixture, module)?)?;
    module.add_function(wrap_pyfunction!(mixture_drift, module)?)?;
    module.add_function(wrap_pyfunction!(mask_overlaps, module)?)?;
    module.add_function(wrap_pyfunction!(laplacian_gram, module)?)?;
    module.add_function(wrap_pyfunction!(laplacian_decisions, module)?)
}
