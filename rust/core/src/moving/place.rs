//! A tree of drawn gates, placed in a new file from the root down.

use std::collections::HashMap;
use std::sync::Arc;

use rayon::prelude::*;

use super::events::Events;
use super::outline::{Outline, Scales};
use super::plot::{Plot, TAIL};
use super::pool::{Neighbor, pool};
use super::t;
use crate::error::{Result, require};
use crate::gates::shape::{Dimension, Shape};
use crate::gates::transform::Transform;
use crate::gates::tree::{Gate, Rule, count};
use crate::warp::{self, Pair, Warp};

/// The most gated files that have a say in a gate, of so many that are nearest as whole files.
const NEIGHBORS: usize = 8;
const CANDIDATES: usize = 24;
/// A parent with fewer events tells nothing, and its gates are not moved.
pub const FEWEST_EVENTS: f64 = 10.0;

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

/// A gate of the tree. One without drawings must be given to [`Template::place`].
pub struct Node {
    pub parent: Option<usize>,
    pub axes: Vec<usize>,
    pub inside: bool,
    pub drawings: Vec<Drawing>,
}

/// A tree for the files of one panel, with all that the gated files tell of it.
pub struct Template {
    axes: Vec<Arc<Transform>>,
    /// Per gated file and axis, all its events.
    files: Vec<Vec<Option<Plot>>>,
    nodes: Vec<Node>,
    /// Per node and drawing.
    outlines: Vec<Vec<Outline>>,
    occupied: Vec<Vec<Vec<[f64; 2]>>>,
}

/// Where a gate went.
#[derive(Clone, Debug)]
pub struct Placed {
    /// The nearest drawing, whose axes and kind the gate has, and its shape unless it was not moved.
    pub drawing: usize,
    pub shape: Option<Shape>,
    /// The squared Hellinger distance from that drawing's plot.
    pub distance: f64,
    /// How well the worse axis matches that file's after the warp, up to 1.
    pub fit: f64,
    /// The furthest that the warp moves a point within the plot's events, in lengths of an axis.
    pub drift: f64,
    /// It is the same in all the nearest gated files, and yet had to follow.
    pub forced: bool,
}

/// The squared Hellinger distance from each gated file, and each gate that was not given.
pub struct Placement {
    pub distances: Vec<f64>,
    pub gates: Vec<Option<Placed>>,
}

pub struct Request<'a> {
    /// The new file's parameter for each axis that it has.
    pub parameters: &'a [Option<usize>],
    /// Per node, a gate to use as it is.
    pub given: &'a [Option<Gate>],
    /// Per gated file, whether to prefer it. The others serve only gates that these lack.
    pub preferred: &'a [bool],
    /// If not, each gate is the nearest file's.
    pub moving: bool,
}

impl Template {
    pub fn new(
        axes: Vec<Arc<Transform>>,
        files: Vec<Vec<Option<Plot>>>,
        nodes: Vec<Node>,
    ) -> Result<Self> {
        let valid = |(index, node): (usize, &Node)| {
            let fits = |drawing: &Drawing| {
                let whole = files.get(drawing.file).filter(|whole| whole.len() == axes.len());
                drawing.dimensions.len() == node.axes.len()
                    && drawing.plot.slopes.len() == node.axes.len()
                    && crate::gates::shape::Region::new(&drawing.dimensions, &drawing.shape).is_ok()
                    && whole.is_some_and(|w| {
                        node.axes.iter().all(|&a| w.get(a).is_some_and(Option::is_some))
                    })
            };
            node.parent.is_none_or(|parent| parent < index) && node.drawings.iter().all(fits)
        };
        require(nodes.iter().enumerate().all(valid), "a drawing does not fit its gate")?;
        let mut template = Self { axes, files, nodes, outlines: Vec::new(), occupied: Vec::new() };
        for node in &template.nodes {
            let shared = template.transforms(node);
            let of =
                |d: &Drawing| Outline::of(&d.shape, Scales { own: &d.dimensions, shared: &shared });
            template.outlines.push(node.drawings.iter().map(of).collect());
        }
        template.occupied = template.occupied_ranges();
        Ok(template)
    }

    pub fn place(&self, events: Events, request: &Request) -> Result<Placement> {
        let complete = request.given.len() == self.nodes.len()
            && request.preferred.len() == self.files.len()
            && self.nodes.iter().zip(request.given).all(|(node, given)| {
                given.is_some()
                    || !node.drawings.is_empty() && node.axes.iter().all(|&a| events.has(a))
            });
        require(complete, "a gate has neither a shape nor a drawing")?;
        let mut file = NewFile::new(self, events, request);
        let gates = (0..self.nodes.len()).map(|index| file.place(index)).collect::<Result<_>>()?;
        Ok(Placement { distances: file.distances, gates })
    }

    fn transforms(&self, node: &Node) -> Vec<&Transform> {
        node.axes.iter().map(|&axis| &*self.axes[axis]).collect()
    }

