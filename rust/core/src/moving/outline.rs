//! A shape as points on the shared axes, where it can be moved and averaged, and back again.

use crate::gates::shape::{Dimension, Shape};
use crate::gates::transform::Transform;

/// A warp bends a long edge, so each is divided into so many pieces, unless there are many edges.
const PIECES: usize = 6;
const MOST_DIVIDED: usize = 24;
/// A point on an edge becomes a vertex only if it has left the straight line by this much.
const BEND: f64 = 0.006;

/// `points` are rows of a position per axis. A box has two: its low and its high corner.
#[derive(Clone, Debug, PartialEq)]
pub struct Outline {
    pub points: Vec<f64>,
    pub axes: usize,
    /// Of a polygon, the points from one vertex to the next. Zero for a box.
    pub pieces: usize,
}

/// A gate's own axes, on which its edges are straight, beside the shared ones.
#[derive(Clone, Copy)]
pub struct Scales<'a> {
    pub own: &'a [Dimension],
    pub shared: &'a [&'a Transform],
}

impl Outline {
    pub fn of(shape: &Shape, scales: Scales) -> Self {
        let (values, pieces) = values(shape, scales.own);
        let axes = scales.own.len();
        let place = |(i, &value): (usize, &f64)| match scales.shared[i % axes].forward(value) {
            // On a log axis, zero is a bound and not an open side.
            position if value.is_finite() => position.clamp(-1e3, 1e3),
            open => open,
        };
        Self { points: values.iter().enumerate().map(place).collect(), axes, pieces }
    }

    /// `shape`, of which this is the outline, with its points at `moved`.
    pub fn moved(&self, shape: &Shape, scales: Scales, moved: &[f64]) -> Shape {
        let (mut values, _) = values(shape, scales.own);
        for (i, value) in values.iter_mut().enumerate() {
            if moved[i] != self.points[i] {
                *value = scales.shared[i % self.axes].inverse(moved[i]);
            }
        }
        let (low, high) = values.split_at(self.axes);
        match shape {
            Shape::Rectangle(_) => {
                Shape::Rectangle(low.iter().zip(high).map(|(&a, &b)| [a, b.max(a)]).collect())
            }
            &Shape::CurlyQuadrant { above, .. } => {
                let centre = [0, 1].map(|k| if above[k] { low[k] } else { high[k] });
                Shape::CurlyQuadrant { centre, above }
            }
            Shape::Ellipse { precision, .. } => {
                let (mut centre, mut stretches) = (Vec::new(), Vec::new());
                for (k, radius) in radii(precision, self.axes).into_iter().enumerate() {
                    let axis = &scales.own[k].transform;
                    let [a, b] = [low[k], high[k]].map(|value| position(axis, value));
                    centre.push(axis.inverse((a + b) / 2.0));
                    stretches.push(((b - a) / (2.0 * radius)).max(0.1));
                }
                let stretch = |i: usize| stretches[i / self.axes] * stretches[i % self.axes];
                let precision = precision.iter().enumerate().map(|(i, p)| p / stretch(i)).collect();
                Shape::Ellipse { centre, precision }
            }
            &Shape::Polygon { resolution, .. } => {
                let vertices = needed(values.as_chunks().0, self.pieces, scales.own);
                Shape::Polygon { vertices, resolution }
            }
        }
    }

    pub fn is_box(&self) -> bool {
        self.pieces == 0
    }

    pub fn with(&self, points: Vec<f64>) -> Self {
        Self { points, ..*self }
    }

    /// The least and the greatest position on an axis.
    pub fn span(&self, axis: usize) -> [f64; 2] {
        let along = self.points[axis..].iter().step_by(self.axes);
        along.fold([f64::INFINITY, f64::NEG_INFINITY], |[a, b], &p| [a.min(p), b.max(p)])
    }

    /// The middle of what shows of it on an axis.
    pub fn middle(&self, axis: usize) -> f64 {
        self.span(axis).iter().map(|end| end.clamp(0.0, 1.0) / 2.0).sum()
    }

    /// The corners in turn, of an outline on two axes.
    pub fn ring(&self) -> Vec<[f64; 2]> {
        let near: Vec<f64> = self.points.iter().map(|p| p.clamp(-1.0, 2.0)).collect();
        match near[..] {
            [a, b, c, d] if self.is_box() => vec![[a, b], [c, b], [c, d], [a, d]],
            _ => near.as_chunks().0.to_vec(),
        }
    }

    /// The points of `other` that stand for these: the same ones, or else the nearest.
    pub fn counterparts(&self, other: &Self) -> Vec<f64> {
        if self.is_box() && other.is_box() || self.has_the_vertices_of(other) {
            return other.points.clone();
        }
        let ring = other.ring();
        if !self.is_box() {
            return self.ring().into_iter().flat_map(|point| nearest_on(&ring, point)).collect();
        }
        let side = |(i, &at): (usize, &f64)| {
            let mut middle = [0, 1].map(|k| self.middle(k));
            middle[i % 2] = at.clamp(-1.0, 2.0);
            nearest_on(&ring, middle)[i % 2]
        };
        self.points.iter().enumerate().map(side).collect()
    }

