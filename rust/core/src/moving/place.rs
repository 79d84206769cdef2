//! A tree of drawn gates, placed in a new file from the root down.

use std::collections::HashMap;

use rayon::prelude::*;

use super::drift::Followed;
use super::events::Events;
use super::files::Files;
use super::outline::Scales;
use super::panel_tree::{Drawing, Node, PanelTree};
use super::plot::{Plot, TAIL};
use super::pool::{Neighbor, pool};
use super::request::Request;
use crate::error::{Result, require};
use crate::gates::mask::count;
use crate::gates::shape::{Dimension, Shape};
use crate::gates::tree::{Gate, Rule};
use crate::warp::Warp;

/// The most gated files that have a say in a gate, of so many that are nearest as whole files.
const NEIGHBORS: usize = 8;
const CANDIDATES: usize = 24;
/// A file with less than this share of the nearest one's weight is not worth its warps.
const LEAST_WEIGHT: f64 = 0.1;
/// A corner that opens less than this tilts no edge to speak of.
const SLIGHT: f64 = 0.005;
/// A parent with fewer events tells nothing, and its gates are not moved.
pub const FEWEST_EVENTS: f64 = 10.0;

/// Where a gate went.
#[derive(Clone, Debug, PartialEq)]
pub struct Placed {
    /// The nearest drawing, whose axes and kind the gate has.
    pub drawing: usize,
    /// None where it is that drawing's.
    pub shape: Option<Shape>,
    /// The squared Hellinger distance from that drawing's plot.
    pub distance: f64,
    /// How well the worse axis matches that file's after the warp, up to 1.
    pub fit: f64,
    /// The furthest that the warp moves any of the plot's events, in lengths of an axis.
    pub drift: f64,
    /// The same of what was not followed, since it may be a response.
    pub ignored: f64,
    /// It is the same in all the nearest gated files, and yet had to follow.
    pub forced: bool,
}

/// The squared Hellinger distance from each gated file, and each gate that was not given.
#[derive(Debug, PartialEq)]
pub struct Placement {
    pub distances: Vec<f64>,
    pub gates: Vec<Option<Placed>>,
}

pub fn place(panel_tree: &PanelTree, events: Events, request: &Request) -> Result<Placement> {
    let placeable =
        |node: &Node| !node.drawings.is_empty() && node.axes.iter().all(|&a| events.has(a));
    let complete = request.given.len() == panel_tree.nodes.len()
        && request.preferred.len() == panel_tree.files.len()
        && panel_tree
            .nodes
            .iter()
            .zip(request.given)
            .all(|(n, given)| given.is_some() || placeable(n));
    require(complete, "a gate has neither a shape nor a drawing")?;
    let plot = |axis| events.has(axis).then(|| Plot::new(events.counts(None, &[axis])));
    let whole: Vec<Option<Plot>> = (0..panel_tree.gains.len()).into_par_iter().map(plot).collect();
    let axes = panel_tree.gains.par_iter().zip(&whole);
    let undone: Vec<_> =
        axes.map(|(gains, all)| Some(gains.undo(&all.as_ref()?.slopes[0]))).collect();
    let files = Files::new(events.context, panel_tree, &whole, &undone);
    let (plots, warps, shared) = Default::default();
    let needed = request.needed(panel_tree);
    let mut tree =
        Tree { panel_tree, request, files: &files, events, needed, plots, warps, shared };
    let gates =
        (0..panel_tree.nodes.len()).map(|index| tree.place(index)).collect::<Result<_>>()?;
    Ok(Placement { distances: files.distances, gates })
}

/// Sibling gates on the same axes share a plot, and so their warps and the weights of the files.
type PlotKey<'a> = (Option<usize>, &'a [usize]);