    /// A side is an outer one if it lies beyond the file's events and the middle of every sibling.
    fn occupied_ranges(&self) -> Vec<Vec<Vec<[f64; 2]>>> {
        let mut middles: HashMap<_, [f64; 2]> = HashMap::new();
        for (node, outlines) in self.nodes.iter().zip(&self.outlines) {
            for (drawing, outline) in node.drawings.iter().zip(outlines) {
                for (k, &axis) in node.axes.iter().enumerate() {
                    let middle: f64 = outline.span(k).iter().map(|p| p.clamp(0.0, 1.0) / 2.0).sum();
                    let range =
                        middles.entry((node.parent, drawing.file, axis)).or_insert([0.5; 2]);
                    *range = [range[0].min(middle), range[1].max(middle)];
                }
            }
        }
        let range = |node: &Node, drawing: &Drawing, k: usize| {
            let (file, axis) = (drawing.file, node.axes[k]);
            let [a, b] = middles[&(node.parent, file, axis)];
            let [mut low, mut high] =
                self.files[file][axis].as_ref().map_or([a, b], |all| all.extents[0]);
            if t("ownextent", 0.0) > 0.0 && drawing.plot.events > t("ownextent", 0.0) {
                [low, high] = drawing.plot.extents[k];
            }
            [a.min(low), b.max(high)]
        };
        let of = |node: &Node| {
            let ranges = |drawing| (0..node.axes.len()).map(|k| range(node, drawing, k)).collect();
            node.drawings.iter().map(ranges).collect()
        };
        self.nodes.iter().map(of).collect()
    }
}

/// Sibling gates on the same axes share a plot, and so their warps and the weights of the files.
type PlotKey<'a> = (Option<usize>, &'a [usize]);

struct NewFile<'a> {
    template: &'a Template,
    events: Events<'a>,
    request: &'a Request<'a>,
    whole: Vec<Option<Plot>>,
    distances: Vec<f64>,
    /// Per gated file and axis, how far to follow a warp. Empty until it is needed.
    trust: Vec<Vec<f32>>,
    plots: HashMap<PlotKey<'a>, Plot>,
    warps: HashMap<(PlotKey<'a>, usize), Vec<Warp>>,
    /// Where the points went that several gates may share.
    shared: HashMap<(Option<usize>, Vec<u64>), f64>,
}

impl<'a> NewFile<'a> {
    fn new(template: &'a Template, events: Events<'a>, request: &'a Request<'a>) -> Self {
        let plot = |axis| events.has(axis).then(|| Plot::new(events.counts(None, &[axis])));
        let whole: Vec<Option<Plot>> = (0..template.axes.len()).into_par_iter().map(plot).collect();
        let distance = |old: &Vec<Option<Plot>>| {
            let each: Vec<f64> = both(old, &whole).map(|(_, old, new)| old.distance(new)).collect();
            if each.is_empty() { 1.0 } else { each.iter().sum::<f64>() / each.len() as f64 }
        };
        let distances = template.files.iter().map(distance).collect();
        let trust = vec![Vec::new(); template.files.len()];
        let (plots, warps, shared) = Default::default();
        Self { template, events, request, whole, distances, trust, plots, warps, shared }
    }

    fn place(&mut self, index: usize) -> Result<Option<Placed>> {
        if let Some(gate) = &self.request.given[index] {
            return self.events.push(gate).map(|()| None);
        }
        let node = &self.template.nodes[index];
        let key = (node.parent, &node.axes[..]);
        let counts = || Plot::new(self.events.counts(node.parent, &node.axes));
        let plot = self.plots.entry(key).or_insert_with(counts);
        let moving = self.request.moving && plot.events >= FEWEST_EVENTS;
        let nearest = self.nearest(node, moving);
        let (drawing, distance) = nearest[0];
        let mut placed =
            Placed { drawing, shape: None, distance, fit: 1.0, drift: 0.0, forced: false };
        if moving {
            self.find_warps(node, &nearest);
            self.move_gate(index, &nearest, &mut placed)?;
        }
        let shape = placed.shape.as_ref().unwrap_or(&node.drawings[drawing].shape);
        self.events.push(&self.gate(node, drawing, shape.clone()))?;
        Ok(Some(placed))
    }

    /// The drawings that have a say, with their distances: on the gate's plot, or as whole files.
    fn nearest(&self, node: &Node, by_plot: bool) -> Vec<(usize, f64)> {
        let preferred = |drawing: &Drawing| self.request.preferred[drawing.file];
        let any = node.drawings.iter().any(preferred);
        let allowed = node.drawings.iter().enumerate().filter(|(_, d)| !any || preferred(d));
        let mut nearest: Vec<_> = allowed.map(|(i, d)| (i, self.distances[d.file])).collect();
        nearest.sort_by(|a, b| a.1.total_cmp(&b.1));
        nearest.truncate(CANDIDATES);
        if by_plot {
            let plot = &self.plots[&(node.parent, &node.axes[..])];
            let (mix, own) = (t("mix", 0.0), t("own", 1.0));
            for (i, distance) in &mut nearest {
                *distance = mix * *distance + own * plot.distance(&node.drawings[*i].plot);
            }
            nearest.sort_by(|a, b| a.1.total_cmp(&b.1));
        }
        nearest.truncate(t("neighbors", NEIGHBORS as f64) as usize);
        nearest
    }

