//! The rows of a gate file.

use cytosift_core::distinct::{self, Column};
use numpy::IntoPyArray;
use pyo3::prelude::*;

use crate::arrays::Vector;
use crate::job::Job;

/// The fields of `Column`, in order.
type PlainColumn<'py> = (Vec<Vec<u8>>, Vector<'py, u32>);

#[pyfunction]
fn distinct_rows<'py>(
    py: Python<'py>,
    job: &Job,
    text: &[u8],
    separator: u8,
    skip: usize,
    width: usize,
) -> PyResult<(Vec<PlainColumn<'py>>, Vector<'py, i64>)> {
    let found = job.run(py, |context| distinct::read(context, text, separator, skip, width))?;
    let plain = |Column { cells, codes }| (cells, codes.into_pyarray(py));
    Ok((found.columns.into_iter().map(plain).collect(), found.rows.into_pyarray(py)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(distinct_rows, module)?)
}