/// The gates that have been placed so far.
struct Tree<'a, 'b> {
    panel_tree: &'a PanelTree,
    request: &'a Request<'a>,
    files: &'a Files<'b>,
    events: Events<'b>,
    /// Per node, whether another gate rests on it.
    needed: Vec<bool>,
    plots: HashMap<PlotKey<'a>, Plot>,
    warps: HashMap<(PlotKey<'a>, usize), Vec<Followed>>,
    /// Where the coordinates went that several gates may share, by parent and identity.
    shared: HashMap<(Option<usize>, Vec<u64>), f64>,
}

impl<'a> Tree<'a, '_> {
    fn place(&mut self, index: usize) -> Result<Option<Placed>> {
        if let Some(gate) = &self.request.given[index] {
            return self.events.push(gate).map(|()| None);
        }
        let node = &self.panel_tree.nodes[index];
        let key = (node.parent, &node.axes[..]);
        let counts = || Plot::new(self.events.counts(node.parent, &node.axes));
        let moving = self.plots.entry(key).or_insert_with(counts).events >= FEWEST_EVENTS;
        let moving = moving && self.request.moving;
        let nearest = self.nearest(node, moving);
        let drawing = nearest[0].0;
        let distance = self.plots[&key].distance(&node.drawings[drawing].plot);
        let mut placed = Placed {
            drawing,
            shape: None,
            distance,
            fit: 1.0,
            drift: 0.0,
            ignored: 0.0,
            forced: false,
        };
        if moving {
            self.find_warps(node, &nearest);
            self.move_gate(index, &nearest, &mut placed)?;
        }
        let shape = placed.shape.as_ref().unwrap_or(&node.drawings[drawing].shape);
        if self.needed[index] {
            self.events.push(&self.gate(node, drawing, shape.clone()))?;
        } else {
            self.events.skip();
        }
        Ok(Some(placed))
    }

    /// The drawings that have a say, and their weights: by the whole files, and the gate's plot.
    fn nearest(&self, node: &Node, by_plot: bool) -> Vec<(usize, f64)> {
        let preferred = |drawing: &Drawing| self.request.preferred[drawing.file];
        let any = node.drawings.iter().any(preferred);
        let allowed = node.drawings.iter().enumerate().filter(|(_, d)| !any || preferred(d));
        let mut nearest: Vec<_> = allowed.map(|(i, d)| (i, self.files.distances[d.file])).collect();
        nearest.sort_by(|a, b| a.1.total_cmp(&b.1));
        nearest.truncate(CANDIDATES);
        let plot = &self.plots[&(node.parent, &node.axes[..])];
        for (i, value) in &mut nearest {
            let drawing = &node.drawings[*i];
            let distance = *value + if by_plot { plot.distance(&drawing.plot) } else { 0.0 };
            *value = drawing.weight / distance.powi(2);
        }
        nearest.sort_by(|a, b| b.1.total_cmp(&a.1));
        let least = LEAST_WEIGHT * nearest[0].1;
        // A second file stays in any case, to tell which sides were never moved.
        nearest.truncate(nearest.iter().filter(|near| near.1 >= least).count().clamp(2, NEIGHBORS));
        nearest
    }

    fn find_warps(&mut self, node: &'a Node, nearest: &[(usize, f64)]) {
        let (key, files) = ((node.parent, &node.axes[..]), self.files);
        let drawings = nearest.iter().map(|&(i, _)| &node.drawings[i]);
        let new: Vec<_> = drawings.filter(|d| !self.warps.contains_key(&(key, d.file))).collect();
        if new.is_empty() {
            return;
        }
        let axes = node.axes.iter().zip(&self.plots[&key].slopes);
        let plot: &Vec<_> =
            &axes.map(|(&axis, own)| self.panel_tree.gains[axis].undo(own)).collect();
        let is_control = self.request.is_control;
        let found = new.par_iter().map(|d| ((key, d.file), files.warps(node, d, plot, is_control)));
        self.warps.extend(found.collect::<Vec<_>>());
    }

