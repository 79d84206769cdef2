//! Moving drawn gates. The arguments are the types of `cytosift.gating.drawn.core_arguments`.

use cytosift_core::context::Context;
use cytosift_core::error::{Result, require};
use cytosift_core::gates::columns::Parameter;
use cytosift_core::gates::shape::{Dimension, Shape};
use cytosift_core::gates::tree::{Gate, Rule};
use cytosift_core::matrix::Matrix;
use cytosift_core::moving::events::Events;
use cytosift_core::moving::margins::{self, Edge};
use cytosift_core::moving::outline::Scales;
use cytosift_core::moving::panel_tree::{self, Drawing, Node};
use cytosift_core::moving::place;
use cytosift_core::moving::plot::{CELLS, Counts, Plot};
use cytosift_core::moving::request::Request;
use cytosift_core::warp::BINS;
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rayon::prelude::*;

use crate::arrays::{Rows, Table, Vector, matrix, table};
use crate::gates::{Curve, PyAxis, PyGate, PyParameter, geometry};
use crate::job::{Job, exception};

/// Histograms as a model stores them: that of each axis, then the joint one.
fn flattened(counts: Counts) -> Vec<f32> {
    [counts.marginals.as_flattened(), &counts.joint].concat()
}

fn plot(flat: &PyReadonlyArray1<f32>, axes: usize) -> PyResult<Plot> {
    let flat = flat.as_slice()?;
    if flat.len() != axes * BINS + if axes > 1 { CELLS * CELLS } else { 0 } {
        return Err(PyValueError::new_err("a histogram does not fit its axes"));
    }
    let (marginals, joint) = flat.split_at(axes * BINS);
    Ok(Plot::new(Counts { marginals: marginals.as_chunks().0.to_vec(), joint: joint.to_vec() }))
}

#[derive(FromPyObject)]
struct PyEvents<'py> {
    values: Table<'py>,
    parameters: Vec<PyParameter>,
    axes: Vec<Option<PyAxis<'py>>>,
}

/// The same, without Python.
struct Inputs<'a> {
    values: Matrix<'a>,
    parameters: Vec<Parameter>,
    axes: Vec<Option<Dimension>>,
    gates: Vec<Gate>,
}

impl<'a> Inputs<'a> {
    fn new(events: &'a mut PyEvents, gates: Vec<PyGate>) -> PyResult<Self> {
        Ok(Self {
            parameters: events.parameters.drain(..).map(Into::into).collect(),
            axes: events.axes.drain(..).map(|axis| axis.map(Into::into)).collect(),
            values: matrix(&events.values)?,
            gates: gates.into_iter().map(Gate::try_from).collect::<PyResult<_>>()?,
        })
    }

    fn events<'b>(&'b self, context: &'b Context, kept: &[usize]) -> Result<Events<'b>> {
        Events::new(context, self.values, &self.parameters, &self.axes, &self.gates, kept)
    }

    /// The margins of a gate that is drawn on these shared axes.
    fn margins(&self, events: &Events, gate: usize, axes: &[usize]) -> Result<Vec<f32>> {
        let shared = |&axis: &usize| Some(&*self.axes.get(axis)?.as_ref()?.transform);
        let shared: Vec<_> = axes.iter().filter_map(shared).collect();
        let Some(&Gate { parent, rule: Rule::Shape(ref own, ref shape), .. }) =
            self.gates.get(gate)
        else {
            return Ok(Vec::new());
        };
        require(shared.len() == own.len() && axes.len() == own.len(), "a gate lacks an axis")?;
        let scales = Scales { own, shared: &shared };
        Ok(Edge { gate, parent, axes, shape, scales }.margins(events))
    }
}

/// The histograms of each plot, which is a gate or all events, and the axes.
#[pyfunction]
fn plot_counts<'py>(
    job: &Job,
    mut events: PyEvents<'py>,
    gates: Vec<PyGate>,
    plots: Vec<(Option<usize>, Vec<usize>)>,
) -> PyResult<Vec<Vector<'py>>> {
    let (py, inputs) = (events.values.py(), Inputs::new(&mut events, gates)?);
    let found = job.run(py, |context| {
        let events = inputs.events(context, &[])?;
        let counts = |(gate, axes): &(Option<usize>, Vec<usize>)| {
            let known = gate.is_none_or(|gate| gate < inputs.gates.len());
            require(known && axes.iter().all(|&axis| events.has(axis)), "a plot lacks an axis")?;
            Ok(flattened(events.counts(*gate, axes)))
        };
        plots.iter().map(counts).collect::<Result<Vec<_>>>()
    })?;
    Ok(found.into_iter().map(|counts| counts.into_pyarray(py)).collect())
}

/// The margins of one gate, for its parent's events.
#[pyfunction]
fn gate_margins<'py>(
    job: &Job,
    mut events: PyEvents<'py>,
    gates: Vec<PyGate>,
    edge: (usize, Vec<usize>),
) -> PyResult<Vector<'py>> {
    let (py, inputs) = (events.values.py(), Inputs::new(&mut events, gates)?);
    let margins =
        job.run(py, |context| inputs.margins(&inputs.events(context, &[])?, edge.0, &edge.1))?;
    Ok(margins.into_pyarray(py))
}

