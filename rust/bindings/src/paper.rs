//! Faithful downsampling and the kernels of the published method.

use cytosift_core::downsample::downsample;
use cytosift_core::paper::cells::Cells;
use cytosift_core::paper::kde::Kde;
use cytosift_core::paper::{divergence, prefilter, vote};
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::arrays::{Rows, Table, Vector, matrix, table};
use crate::job::{Job, exception};

type Numbers<'py> = Vector<'py, u32>;

/// The fields of `similarity.paper_divergence.Density`.
#[derive(FromPyObject)]
struct Density<'py> {
    points: Table<'py>,
    weights: PyReadonlyArray1<'py, f32>,
    sigma: f32,
}

impl Density<'_> {
    fn view(&self) -> PyResult<Kde<'_>> {
        Kde::new(matrix(&self.points)?, self.weights.as_slice()?, self.sigma).map_err(exception)
    }
}

/// The fields of `similarity.paper_divergence.Summary`.
#[derive(FromPyObject)]
struct Summary<'py> {
    density: Density<'py>,
    roots: PyReadonlyArray1<'py, f32>,
}

impl Summary<'_> {
    fn view(&self) -> PyResult<divergence::Summary<'_>> {
        divergence::Summary::new(self.density.view()?, self.roots.as_slice()?).map_err(exception)
    }
}

fn views<'a>(summaries: &'a [Summary<'_>]) -> PyResult<Vec<divergence::Summary<'a>>> {
    summaries.iter().map(Summary::view).collect()
}

/// The fields of `gating.qiu2015.method.Member`.
#[derive(FromPyObject)]
struct Member<'py> {
    rare: Density<'py>,
    coefficients: PyReadonlyArray1<'py, f64>,
    intercept: f64,
}

impl Member<'_> {
    fn view(&self) -> PyResult<vote::Member<'_>> {
        let coefficients = self.coefficients.as_slice()?;
        Ok(vote::Member { rare: self.rare.view()?, coefficients, intercept: self.intercept })
    }
}

#[pyfunction]
fn faithful_downsample<'py>(
    py: Python<'py>,
    job: &Job,
    events: Table<'py>,
    target: usize,
    seed: u64,
) -> PyResult<(Numbers<'py>, Numbers<'py>, Numbers<'py>, f32)> {
    let events = matrix(&events)?;
    let found = job.run(py, |context| downsample(context, events, target, seed))?;
    let [rows, counts, assignment] =
        [found.rows, found.counts, found.assignment].map(|values| values.into_pyarray(py));
    Ok((rows, counts, assignment, found.sigma))
}

#[pyfunction]
fn own_roots<'py>(py: Python<'py>, job: &Job, density: Density<'py>) -> PyResult<Vector<'py>> {
    let kde = density.view()?;
    Ok(job.run(py, |context| divergence::own_roots(context, &kde))?.into_pyarray(py))
}

#[pyfunction]
fn divergence_matrix<'py>(
    py: Python<'py>,
    job: &Job,
    rows: Vec<Summary<'py>>,
    columns: Option<Vec<Summary<'py>>>,
) -> PyResult<Rows<'py, f64>> {
    let (rows, columns) = (views(&rows)?, columns.as_deref().map(views).transpose()?);
    let values = job.run(py, |context| divergence::matrix(context, &rows, columns.as_deref()))?;
    table(py, values, columns.as_ref().unwrap_or(&rows).len())
}

#[pyfunction]
fn least_divergent<'py>(
    py: Python<'py>,
    job: &Job,
    query: Summary<'py>,
    candidates: Vec<Summary<'py>>,
    count: usize,
) -> PyResult<(Vec<usize>, Vec<f64>)> {
    let (query, candidates) = (query.view()?, views(&candidates)?);
    let found = job.run(py, |context| divergence::nearest(context, &query, &candidates, count))?;
    Ok(found.into_iter().unzip())
}

#[pyfunction]
fn densest_events<'py>(
    py: Python<'py>,
    job: &Job,
    events: Table<'py>,
    densities: Vec<Density<'py>>,
    keep: usize,
) -> PyResult<Vec<Numbers<'py>>> {
    let events = matrix(&events)?;
    let kdes = densities.iter().map(Density::view).collect::<PyResult<Vec<_>>>()?;
    let kept: Vec<_> = job.run(py, |context| {
        let cells = Cells::new(context, events, &kdes)?;
        kdes.iter().map(|kde| prefilter::densest(context, &cells, kde, keep)).collect()
    })?;
    Ok(kept.into_iter().map(|rows| rows.into_pyarray(py)).collect())
}

#[pyfunction]
fn majority_votes<'py>(
    py: Python<'py>,
    job: &Job,
    events: Table<'py>,
    ensembles: Vec<Vec<Member<'py>>>,
    keep: usize,
) -> PyResult<Vec<(Numbers<'py>, Numbers<'py>)>> {
    let events = matrix(&events)?;
    let ensembles = ensembles.iter().map(|members| members.iter().map(Member::view).collect());
    let ensembles = ensembles.collect::<PyResult<Vec<Vec<_>>>>()?;
    let outcomes: Vec<_> = job.run(py, |context| {
        let kdes: Vec<_> = ensembles.iter().flatten().map(|member| member.rare).collect();
        let cells = Cells::new(context, events, &kdes)?;
        ensembles.iter().map(|members| vote::vote(context, &cells, members, keep)).collect()
    })?;
    let columns = |calls: Vec<vote::Call>| {
        let (rows, accepted): (Vec<_>, Vec<_>) = calls.iter().map(|c| (c.row, c.accepted)).unzip();
        (rows.into_pyarray(py), accepted.into_pyarray(py))
    };
    Ok(outcomes.into_iter().map(columns).collect())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(faithful_downsample, module)?)?;
    module.add_function(wrap_pyfunction!(own_roots, module)?)?;
    module.add_function(wrap_pyfunction!(divergence_matrix, module)?)?;
    module.add_function(wrap_pyfunction!(least_divergent, module)?)?;
    module.add_function(wrap_pyfunction!(densest_events, module)?)?;
    module.add_function(wrap_pyfunction!(majority_votes, module)?)
}
