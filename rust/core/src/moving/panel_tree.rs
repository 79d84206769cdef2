//! A tree for the files of one panel, with all that the gated files tell of it.

use std::collections::HashMap;
use std::sync::Arc;

use super::drift::Gains;
use super::outline::{Outline, Scales};
use super::plot::Plot;
use crate::error::{Result, require};
use crate::gates::shape::{Dimension, Region, Shape};
use crate::gates::transform::Transform;

/// A gate as one file has it. The `parameter` of each dimension is not used.
pub struct Drawing {
    pub file: usize,
    pub dimensions: Vec<Dimension>,
    pub shape: Shape,
    /// The events of its parent in that file.
    pub plot: Plot,
    /// Less than 1 where a person may not have looked at it.
    pub weight: f64,
}

/// A gate of the tree. One without drawings must be given whenever the tree is placed.
pub struct Node {
    pub parent: Option<usize>,
    pub axes: Vec<usize>,
    pub inside: bool,
    pub drawings: Vec<Drawing>,
}

pub struct PanelTree {
    axes: Vec<Arc<Transform>>,
    pub(super) gains: Vec<Arc<Gains>>,
    /// Per gated file and axis, all its events.
    pub(super) files: Vec<Vec<Option<Plot>>>,
    pub(super) nodes: Vec<Node>,
    /// Per node and drawing.
    pub(super) outlines: Vec<Vec<Outline>>,
    /// Per node, drawing and axis: the positions beyond which a side is an outer one.
    pub(super) occupied: Vec<Vec<Vec<[f64; 2]>>>,
}

impl PanelTree {
    pub fn new(
        axes: Vec<Arc<Transform>>,
        files: Vec<Vec<Option<Plot>>>,
        nodes: Vec<Node>,
    ) -> Result<Self> {
        let valid = |(index, node): (usize, &Node)| {
            let fits = |drawing: &Drawing| {
                drawing.file < files.len()
                    && drawing.dimensions.len() == node.axes.len()
                    && drawing.plot.slopes.len() == node.axes.len()
                    && Region::new(&drawing.dimensions, &drawing.shape).is_ok()
            };
            node.parent.is_none_or(|parent| parent < index)
                && node.axes.iter().all(|&axis| axis < axes.len())
                && node.drawings.iter().all(fits)
        };
        let complete = files.iter().all(|whole| whole.len() == axes.len());
        require(
            complete && nodes.iter().enumerate().all(valid),
            "a drawing does not fit its gate",
        )?;
        // The markers of a wide panel mostly share one scale.
        let mut by_scale = HashMap::new();
        let on = |axis: &Arc<Transform>| {
            by_scale.entry(Arc::as_ptr(axis)).or_insert_with(|| Arc::new(Gains::on(axis))).clone()
        };
        let gains = axes.iter().map(on).collect();
        let (outlines, occupied) = Default::default();
        let mut panel_tree = Self { axes, gains, files, nodes, outlines, occupied };
        for node in &panel_tree.nodes {
            let shared = &panel_tree.transforms(node);
            let of = |d: &Drawing| Outline::of(&d.shape, Scales { own: &d.dimensions, shared });
            let outlines = node.drawings.iter().map(of).collect();
            panel_tree.outlines.push(outlines);
        }
        panel_tree.occupied = panel_tree.occupied_ranges();
        Ok(panel_tree)
    }

    pub(super) fn transforms(&self, node: &Node) -> Vec<&Transform> {
        node.axes.iter().map(|&axis| &*self.axes[axis]).collect()
    }

    /// An outer side lies beyond the file's events, and beyond the middle of every sibling.
    fn occupied_ranges(&self) -> Vec<Vec<Vec<[f64; 2]>>> {
        let mut middles: HashMap<_, [f64; 2]> = HashMap::new();
        for (node, outlines) in self.nodes.iter().zip(&self.outlines) {
            for (drawing, outline) in node.drawings.iter().zip(outlines) {
                for (k, &axis) in node.axes.iter().enumerate() {
                    let range =
                        middles.entry((node.parent, drawing.file, axis)).or_insert([0.5; 2]);
                    *range = [range[0].min(outline.middle(k)), range[1].max(outline.middle(k))];
                }
            }
        }
        let range = |parent: Option<usize>, file: usize, axis: usize| {
            let [a, b] = middles[&(parent, file, axis)];
            let [low, high] = self.files[file][axis].as_ref().map_or([a, b], |all| all.extents[0]);
            [a.min(low), b.max(high)]
        };
        let of = |node: &Node| {
            let ranges =
                |d: &Drawing| node.axes.iter().map(|&a| range(node.parent, d.file, a)).collect();
            node.drawings.iter().map(ranges).collect()
        };
        self.nodes.iter().map(of).collect()
    }
}
