//! The clustering kernels. Parts of a model travel as dicts of arrays.

use cytosift_core::clustering::grid::{Grid, Node};
use cytosift_core::clustering::optics::Ordering;
use cytosift_core::clustering::scale::Scale;
use cytosift_core::clustering::subsample::Events;
use cytosift_core::clustering::tree::Tree;
use cytosift_core::clustering::{adaptive, equal_width, importance, optics};
use cytosift_core::error::require;
use cytosift_core::simd::LANES;
use numpy::{Element, IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArrayDyn};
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

fn grid_to_dict(py: Python<'_>, scale: Scale, grid: Grid) -> PyResult<Dict<'_>> {
    let nodes = || grid.nodes.iter();
    let dict = PyDict::new(py);
    dict.set_item("cut_markers", PyArray1::from_iter(py, nodes().map(|node| node.marker)))?;
    dict.set_item("cuts", PyArray1::from_iter(py, nodes().map(|node| node.cut)))?;
    dict.set_item("below", PyArray1::from_iter(py, nodes().map(|node| node.below)))?;
    dict.set_item("around", table(py, grid.around, LANES)?)?;
    dict.set_item("centres", table(py, grid.centres, scale.origin.len())?)?;
    dict.set_item("limits", grid.limits.into_pyarray(py))?;
    dict.set_item("origin", scale.origin.into_pyarray(py))?;
    dict.set_item("factor", scale.factor.into_pyarray(py))?;
    Ok(dict)
}

fn part<T: Element + Copy>(dict: &Bound<'_, PyAny>, name: &str) -> PyResult<Vec<T>> {
    let array: PyReadonlyArrayDyn<T> = dict.get_item(name)?.extract()?;
    Ok(array.as_array().iter().copied().collect())
}

fn grid_from_dict(dict: &Bound<'_, PyAny>) -> PyResult<(Scale, Grid)> {
    let cuts = part(dict, "cut_markers")?.into_iter().zip(part(dict, "cuts")?);
    let nodes =
        cuts.zip(part(dict, "below")?).map(|((marker, cut), below)| Node { marker, cut, below });
    let centres: Table = dict.get_item("centres")?.extract()?;
    let grid =
        Grid::new(nodes.collect(), part(dict, "around")?, matrix(&centres)?, part(dict, "limits")?);
    let scale = Scale { origin: part(dict, "origin")?, factor: part(dict, "factor")? };
    Ok((scale, grid.map_err(exception)?))
}

/// The default method: the grid, the ordering, each bin's count and cluster, each event's cluster.
#[pyfunction]
fn adaptive_fit<'py>(
    job: &Job,
    events: Table<'py>,
    weights: Option<PyReadonlyArray1<'py, f32>>,
    n_clusters: Option<usize>,
    seed: u64,
) -> PyResult<(Dict<'py>, Dict<'py>, Vector<'py, i32>)> {
    let (py, events) = (events.py(), matrix(&events)?);
    let weights = weights.as_ref().map(PyReadonlyArray1::as_slice).transpose()?;
    let fit = job.run(py, |context| {
        adaptive::fit(context, Events::new(events, weights)?, n_clusters, seed)
    })?;
    let bins = ordering_to_dict(py, fit.ordering)?;
    bins.set_item("counts", PyArray1::from_iter(py, fit.bin_counts.into_iter().map(|n| n as i64)))?;
    bins.set_item("labels", fit.bin_labels.into_pyarray(py))?;
    Ok((grid_to_dict(py, fit.scale, fit.grid)?, bins, fit.labels.into_pyarray(py)))
}

/// The cluster of each event, by a grid from `adaptive_fit`.
#[pyfunction]
fn adaptive_labels<'py>(
    job: &Job,
    events: Table<'py>,
    grid: &Bound<'py, PyAny>,
    bin_labels: PyReadonlyArray1<'py, i32>,
) -> PyResult<Vector<'py, i32>> {
    let (py, events, (scale, grid)) = (events.py(), matrix(&events)?, grid_from_dict(grid)?);
    let bin_labels = bin_labels.as_slice()?;
    let labels =
        job.run(py, |context| adaptive::label(context, events, (&scale, &grid), bin_labels))?;
    Ok(labels.into_pyarray(py))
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
    Ok((PyArray1::from_iter(py, rows.into_iter().map(|row| row as i64)), weights.into_pyarray(py)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(adaptive_fit, module)?)?;
    module.add_function(wrap_pyfunction!(adaptive_labels, module)?)?;
    module.add_function(wrap_pyfunction!(equal_width_bins, module)?)?;
    module.add_function(wrap_pyfunction!(optics_ordering, module)?)?;
    module.add_function(wrap_pyfunction!(nearest_within, module)?)?;
    module.add_function(wrap_pyfunction!(representatives, module)?)
}
