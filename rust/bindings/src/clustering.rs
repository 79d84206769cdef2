//! The clustering kernels. Parts of a model travel as dicts of arrays.

use cytosift_core::clustering::adaptive::Model;
use cytosift_core::clustering::discriminant::Discriminant;
use cytosift_core::clustering::grid::{Grid, Node};
use cytosift_core::clustering::optics::Ordering;
use cytosift_core::clustering::scale::Scale;
use cytosift_core::clustering::subsample::Events;
use cytosift_core::clustering::tree::Tree;
use cytosift_core::clustering::{adaptive, align, equal_width, importance, optics, subsample};
use cytosift_core::error::require;
use cytosift_core::simd::LANES;
use numpy::{
    Element, IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArrayDyn, PyReadwriteArray1,
    PyReadwriteArray2,
};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{Rows, Table, Vector, matrix, table};
use crate::job::{Job, exception};

type Dict<'py> = Bound<'py, PyDict>;

fn ordering_to_dict(py: Python<'_>, ordering: Ordering) -> PyResult<Dict<'_>> {
    let order = ordering.order.into_iter().map(|bin| bin as i64);
    let predecessor = ordering.predecessor.into_iter().map(|bin| bin.map_or(-1, |bin| bin as i64));
    let dict = PyDict::new(py);
    dict.set_item("ordering", PyArray1::from_iter(py, order))?;
    dict.set_item("reachability", ordering.reachability.into_pyarray(py))?;
    dict.set_item("core_distances", ordering.core_distances.into_pyarray(py))?;
    dict.set_item("predecessor", PyArray1::from_iter(py, predecessor))?;
    Ok(dict)
}

fn grid_to_dict(py: Python<'_>, model: Model) -> PyResult<Dict<'_>> {
    let Model { scale, grid, discriminant, .. } = model;
    let nodes = || grid.nodes.iter();
    let dict = PyDict::new(py);
    dict.set_item("cut_markers", PyArray1::from_iter(py, nodes().map(|node| node.marker)))?;
    dict.set_item("cuts", PyArray1::from_iter(py, nodes().map(|node| node.cut)))?;
    dict.set_item("below", PyArray1::from_iter(py, nodes().map(|node| node.below)))?;
    dict.set_item("around", table(py, grid.around, LANES)?)?;
    dict.set_item("centres", table(py, grid.centres, scale.origin.len())?)?;
    dict.set_item("limits", grid.limits.into_pyarray(py))?;
    dict.set_item("means", table(py, discriminant.means, scale.origin.len())?)?;
    dict.set_item("margins", discriminant.margins.into_pyarray(py))?;
    dict.set_item("origin", scale.origin.into_pyarray(py))?;
    dict.set_item("factor", scale.factor.into_pyarray(py))?;
    Ok(dict)
}

fn part<T: Element + Copy>(dict: &Bound<'_, PyAny>, name: &str) -> PyResult<Vec<T>> {
    let array: PyReadonlyArrayDyn<T> = dict.get_item(name)?.extract()?;
    Ok(array.as_array().iter().copied().collect())
}

fn model_from_dict(dict: &Bound<'_, PyAny>, bin_labels: &PyReadonlyArray1<i32>) -> PyResult<Model> {
    let cuts = part(dict, "cut_markers")?.into_iter().zip(part(dict, "cuts")?);
    let nodes =
        cuts.zip(part(dict, "below")?).map(|((marker, cut), below)| Node { marker, cut, below });
    let centres: Table = dict.get_item("centres")?.extract()?;
    let grid =
        Grid::new(nodes.collect(), part(dict, "around")?, matrix(&centres)?, part(dict, "limits")?);
    let scale = Scale { origin: part(dict, "origin")?, factor: part(dict, "factor")? };
    let means: Table = dict.get_item("means")?.extract()?;
    let discriminant =
        Discriminant::new(matrix(&means)?, part(dict, "margins")?).map_err(exception)?;
    Ok(Model {
        scale,
        grid: grid.map_err(exception)?,
        bin_labels: bin_labels.as_slice()?.to_vec(),
        discriminant,
    })
}

fn indices(py: Python<'_>, rows: Vec<usize>) -> Vector<'_, i64> {
    PyArray1::from_iter(py, rows.into_iter().map(|row| row as i64))
}

/// The default method: its `grid`, its `bins`, the events' `labels`, and the `rows` and `weights`
/// of the sample that it worked on.
#[pyfunction]
fn adaptive_fit<'py>(
    job: &Job,
    events: Table<'py>,
    weights: Option<PyReadonlyArray1<'py, f32>>,
    sources: Option<PyReadonlyArray1<'py, u32>>,
    n_clusters: Option<usize>,
    seed: u64,
) -> PyResult<Dict<'py>> {
    let (py, events) = (events.py(), matrix(&events)?);
    let weights = weights.as_ref().map(PyReadonlyArray1::as_slice).transpose()?;
    let sources = sources.as_ref().map(PyReadonlyArray1::as_slice).transpose()?;
    let fit = job.run(py, |context| {
        adaptive::fit(context, Events::new(events, weights)?, sources, n_clusters, seed)
    })?;
    let (bins, dict) = (ordering_to_dict(py, fit.ordering)?, PyDict::new(py));
    bins.set_item("counts", PyArray1::from_iter(py, fit.bin_counts.into_iter().map(|n| n as i64)))?;
    bins.set_item("labels", PyArray1::from_slice(py, &fit.model.bin_labels))?;
    dict.set_item("bins", bins)?;
    dict.set_item("grid", grid_to_dict(py, fit.model)?)?;
    dict.set_item("labels", fit.labels.into_pyarray(py))?;
    dict.set_item("rows", indices(py, fit.sample.0))?;
    dict.set_item("weights", fit.sample.1.into_pyarray(py))?;
    Ok(dict)
}

/// Writes the cluster of each event to `out`, by a grid from `adaptive_fit`.
#[pyfunction]
fn adaptive_labels<'py>(
    job: &Job,
    events: Table<'py>,
    grid: &Bound<'py, PyAny>,
    bin_labels: PyReadonlyArray1<'py, i32>,
    mut out: PyReadwriteArray1<'py, i32>,
) -> PyResult<()> {
    let (py, events, model) = (events.py(), matrix(&events)?, model_from_dict(grid, &bin_labels)?);
    let out = out.as_slice_mut()?;
    job.run(py, |context| model.label(context, events, out))
}

