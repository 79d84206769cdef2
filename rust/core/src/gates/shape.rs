//! Shapes on their axes, and which events they hold.

use std::sync::Arc;

use fearless_simd::{f32x16, f64x8, prelude::*};

use super::columns::{Columns, WORD};
use super::transform::Transform;
use crate::error::{Result, require};
use crate::simd::{LANES, lanes_of};

/// Positions are kept within this, so that products of them stay finite.
const FARTHEST: f64 = 1e30;
/// A curly quadrant's arm rises by CURL d^1.5 over a distance d. FlowJo stores no curvature; this
/// is 0.012 on 256 channels, as the GateLab project fitted it to FlowJo's counts.
const CURL: f64 = 0.192;
const DOUBLES: usize = 8;

/// A parameter on an axis. Events beyond the positions `limits` lie on them.
#[derive(Clone, Debug)]
pub struct Dimension {
    pub parameter: usize,
    pub transform: Arc<Transform>,
    pub limits: [f64; 2],
}

/// Bounds, vertices and centres are in the instrument's units.
#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    /// Per dimension, from the first bound up to and without the second.
    Rectangle(Vec<[f64; 2]>),
    /// Straight on the axes, outline included. A `resolution` puts it on FlowJo's grid.
    Polygon { vertices: Vec<[f64; 2]>, resolution: u32 },
    /// Positions p with (p - centre)' precision (p - centre) up to 1.
    Ellipse { centre: Vec<f64>, precision: Vec<f64> },
    /// One of four, whose arms curve above and to the right of the centre.
    CurlyQuadrant { centre: [f64; 2], above: [bool; 2] },
}

/// A shape made ready to test events.
pub struct Region {
    axes: Vec<Axis>,
    /// Per axis, the values that events inside can have.
    ranges: Vec<[f32; 2]>,
    outline: Outline,
}

/// In positions, or in channels on a grid.
enum Outline {
    Ranges,
    Polygon(Vec<[f64; 2]>),
    Ellipse { centre: Vec<f64>, precision: Vec<f64> },
    CurlyQuadrant { centre: [f64; 2], above: [bool; 2] },
}

/// A dimension, and on a grid the value at which each channel begins.
#[derive(Clone)]
pub struct Axis {
    dimension: Dimension,
    resolution: f64,
    starts: Vec<f64>,
}

/// Memory that one thread uses for gate after gate.
#[derive(Default)]
pub struct Scratch {
    rows: Vec<u32>,
    positions: Vec<Vec<f64>>,
    values: Vec<f64>,
}

impl Region {
    pub fn new(dimensions: &[Dimension], shape: &Shape) -> Result<Self> {
        let count = dimensions.len();
        let (fits, resolution) = match shape {
            Shape::Rectangle(bounds) => (bounds.len() == count, 0),
            Shape::Polygon { vertices, resolution } => {
                (count == 2 && vertices.len() > 2 && *resolution <= 1 << 16, *resolution)
            }
            Shape::Ellipse { centre, precision } => {
                (centre.len() == count && precision.len() == count * count, 0)
            }
            Shape::CurlyQuadrant { .. } => (count == 2, 0),
        };
        require(fits, "a shape does not fit its dimensions")?;
        let axes: Vec<Axis> = dimensions.iter().map(|d| Axis::new(d.clone(), resolution)).collect();
        let mut ranges = vec![[f64::NEG_INFINITY, f64::INFINITY]; count];
        let outline = match shape {
            Shape::Rectangle(bounds) => {
                ranges.clone_from(bounds);
                Outline::Ranges
            }
            Shape::Polygon { vertices, .. } => {
                let place = |&[x, y]: &[f64; 2]| [axes[0].vertex(x), axes[1].vertex(y)];
                let corners: Vec<[f64; 2]> = vertices.iter().map(place).collect();
                for (k, axis) in axes.iter().enumerate() {
                    let places = || corners.iter().map(|corner| corner[k]);
                    let ends =
                        places().fold(FARTHEST, f64::min)..places().fold(-FARTHEST, f64::max);
                    ranges[k] = axis.values_around(ends.start, ends.end);
                }
                Outline::Polygon(corners)
            }
            Shape::Ellipse { centre, precision } => {
                let centre = axes.iter().zip(centre).map(|(axis, &c)| axis.vertex(c)).collect();
                Outline::Ellipse { centre, precision: precision.clone() }
            }
            &Shape::CurlyQuadrant { centre: [x, y], above } => {
                Outline::CurlyQuadrant { centre: [axes[0].vertex(x), axes[1].vertex(y)], above }
            }
        };
        let ranges = dimensions.iter().zip(ranges).map(|(d, range)| d.held(range)).collect();
        Ok(Self { axes, ranges, outline })
    }

