//! NumPy arrays in and out, without copies.

use cytosift_core::matrix::Matrix;
use numpy::{Element, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::job::exception;

/// A C-ordered `float32` argument of shape (rows, columns).
pub type Table<'py> = PyReadonlyArray2<'py, f32>;
/// Results of one and of two dimensions.
pub type Vector<'py, T = f32> = Bound<'py, PyArray1<T>>;
pub type Rows<'py, T = f32> = Bound<'py, PyArray2<T>>;

pub fn matrix<'a>(table: &'a Table<'_>) -> PyResult<Matrix<'a>> {
    // `as_slice` alone would accept Fortran order and scramble it.
    if !table.is_c_contiguous() {
        return Err(PyTypeError::new_err("the array must be in C order"));
    }
    Matrix::new(table.as_slice()?, table.shape()[1]).map_err(exception)
}

/// Hands row-major `values` to Python as a two-dimensional array.
pub fn table<T: Element>(py: Python<'_>, values: Vec<T>, columns: usize) -> PyResult<Rows<'_, T>> {
    let rows = values.len().checked_div(columns).unwrap_or(0);
    PyArray1::from_vec(py, values).reshape([rows, columns])
}
