//! How far each marker has drifted from each gated file, going by all their events.

use std::sync::OnceLock;

use super::drift::{Drift, Followed, Undone};
use super::panel_tree::{Drawing, Node, PanelTree};
use super::plot::Plot;
use crate::context::Context;
use crate::warp::{self, Warp};

/// The new file beside each gated one.
pub struct Files<'a> {
    context: &'a Context,
    gated: &'a [Vec<Option<Plot>>],
    undone: &'a [Option<Undone<'a>>],
    /// The squared Hellinger distance from each, as the mean over the markers.
    pub distances: Vec<f64>,
    /// Per gated file and axis, once it is needed.
    drifts: Vec<OnceLock<Vec<Option<Drift<'a>>>>>,
}

impl<'a> Files<'a> {
    pub fn new(
        context: &'a Context,
        panel_tree: &'a PanelTree,
        whole: &[Option<Plot>],
        undone: &'a [Option<Undone<'a>>],
    ) -> Self {
        let distance = |old: &Vec<Option<Plot>>| {
            let each =
                old.iter().zip(whole).filter_map(|(a, b)| Some(a.as_ref()?.distance(b.as_ref()?)));
            let each: Vec<f64> = each.collect();
            if each.is_empty() { 1.0 } else { each.iter().sum::<f64>() / each.len() as f64 }
        };
        Self {
            context,
            gated: &panel_tree.files,
            undone,
            distances: panel_tree.files.iter().map(distance).collect(),
            drifts: panel_tree.files.iter().map(|_| OnceLock::new()).collect(),
        }
    }

    /// Drift shows in all of a file's events, and a response mostly in a few populations.
    fn drifts(&self, file: usize) -> &[Option<Drift<'a>>] {
        self.drifts[file].get_or_init(|| {
            let between = |(old, new): (&'a Option<Plot>, &'a Option<Undone<'a>>)| {
                Some(Drift::between(self.context, &old.as_ref()?.slopes[0], new.as_ref()?))
            };
            let mut drifts: Vec<_> =
                self.gated[file].iter().zip(self.undone).map(between).collect();
            let evidence: Vec<f32> = drifts.iter().flatten().map(|drift| drift.evidence).collect();
            for (drift, trust) in drifts.iter_mut().flatten().zip(warp::trust(&evidence)) {
                drift.trust = trust;
            }
            drifts
        })
    }

    /// One for each axis of a gate.
    pub fn warps(
        &self,
        node: &Node,
        drawing: &Drawing,
        plot: &[Undone],
        is_control: bool,
    ) -> Vec<Followed> {
        let warp = |(k, &axis): (usize, &usize)| match &self.drifts(drawing.file)[axis] {
            Some(drift) => {
                drift.on_plot(self.context, &drawing.plot.slopes[k], &plot[k], is_control)
            }
            None => Followed { warp: Warp::NONE, ignored: Warp::NONE },
        };
        node.axes.iter().enumerate().map(warp).collect()
    }
}
