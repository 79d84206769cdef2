//! The drift between two files' histograms.

use cytosift_core::warp::{self, BINS, Histogram, KNOTS, Pair, Slopes, Warp};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arrays::{Rows, Table, matrix, table};
use crate::job::Job;

pub fn histograms<'a>(counts: &'a Table<'_>) -> PyResult<&'a [Histogram]> {
    let counts = matrix(counts)?;
    if counts.columns() != BINS {
        return Err(PyValueError::new_err(format!("a histogram has {BINS} bins")));
    }
    Ok(counts.values().as_chunks().0)
}

/// Per row of `old` and `new`: the moves of the warp's knots, its evidence, fit and trust.
#[pyfunction]
fn warps<'py>(job: &Job, old: Table<'py>, new: Table<'py>) -> PyResult<(Rows<'py>, [Vec<f32>; 3])> {
    let (py, old, new) = (old.py(), histograms(&old)?, histograms(&new)?);
    let found: Vec<Warp> = job.run(py, |context| {
        let between = |(old, new)| {
            let (old, new) = (&Slopes::of(old), &Slopes::of(new));
            Warp::between(context, &[Pair { old, new, weight: 1.0 }])
        };
        Ok(old.iter().zip(new).map(between).collect())
    })?;
    let evidence: Vec<f32> = found.iter().map(|warp| warp.evidence).collect();
    let (fits, trust) = (found.iter().map(|warp| warp.fit).collect(), warp::trust(&evidence));
    let moves = table(py, found.iter().flat_map(|warp| warp.moves).collect(), KNOTS)?;
    Ok((moves, [evidence, fits, trust]))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("WARP_BINS", BINS)?;
    module.add_function(wrap_pyfunction!(warps, module)?)
}