/// Each event's bin, and how far it is from it; above 1, it is an outlier there.
#[pyfunction]
fn nearest_bins<'py>(
    job: &Job,
    events: Table<'py>,
    grid: &Bound<'py, PyAny>,
    bin_labels: PyReadonlyArray1<'py, i32>,
) -> PyResult<(Vector<'py, i64>, Vector<'py>)> {
    let (py, events, model) = (events.py(), matrix(&events)?, model_from_dict(grid, &bin_labels)?);
    let found = job.run(py, |context| model.nearest_bins(context, events))?;
    let (bins, scores): (_, Vec<f32>) = found.into_iter().unzip();
    Ok((indices(py, bins), scores.into_pyarray(py)))
}

/// Moves C-ordered events in place, by a row of evenly spaced `moves` per marker.
#[pyfunction]
fn warp_events<'py>(
    job: &Job,
    mut events: PyReadwriteArray2<'py, f32>,
    low: Vec<f32>,
    high: Vec<f32>,
    moves: Table<'py>,
) -> PyResult<()> {
    let (py, moves, values) = (moves.py(), matrix(&moves)?, events.as_slice_mut()?);
    job.run(py, |context| align::warp(context, values, (&low, &high), moves.values()))
}

/// The rows that a draw with this `chance` takes, whatever their order.
#[pyfunction]
fn uniform_rows<'py>(job: &Job, events: Table<'py>, chance: f32) -> PyResult<Vector<'py, i64>> {
    let (py, events) = (events.py(), matrix(&events)?);
    Ok(indices(py, job.run(py, |context| subsample::uniform_rows(context, events, chance))?))
}

/// The occupied bins of an equal-width grid, and the bin of each event.
#[pyfunction]
fn equal_width_bins<'py>(
    job: &Job,
    events: Table<'py>,
    low: Vec<f32>,
    high: Vec<f32>,
    steps: u16,
) -> PyResult<(Rows<'py, u16>, Vector<'py, i32>)> {
    let (py, events) = (events.py(), matrix(&events)?);
    let found =
        job.run(py, |context| equal_width::occupied(context, events, (&low, &high), steps))?;
    Ok((table(py, found.cells, events.columns())?, found.bin_of_event.into_pyarray(py)))
}

/// The OPTICS ordering of weighted points.
#[pyfunction]
fn optics_ordering<'py>(
    job: &Job,
    points: Table<'py>,
    weights: PyReadonlyArray1<'py, i64>,
    min_pts: usize,
) -> PyResult<Dict<'py>> {
    let (py, points, weights) = (points.py(), matrix(&points)?, weights.as_slice()?);
    ordering_to_dict(py, job.run(py, |context| optics::optics(context, points, weights, min_pts))?)
}

/// The nearest of `points` to each query, or -1 where it is not within `radius`.
#[pyfunction]
fn nearest_within<'py>(
    job: &Job,
    points: Table<'py>,
    queries: Table<'py>,
    radius: f32,
) -> PyResult<Vector<'py, i64>> {
    let (py, points, queries) = (points.py(), matrix(&points)?, matrix(&queries)?);
    let found = job.run(py, |context| {
        require(!points.is_empty() && points.columns() == queries.columns(), "no points to match")?;
        Tree::new(points).nearest(context, queries, 1)
    })?;
    let within =
        |index: usize, squared: f32| if squared.sqrt() <= radius { index as i64 } else { -1 };
    Ok(PyArray1::from_iter(py, found.into_iter().map(|near| within(near.index(), near.squared()))))
}

/// The rows of about `size` events that stand for all, and their weights.
#[pyfunction]
fn representatives<'py>(
    job: &Job,
    events: Table<'py>,
    size: usize,
    seed: u64,
) -> PyResult<(Vector<'py, i64>, Vector<'py, f32>)> {
    let (py, events) = (events.py(), matrix(&events)?);
    let (rows, weights) = job.run(py, |context| {
        importance::representatives(context, Events::new(events, None)?, size, seed)
    })?;
    Ok((indices(py, rows), weights.into_pyarray(py)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(adaptive_fit, module)?)?;
    module.add_function(wrap_pyfunction!(adaptive_labels, module)?)?;
    module.add_function(wrap_pyfunction!(nearest_bins, module)?)?;
    module.add_function(wrap_pyfunction!(warp_events, module)?)?;
    module.add_function(wrap_pyfunction!(uniform_rows, module)?)?;
    module.add_function(wrap_pyfunction!(equal_width_bins, module)?)?;
    module.add_function(wrap_pyfunction!(optics_ordering, module)?)?;
    module.add_function(wrap_pyfunction!(nearest_within, module)?)?;
    module.add_function(wrap_pyfunction!(representatives, module)?)
}
