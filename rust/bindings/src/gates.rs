//! Axes, and gate trees applied to events. Gates arrive as the types of `cytosift.gates.kernel`.

use std::sync::Arc;

use cytosift_core::gates::columns::Parameter;
use cytosift_core::gates::mask;
use cytosift_core::gates::shape::{Dimension, Shape};
use cytosift_core::gates::transform::Transform;
use cytosift_core::gates::tree::{self, Gate, Rule};
use numpy::{IntoPyArray, PyArrayMethods, PyReadonlyArray1, PyReadwriteArray2};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;

use crate::arrays::{Table, Vector, matrix};
use crate::job::{Job, exception};

/// The curve of an axis, with the tables that make it quick.
#[pyclass(frozen, module = "cytosift._core")]
pub struct Curve(pub Arc<Transform>);

#[pymethods]
impl Curve {
    #[new]
    fn new(kind: &str, parameters: Vec<f64>) -> PyResult<Self> {
        Ok(Self(Arc::new(Transform::new(kind, &parameters).map_err(exception)?)))
    }

    fn forward<'py>(&self, values: PyReadonlyArray1<'py, f64>) -> Vector<'py, f64> {
        values.as_array().mapv(|value| self.0.forward(value)).into_pyarray(values.py())
    }

    /// As `forward`, of a few values, which an array would cost more to hold than to place.
    fn positions(&self, values: Vec<f64>) -> Vec<f64> {
        values.into_iter().map(|value| self.0.forward(value)).collect()
    }

    fn inverse<'py>(&self, positions: PyReadonlyArray1<'py, f64>) -> Vector<'py, f64> {
        positions.as_array().mapv(|position| self.0.inverse(position)).into_pyarray(positions.py())
    }
}

#[derive(FromPyObject)]
pub struct PyParameter {
    terms: Vec<(usize, f64)>,
    ratio: Option<([usize; 2], [f64; 3])>,
}

impl From<PyParameter> for Parameter {
    fn from(PyParameter { terms, ratio }: PyParameter) -> Self {
        match (ratio, &terms[..]) {
            (Some((parts, constants)), _) => Self::Ratio(parts, constants),
            (None, &[(channel, factor)]) => Self::Channel(channel, factor),
            _ => Self::Sum(terms.iter().map(|&(channel, w)| (channel, w as f32)).collect()),
        }
    }
}

#[derive(FromPyObject)]
pub struct PyAxis<'py> {
    parameter: usize,
    curve: Bound<'py, Curve>,
    limits: [f64; 2],
}

impl From<PyAxis<'_>> for Dimension {
    fn from(PyAxis { parameter, curve, limits }: PyAxis) -> Self {
        Self { parameter, transform: curve.get().0.clone(), limits }
    }
}

#[derive(FromPyObject)]
pub struct PyGate<'py> {
    parent: Option<usize>,
    axes: Vec<PyAxis<'py>>,
    shape: Bound<'py, PyAny>,
    operands: Vec<(usize, bool)>,
    inside: bool,
}

impl TryFrom<PyGate<'_>> for Gate {
    type Error = PyErr;

    fn try_from(PyGate { parent, axes, shape, operands, inside }: PyGate) -> PyResult<Self> {
        let rule = match &*kind(&shape)? {
            "boolean" => Rule::Boolean { all: shape.getattr("operator")?.eq("and")?, operands },
            "mask" => {
                Rule::Mask(shape.getattr("words")?.extract::<PyReadonlyArray1<u64>>()?.to_vec()?)
            }
            _ => Rule::Shape(axes.into_iter().map(Into::into).collect(), geometry(&shape)?),
        };
        Ok(Self { parent, rule, inside })
    }
}

fn kind(shape: &Bound<PyAny>) -> PyResult<String> {
    shape.getattr(intern!(shape.py(), "kind"))?.extract()
}

/// One of the shapes of `cytosift.gates.shapes` that are drawn on axes.
pub fn geometry(shape: &Bound<PyAny>) -> PyResult<Shape> {
    Ok(match &*kind(shape)? {
        "range" | "rectangle" | "quadrant" => Shape::Rectangle(shape.getattr("bounds")?.extract()?),
        "curly quadrant" => Shape::CurlyQuadrant {
            centre: shape.getattr("dividers")?.extract()?,
            above: shape.getattr("above")?.extract()?,
        },
        "polygon" => Shape::Polygon {
            vertices: shape.getattr("vertices")?.extract()?,
            resolution: shape.getattr("resolution")?.extract()?,
        },
        "ellipse" => Shape::Ellipse {
            centre: shape.getattr("centre")?.extract()?,
            precision: shape.getattr("precision")?.extract()?,
        },
        other => return Err(PyValueError::new_err(format!("{other} is no shape on axes"))),
    })
}

/// Fills `masks`, and returns each gate's count and whether all values were measurements.
#[pyfunction]
fn apply_gates(
    job: &Job,
    events: Table<'_>,
    parameters: Vec<PyParameter>,
    gates: Vec<PyGate>,
    mut masks: PyReadwriteArray2<'_, u64>,
) -> PyResult<(Vec<usize>, bool)> {
    let parameters: Vec<Parameter> = parameters.into_iter().map(Into::into).collect();
    let gates: Vec<Gate> = gates.into_iter().map(Gate::try_from).collect::<PyResult<_>>()?;
    let (py, events, masks) = (events.py(), matrix(&events)?, masks.as_slice_mut()?);
    job.run(py, |context| {
        let measurable = tree::apply(context, events, &parameters, &gates, masks)?;
        let words = masks.len() / gates.len().max(1);
        let count = |gate: usize| mask::count(&masks[gate * words..][..words]);
        Ok(((0..gates.len()).map(count).collect(), measurable))
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Curve>()?;
    module.add_function(wrap_pyfunction!(apply_gates, module)?)
}