    fn find_warps(&mut self, node: &'a Node, nearest: &[(usize, f64)]) {
        let key = (node.parent, &node.axes[..]);
        for drawing in nearest.iter().map(|&(i, _)| &node.drawings[i]) {
            if self.warps.contains_key(&(key, drawing.file)) {
                continue;
            }
            let old = &self.template.files[drawing.file];
            if self.trust[drawing.file].is_empty() {
                self.trust[drawing.file] = self.trust_in(old);
            }
            let share = t("whole", 0.5) as f32;
            let warp = |(k, &axis): (usize, &usize)| {
                let (Some(old), Some(new)) = (&old[axis], &self.whole[axis]) else {
                    return Warp::NONE;
                };
                let whole = Pair { old: &old.slopes[0], new: &new.slopes[0], weight: share };
                let (old, new) = (&drawing.plot.slopes[k], &self.plots[&key].slopes[k]);
                let mut warp = Warp::between(
                    self.events.context,
                    &[whole, Pair { old, new, weight: 1.0 - share }],
                );
                let trust = self.trust[drawing.file][axis] * t("follow", 1.0) as f32;
                warp.moves = warp.moves.map(|by| by * trust);
                warp
            };
            let warps = node.axes.iter().enumerate().map(warp).collect();
            self.warps.insert((key, drawing.file), warps);
        }
    }

    /// Drift shows in all of a file's events, and a response mostly in a few populations.
    fn trust_in(&self, old: &[Option<Plot>]) -> Vec<f32> {
        let evidence = |(axis, old, new): (usize, &Plot, &Plot)| {
            let pair = Pair { old: &old.slopes[0], new: &new.slopes[0], weight: 1.0 };
            (axis, Warp::between(self.events.context, &[pair]).evidence)
        };
        let (axes, evidence): (Vec<usize>, Vec<f32>) = both(old, &self.whole).map(evidence).unzip();
        let mut trust = vec![0.0; old.len()];
        axes.into_iter().zip(warp::trust(&evidence)).for_each(|(axis, own)| trust[axis] = own);
        trust
    }

    fn move_gate(
        &mut self,
        index: usize,
        nearest: &[(usize, f64)],
        placed: &mut Placed,
    ) -> Result<()> {
        let (template, node) = (self.template, &self.template.nodes[index]);
        let key = (node.parent, &node.axes[..]);
        let power = t("power", 1.0);
        let neighbor = |&(i, distance): &(usize, f64)| Neighbor {
            outline: &template.outlines[index][i],
            weight: node.drawings[i].weight / distance.powf(power),
            warps: &self.warps[&(key, node.drawings[i].file)],
            plot: &node.drawings[i].plot,
            occupied: &template.occupied[index][i],
        };
        let neighbors: Vec<Neighbor> = nearest.iter().map(neighbor).collect();
        let pooled = pool(&neighbors, &self.plots[&key]);
        let (lead, outline) =
            (&node.drawings[placed.drawing], &template.outlines[index][placed.drawing]);
        for (warp, [low, high]) in neighbors[0].warps.iter().zip(&lead.plot.extents) {
            let shifts = (0..=8).map(|step| warp.shift(low + (high - low) * f64::from(step) / 8.0));
            placed.drift = shifts.map(f64::abs).fold(placed.drift, f64::max);
            placed.fit = placed.fit.min(f64::from(warp.fit));
        }
        placed.forced = pooled.forced;
        let shared = template.transforms(node);
        let scales = Scales { own: &lead.dimensions, shared: &shared };
        let shape = |points: &[f64]| outline.moved(&lead.shape, scales, points);
        let mut points = pooled.opened;
        if !outline.is_box() && points != pooled.points {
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
        let (node, outline) = (&self.template.nodes[index], &self.template.outlines[index][lead]);
        let mut identity = vec![node.axes[coordinate % outline.axes] as u64];
        if outline.is_box() {
            let boxes = node.drawings.iter().zip(&self.template.outlines[index]);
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

/// The axes that two files both have.
fn both<'a>(
    old: &'a [Option<Plot>],
    new: &'a [Option<Plot>],
) -> impl Iterator<Item = (usize, &'a Plot, &'a Plot)> {
    let pair = |(axis, (old, new)): (usize, (&'a Option<Plot>, &'a Option<Plot>))| {
        Some((axis, old.as_ref()?, new.as_ref()?))
    };
    old.iter().zip(new).enumerate().filter_map(pair)
}