    fn move_gate(
        &mut self,
        index: usize,
        nearest: &[(usize, f64)],
        placed: &mut Placed,
    ) -> Result<()> {
        let (panel_tree, node) = (self.panel_tree, &self.panel_tree.nodes[index]);
        let key = (node.parent, &node.axes[..]);
        let neighbor = |&(i, weight): &(usize, f64)| Neighbor {
            outline: &panel_tree.outlines[index][i],
            weight,
            warps: &self.warps[&(key, node.drawings[i].file)],
            plot: &node.drawings[i].plot,
            occupied: &panel_tree.occupied[index][i],
        };
        let neighbors: Vec<Neighbor> = nearest.iter().map(neighbor).collect();
        let pooled = pool(&neighbors, &self.plots[&key]);
        let (lead, outline) =
            (&node.drawings[placed.drawing], &panel_tree.outlines[index][placed.drawing]);
        for (Followed { warp, ignored }, [low, high]) in
            neighbors[0].warps.iter().zip(&lead.plot.extents)
        {
            let places = (0..=8).map(|step| low + (high - low) * f64::from(step) / 8.0);
            let furthest =
                |warp: &Warp| places.clone().map(|at| warp.shift(at).abs()).fold(0.0, f64::max);
            placed.drift = placed.drift.max(furthest(warp));
            placed.ignored = placed.ignored.max(furthest(ignored));
            placed.fit = placed.fit.min(f64::from(warp.fit));
        }
        placed.forced = pooled.forced;
        let scales = Scales { own: &lead.dimensions, shared: &panel_tree.transforms(node) };
        let shape = |points: &[f64]| outline.moved(&lead.shape, scales, points);
        // To open one side of an ellipse would move all the others.
        let ellipse = matches!(lead.shape, Shape::Ellipse { .. });
        let mut points = if ellipse { pooled.points.clone() } else { pooled.opened };
        let opened = points.iter().zip(&pooled.points).any(|(a, b)| (a - b).abs() > SLIGHT);
        if !outline.is_box() && opened {
            // Opening a corner tilts its edges, which must not cut into a cloud, as of singlets.
            let mut held = |points| {
                let gate = Gate { inside: true, ..self.gate(node, placed.drawing, shape(points)) };
                self.events.push(&gate).map(|()| self.events.pop())
            };
            let (plain, opened) = (held(&pooled.points)?, held(&points)?);
            let lost: Vec<u64> = plain.iter().zip(opened).map(|(a, b)| a & !b).collect();
            if count(&lost) as f64 > TAIL * count(&plain) as f64 {
                points = pooled.points;
            }
        }
        for (i, point) in points.iter_mut().enumerate() {
            let identity = self.identity(index, placed.drawing, i);
            *point = *self.shared.entry((node.parent, identity)).or_insert(*point);
        }
        placed.shape = (points != outline.points).then(|| shape(&points));
        Ok(())
    }

    /// The same for a coordinate of two gates if they share it: a side, or a polygon's vertex.
    fn identity(&self, index: usize, lead: usize, coordinate: usize) -> Vec<u64> {
        let (node, outline) =
            (&self.panel_tree.nodes[index], &self.panel_tree.outlines[index][lead]);
        let mut identity = vec![node.axes[coordinate % outline.axes] as u64];
        if outline.is_box() {
            let boxes = node.drawings.iter().zip(&self.panel_tree.outlines[index]);
            for (drawing, other) in boxes.filter(|(_, other)| other.is_box()).take(CANDIDATES) {
                identity.extend([drawing.file as u64, other.points[coordinate].to_bits()]);
            }
        } else {
            identity.extend(node.axes.iter().map(|&axis| axis as u64));
            identity.push(node.drawings[lead].file as u64);
            identity.extend(outline.points[coordinate & !1..][..2].iter().map(|p| p.to_bits()));
        }
        identity
    }

    fn gate(&self, node: &Node, drawing: usize, shape: Shape) -> Gate {
        let bind = |(dimension, &axis): (&Dimension, &usize)| {
            let parameter = self.request.parameters[axis].expect("the events have this axis");
            Dimension { parameter, ..dimension.clone() }
        };
        let dimensions =
            node.drawings[drawing].dimensions.iter().zip(&node.axes).map(bind).collect();
        Gate { parent: node.parent, rule: Rule::Shape(dimensions, shape), inside: node.inside }
    }
}
