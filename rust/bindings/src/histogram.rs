//! Histograms of populations, for plots.

use cytosift_core::error::Result;
use cytosift_core::gates::bins::Bins;
use cytosift_core::gates::columns::Parameter;
use cytosift_core::gates::histogram::{self, Axis, Request};
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::arrays::{Table, Vector, matrix};
use crate::gates::PyParameter;
use crate::job::Job;

type Sparse<'py> = (Vector<'py, u32>, Vector<'py, u32>);

/// An axis is a parameter with its bins' inner edges, and a request a mask with its axes.
/// Returns, for each request, the cells that hold events and their counts.
#[pyfunction]
fn gate_histograms<'py>(
    job: &Job,
    events: Table<'py>,
    parameters: Vec<PyParameter>,
    axes: Vec<(usize, PyReadonlyArray1<'py, f64>)>,
    requests: Vec<(PyReadonlyArray1<'py, u64>, Vec<usize>)>,
) -> PyResult<Vec<Sparse<'py>>> {
    let parameters: Vec<Parameter> = parameters.into_iter().map(Into::into).collect();
    let (py, events) = (events.py(), matrix(&events)?);
    let edges = axes.iter().map(|(parameter, edges)| Ok((*parameter, edges.as_slice()?)));
    let edges: Vec<(usize, &[f64])> = edges.collect::<PyResult<_>>()?;
    let requests = requests
        .iter()
        .map(|(mask, axes)| Ok(Request { mask: mask.as_slice()?, axes: axes.clone() }));
    let requests: Vec<Request> = requests.collect::<PyResult<_>>()?;
    let found = job.run(py, |context| {
        let axes =
            edges.iter().map(|&(parameter, edges)| Ok(Axis { parameter, bins: Bins::new(edges)? }));
        let axes: Vec<Axis> = axes.collect::<Result<_>>()?;
        histogram::histograms(context, events, &parameters, &axes, &requests)
    })?;
    Ok(found.into_iter().map(|(cells, n)| (cells.into_pyarray(py), n.into_pyarray(py))).collect())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(gate_histograms, module)?)
}