/// A row for each of `edges`: how many events lie at each step from it. And every gate's count.
#[pyfunction]
fn margin_profiles<'py>(
    job: &Job,
    mut events: PyEvents<'py>,
    gates: Vec<PyGate>,
    edges: Vec<(usize, Vec<usize>)>,
) -> PyResult<(Rows<'py, u32>, Vec<u64>)> {
    let (py, inputs) = (events.values.py(), Inputs::new(&mut events, gates)?);
    let (profiles, counts) = job.run(py, |context| {
        let events = inputs.events(context, &[])?;
        let profile = |(gate, axes): &(usize, Vec<usize>)| {
            Ok(margins::profile(&inputs.margins(&events, *gate, axes)?))
        };
        let counts = (0..inputs.gates.len()).map(|gate| events.count(Some(gate))).collect();
        Ok((edges.par_iter().map(profile).collect::<Result<Vec<_>>>()?, counts))
    })?;
    Ok((table(py, profiles.concat(), 2 * margins::STEPS)?, counts))
}

/// The squared Hellinger distance of two plots on so many axes.
#[pyfunction]
fn plot_distance(a: PyReadonlyArray1<f32>, b: PyReadonlyArray1<f32>, axes: usize) -> PyResult<f64> {
    Ok(plot(&a, axes)?.distance(&plot(&b, axes)?))
}

#[derive(FromPyObject)]
struct PyDrawing<'py> {
    file: usize,
    axes: Vec<PyAxis<'py>>,
    shape: Bound<'py, PyAny>,
    counts: PyReadonlyArray1<'py, f32>,
    weight: f64,
}

impl TryFrom<PyDrawing<'_>> for Drawing {
    type Error = PyErr;

    fn try_from(PyDrawing { file, axes, shape, counts, weight }: PyDrawing) -> PyResult<Self> {
        let plot = plot(&counts, axes.len())?;
        let dimensions = axes.into_iter().map(Into::into).collect();
        Ok(Self { file, dimensions, shape: geometry(&shape)?, plot, weight })
    }
}

#[derive(FromPyObject)]
struct PyNode<'py> {
    parent: Option<usize>,
    axes: Vec<usize>,
    inside: bool,
    drawings: Vec<PyDrawing<'py>>,
}

/// Where a gate went. `numbers` are its shape's bounds, vertices, or centre and precision.
#[pyclass(frozen, get_all, module = "cytosift._core")]
struct Placed {
    drawing: usize,
    numbers: Option<Vec<f64>>,
    distance: f64,
    fit: f64,
    drift: f64,
    ignored: f64,
    forced: bool,
}

impl From<place::Placed> for Placed {
    fn from(
        place::Placed { drawing, shape, distance, fit, drift, ignored, forced }: place::Placed,
    ) -> Self {
        let numbers = shape.map(|shape| match shape {
            Shape::Rectangle(pairs) | Shape::Polygon { vertices: pairs, .. } => pairs.concat(),
            Shape::Ellipse { centre, precision } => [centre, precision].concat(),
            Shape::CurlyQuadrant { centre, .. } => centre.to_vec(),
        });
        Self { drawing, numbers, distance, fit, drift, ignored, forced }
    }
}

/// A tree for the files of one panel, with all that the gated files tell of it.
#[pyclass(frozen, module = "cytosift._core")]
struct PanelTree(panel_tree::PanelTree);

#[pymethods]
impl PanelTree {
    #[new]
    fn new(
        axes: Vec<Bound<Curve>>,
        files: Vec<Vec<Option<PyReadonlyArray1<f32>>>>,
        nodes: Vec<PyNode>,
    ) -> PyResult<Self> {
        let axes = axes.iter().map(|curve| curve.get().0.clone()).collect();
        let whole = |counts: &Option<_>| counts.as_ref().map(|counts| plot(counts, 1)).transpose();
        let files = files.iter().map(|file| file.iter().map(whole).collect());
        let node = |PyNode { parent, axes, inside, drawings }| {
            let drawings = drawings.into_iter().map(Drawing::try_from).collect::<PyResult<_>>()?;
            Ok(Node { parent, axes, inside, drawings })
        };
        let nodes = nodes.into_iter().map(node).collect::<PyResult<_>>()?;
        let panel_tree = panel_tree::PanelTree::new(axes, files.collect::<PyResult<_>>()?, nodes);
        Ok(Self(panel_tree.map_err(exception)?))
    }

    /// The distance from each gated file, and the place of each gate that is not `given`.
    /// `mode` tells whether to move the gates, and whether the file is a negative control.
    fn place(
        &self,
        job: &Job,
        mut events: PyEvents,
        given: Vec<Option<PyGate>>,
        preferred: Vec<bool>,
        mode: [bool; 2],
    ) -> PyResult<(Vec<f64>, Vec<Option<Placed>>)> {
        let (py, inputs) = (events.values.py(), Inputs::new(&mut events, Vec::new())?);
        let given = given.into_iter().map(|gate| gate.map(Gate::try_from).transpose());
        let given: Vec<Option<Gate>> = given.collect::<PyResult<_>>()?;
        let parameters: Vec<_> = inputs.axes.iter().map(|a| Some(a.as_ref()?.parameter)).collect();
        let [moving, is_control] = mode;
        let request = Request {
            parameters: &parameters,
            given: &given,
            preferred: &preferred,
            moving,
            is_control,
        };
        let kept = request.applied_parameters(&self.0);
        let found =
            job.run(py, |context| place::place(&self.0, inputs.events(context, &kept)?, &request))?;
        Ok((found.distances, found.gates.into_iter().map(|gate| gate.map(Into::into)).collect()))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MARGIN_STEP", margins::STEP)?;
    module.add("FEWEST_EVENTS", place::FEWEST_EVENTS)?;
    module.add_class::<Placed>()?;
    module.add_class::<PanelTree>()?;
    module.add_function(wrap_pyfunction!(plot_counts, module)?)?;
    module.add_function(wrap_pyfunction!(plot_distance, module)?)?;
    module.add_function(wrap_pyfunction!(gate_margins, module)?)?;
    module.add_function(wrap_pyfunction!(margin_profiles, module)?)
}