    /// Clears the bit of each event in `mask` that lies outside.
    #[inline(always)]
    pub fn select<S: Simd>(
        &self,
        simd: S,
        columns: &Columns,
        mask: &mut [u64],
        scratch: &mut Scratch,
    ) {
        for (axis, &range) in self.axes.iter().zip(&self.ranges) {
            keep_within(simd, columns.get(axis.dimension.parameter), range, mask);
        }
        if matches!(self.outline, Outline::Ranges) {
            return;
        }
        let Scratch { rows, positions, values } = scratch;
        rows_of(mask, rows);
        positions.resize(positions.len().max(self.axes.len()), Vec::new());
        for (axis, positions) in self.axes.iter().zip(positions.iter_mut()) {
            let column = columns.get(axis.dimension.parameter);
            values.clear();
            values.extend(rows.iter().map(|&row| f64::from(column[row as usize])));
            axis.place(values, positions);
            positions.resize(rows.len().next_multiple_of(DOUBLES), 0.0);
        }
        for (block, rows) in rows.chunks(DOUBLES).enumerate() {
            let held = self.outline.holds(simd, positions, block * DOUBLES);
            for lane in lanes_of(!held & ((1 << rows.len()) - 1)) {
                mask[rows[lane] as usize / WORD] &= !(1 << (rows[lane] as usize % WORD));
            }
        }
    }
}

impl Dimension {
    /// The values that count as within `range`, once those beyond the limits lie on them.
    fn held(&self, [low, high]: [f64; 2]) -> [f32; 2] {
        let [least, most] = self.limits.map(|limit| self.transform.inverse(limit));
        if low > most || high <= least {
            return [f32::INFINITY; 2];
        }
        // The least f32 that is not below a bound parts events exactly as the bound does.
        let rounded_up = |bound: f64| {
            let near = bound as f32;
            if f64::from(near) < bound { near.next_up() } else { near }
        };
        [
            if low <= least { f32::NEG_INFINITY } else { rounded_up(low) },
            if high > most { f32::INFINITY } else { rounded_up(high) },
        ]
    }
}

impl Axis {
    /// With a `resolution`, events and vertices lie on that many whole channels.
    pub fn new(dimension: Dimension, resolution: u32) -> Self {
        let (resolution, transform) = (f64::from(resolution), &dimension.transform);
        let mut starts = Vec::new();
        if resolution > 0.0 {
            // The top of a biex axis is a channel of its own.
            let first = transform.channel_start();
            let last = resolution as usize - usize::from(first < 0.0);
            starts.push(f64::NEG_INFINITY);
            starts.extend((1..=last).map(|c| transform.inverse((c as f64 + first) / resolution)));
            starts.push(f64::INFINITY);
        }
        Self { dimension, resolution, starts }
    }

    /// The position of each event, or on a grid its channel.
    #[inline(always)]
    pub fn place(&self, values: &[f64], positions: &mut Vec<f64>) {
        let Dimension { transform, limits: [least, most], .. } = &self.dimension;
        positions.clear();
        positions.extend_from_slice(values);
        transform.forward_all(positions);
        if self.starts.is_empty() {
            let (least, most) = (least.max(-FARTHEST), most.min(FARTHEST));
            return positions.iter_mut().for_each(|p| *p = p.max(least).min(most));
        }
        let (first, last) = (transform.channel_start(), (self.starts.len() - 2) as f64);
        for (position, &value) in positions.iter_mut().zip(values) {
            let near = (*position * self.resolution - first).max(0.0).min(last) as i32;
            let ends = &self.starts[near as usize..][..2];
            *position = f64::from(near + i32::from(value >= ends[1]) - i32::from(value < ends[0]));
        }
    }