    /// Whether most vertices lie nearest to the other's vertex of the same number.
    fn has_the_vertices_of(&self, other: &Self) -> bool {
        if self.pieces != other.pieces || self.points.len() != other.points.len() {
            return false;
        }
        let [ours, theirs] = [self, other]
            .map(|outline| outline.ring().into_iter().step_by(self.pieces).collect::<Vec<_>>());
        let paired = |&(i, &vertex): &(usize, &[f64; 2])| {
            theirs.iter().all(|&other| squared(vertex, other) >= squared(vertex, theirs[i]))
        };
        2 * ours.iter().enumerate().filter(paired).count() > ours.len()
    }
}

/// A shape's points in the instrument's units, and the pieces of each edge.
fn values(shape: &Shape, own: &[Dimension]) -> (Vec<f64>, usize) {
    let bounds: Vec<[f64; 2]> = match shape {
        Shape::Rectangle(bounds) => bounds.clone(),
        Shape::CurlyQuadrant { centre, above } => {
            let side =
                |(&at, &above)| if above { [at, f64::INFINITY] } else { [-f64::INFINITY, at] };
            centre.iter().zip(above).map(side).collect()
        }
        Shape::Ellipse { centre, precision } => {
            let ends = |(k, radius): (usize, f64)| {
                let axis = &own[k].transform;
                [-radius, radius].map(|away| axis.inverse(position(axis, centre[k]) + away))
            };
            radii(precision, own.len()).into_iter().enumerate().map(ends).collect()
        }
        Shape::Polygon { vertices, .. } => {
            let pieces = if vertices.len() <= MOST_DIVIDED { PIECES } else { 1 };
            return (divided(vertices, pieces, own), pieces);
        }
    };
    ([0, 1].iter().flat_map(|&end| bounds.iter().map(move |pair| pair[end])).collect(), 0)
}

fn divided(vertices: &[[f64; 2]], pieces: usize, own: &[Dimension]) -> Vec<f64> {
    let mut values = Vec::new();
    for (from, to) in vertices.iter().zip(vertices.iter().cycle().skip(1)) {
        let ends = [0, 1].map(|k| [from[k], to[k]].map(|v| position(&own[k].transform, v)));
        values.extend(from);
        for piece in 1..pieces {
            for (k, [a, b]) in ends.into_iter().enumerate() {
                // The same sum from either end, so that two polygons divide a shared edge alike.
                let between = (a * (pieces - piece) as f64 + b * piece as f64) / pieces as f64;
                values.push(if a == b { from[k] } else { own[k].transform.inverse(between) });
            }
        }
    }
    values
}

/// The vertices, and those points between them at which an edge now bends (Douglas-Peucker).
fn needed(points: &[[f64; 2]], pieces: usize, own: &[Dimension]) -> Vec<[f64; 2]> {
    let place = |point: &[f64; 2]| [0, 1].map(|k| position(&own[k].transform, point[k]));
    let placed: Vec<[f64; 2]> = points.iter().chain(&points[..1]).map(place).collect();
    let mut kept: Vec<bool> = (0..points.len()).map(|i| i % pieces == 0).collect();
    let mut stretches: Vec<_> =
        (0..points.len()).step_by(pieces).map(|i| (i, i + pieces)).collect();
    while let Some((from, to)) = stretches.pop() {
        let off = |i: usize| squared(placed[i], nearest_on(&[placed[from], placed[to]], placed[i]));
        let farthest = (from + 1..to).max_by(|&a, &b| off(a).total_cmp(&off(b)));
        if let Some(bend) = farthest.filter(|&i| off(i) > BEND * BEND) {
            kept[bend] = true;
            stretches.extend([(from, bend), (bend, to)]);
        }
    }
    points.iter().zip(kept).filter_map(|(&point, kept)| kept.then_some(point)).collect()
}

fn position(axis: &Transform, value: f64) -> f64 {
    let position = axis.forward(value);
    if position.is_finite() { position } else { position.clamp(0.0, 1.0) }
}

/// Half an ellipsoid's width along each axis: the roots of the diagonal of the inverse precision.
fn radii(precision: &[f64], axes: usize) -> Vec<f64> {
    let variance = |axis: usize| {
        let mut left = precision.to_vec();
        for other in (0..axes).filter(|&other| other != axis) {
            let pivot = left[other * axes..][..axes].to_vec();
            for (i, entry) in left.iter_mut().enumerate() {
                *entry -= pivot[i / axes] * pivot[i % axes] / pivot[other];
            }
        }
        left[axis * axes + axis].recip()
    };
    (0..axes).map(|axis| variance(axis).sqrt()).collect()
}

fn squared(a: [f64; 2], b: [f64; 2]) -> f64 {
    (a[0] - b[0]).powi(2) + (a[1] - b[1]).powi(2)
}

fn nearest_on(ring: &[[f64; 2]], point: [f64; 2]) -> [f64; 2] {
    let (mut nearest, mut least, mut from) = (point, f64::INFINITY, ring[ring.len() - 1]);
    for &to in ring {
        let edge = [to[0] - from[0], to[1] - from[1]];
        let along = (point[0] - from[0]) * edge[0] + (point[1] - from[1]) * edge[1];
        let share = (along / (squared(from, to) + 1e-18)).clamp(0.0, 1.0);
        let foot = [from[0] + share * edge[0], from[1] + share * edge[1]];
        if squared(foot, point) < least {
            (nearest, least) = (foot, squared(foot, point));
        }
        from = to;
    }
    nearest
}