    /// As [`Self::place`], but a vertex may lie beyond the axis.
    fn vertex(&self, value: f64) -> f64 {
        let transform = &self.dimension.transform;
        let mut position = [value];
        transform.forward_all(&mut position);
        let [position] = position;
        if self.starts.is_empty() {
            return position.clamp(-1e6, 1e6);
        }
        let first = transform.channel_start();
        // The table of a biex axis ends with the axis; a log axis has zero on its first channel.
        if first == 0.0 || position == f64::NEG_INFINITY || (0.0..0.99).contains(&position) {
            return (self.starts.partition_point(|&start| start <= value) - 1) as f64;
        }
        (position * self.resolution - first).floor().clamp(-1e6, 1e6)
    }

    /// A range that holds every value whose position or channel lies between these two.
    fn values_around(&self, low: f64, high: f64) -> [f64; 2] {
        let (unit, margin) = if self.starts.is_empty() {
            (1.0, 1e-6 * (1.0 + low.abs() + high.abs()))
        } else {
            (self.resolution, 1.5)
        };
        [low - margin, high + margin].map(|end| self.dimension.transform.inverse(end / unit))
    }
}

impl Outline {
    /// A bit for each of eight events, from `start` on.
    #[inline(always)]
    fn holds<S: Simd>(&self, simd: S, positions: &[Vec<f64>], start: usize) -> u64 {
        let load = |k: usize| f64x8::from_slice(simd, &positions[k][start..][..DOUBLES]);
        match self {
            Outline::Ranges => u64::MAX,
            Outline::Polygon(corners) => polygon_holds(corners, load(0), load(1)),
            Outline::Ellipse { centre, precision } => {
                let mut squared = f64x8::splat(simd, 0.0);
                for (i, row) in precision.chunks_exact(centre.len()).enumerate() {
                    for (j, &weight) in row.iter().enumerate() {
                        squared += (load(i) - centre[i]) * (load(j) - centre[j]) * weight;
                    }
                }
                squared.simd_le(1.0).to_bitmask()
            }
            Outline::CurlyQuadrant { centre, above } => {
                let offsets = [load(0) - centre[0], load(1) - centre[1]];
                let mut held = u64::MAX;
                for k in 0..2 {
                    let along = offsets[1 - k].max(0.0);
                    let beyond = offsets[k].simd_ge(along * along.sqrt() * CURL).to_bitmask();
                    held &= if above[k] { beyond } else { !beyond };
                }
                held
            }
        }
    }
}

/// The even-odd rule, with the outline inside. Exact where all numbers are whole.
#[inline(always)]
fn polygon_holds<S: Simd>(corners: &[[f64; 2]], x: f64x8<S>, y: f64x8<S>) -> u64 {
    let (mut odd, mut on_edge) = (0, 0);
    let [last_x, last_y] = corners[corners.len() - 1];
    let (mut from_x, mut from_y) = (x - last_x, y - last_y);
    let mut was_below = from_y.simd_lt(0.0).to_bitmask();
    for &[corner_x, corner_y] in corners {
        let (to_x, to_y) = (x - corner_x, y - corner_y);
        let is_below = to_y.simd_lt(0.0).to_bitmask();
        // The two products are compared unfused, so that every processor rounds them alike.
        let (first, second) = (from_x * to_y, from_y * to_x);
        odd ^= (was_below ^ is_below) & (first.simd_gt(second).to_bitmask() ^ was_below);
        let between = (from_x * to_x + from_y * to_y).simd_le(0.0);
        on_edge |= (first.simd_eq(second) & between).to_bitmask();
        (from_x, from_y, was_below) = (to_x, to_y, is_below);
    }
    odd | on_edge
}

#[inline(always)]
fn keep_within<S: Simd>(simd: S, column: &[f32], [low, high]: [f32; 2], mask: &mut [u64]) {
    for (word, values) in mask.iter_mut().zip(column.chunks_exact(WORD)) {
        if *word != 0 {
            let mut within = 0;
            for (k, values) in values.chunks_exact(LANES).enumerate() {
                let values = f32x16::from_slice(simd, values);
                within |= (values.simd_ge(low) & values.simd_lt(high)).to_bitmask() << (k * LANES);
            }
            *word &= within;
        }
    }
}

/// The rows whose bits are set.
#[inline(always)]
pub fn rows_of(mask: &[u64], rows: &mut Vec<u32>) {
    rows.clear();
    for (index, &word) in mask.iter().enumerate() {
        rows.extend(lanes_of(word).map(|lane| (index * WORD + lane) as u32));
    }
}
