//! Shapes on their axes, and which events they hold.

use std::sync::Arc;

use fearless_simd::{f32x16, prelude::*};

use super::bins::Bins;
use super::columns::Columns;
use super::mask::{WORD, rows_of};
use super::outline::{DOUBLES, Outline, polygon_holds};
use super::transform::{Grid, Transform};
use crate::error::{Result, require};
use crate::simd::{LANES, lanes_of};

/// Positions are kept within this, so that products of them stay finite.
const FARTHEST: f64 = 1e30;
/// Two products of differences of whole numbers below this add up to less than 2^24.
const SMALL: f64 = 2_000.0;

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

/// A dimension, with its grid if it has one.
#[derive(Clone)]
pub struct Axis {
    dimension: Dimension,
    resolution: f64,
    grid: Option<Arc<Grid>>,
}

/// Memory that one thread uses for gate after gate.
#[derive(Default)]
pub struct Scratch {
    rows: Vec<u32>,
    positions: Vec<Vec<f64>>,
    channels: [Vec<f32>; 2],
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
                let near = corners.as_flattened().iter().all(|channel| channel.abs() < SMALL);
                if near && axes.iter().all(|axis| axis.bins().is_some()) {
                    Outline::SmallPolygon(corners.iter().map(|c| c.map(|v| v as f32)).collect())
                } else {
                    Outline::Polygon(corners)
                }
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
        let Scratch { rows, positions, channels } = scratch;
        rows_of(mask, rows);
        if let Outline::SmallPolygon(corners) = &self.outline {
            for (axis, channels) in self.axes.iter().zip(channels.iter_mut()) {
                let (column, bins) =
                    (columns.get(axis.dimension.parameter), axis.bins().expect("it is small"));
                channels.clear();
                channels
                    .extend(rows.iter().map(|&row| bins.of(column[row as usize]) as i32 as f32));
                channels.resize(rows.len().next_multiple_of(LANES), 0.0);
            }
            for (block, rows) in rows.chunks(LANES).enumerate() {
                let x = f32x16::from_slice(simd, &channels[0][block * LANES..][..LANES]);
                let y = f32x16::from_slice(simd, &channels[1][block * LANES..][..LANES]);
                keep(mask, rows, polygon_holds(simd, corners, x, y));
            }
            return;
        }
        positions.resize(positions.len().max(self.axes.len()), Vec::new());
        for (axis, positions) in self.axes.iter().zip(positions.iter_mut()) {
            axis.place(columns.get(axis.dimension.parameter), rows, positions);
            positions.resize(rows.len().next_multiple_of(DOUBLES), 0.0);
        }
        for (block, rows) in rows.chunks(DOUBLES).enumerate() {
            keep(mask, rows, self.outline.holds(simd, positions, block * DOUBLES));
        }
    }
}

/// Clears the bit of each of `rows` that has none in `held`.
#[inline(always)]
fn keep(mask: &mut [u64], rows: &[u32], held: u64) {
    for lane in lanes_of(!held & ((1 << rows.len()) - 1)) {
        mask[rows[lane] as usize / WORD] &= !(1 << (rows[lane] as usize % WORD));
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
        let grid = (resolution > 0).then(|| dimension.transform.grid(resolution));
        Self { dimension, resolution: f64::from(resolution), grid }
    }

    /// The position of some events of a column, or on a grid their channels.
    #[inline(always)]
    fn place(&self, column: &[f32], rows: &[u32], positions: &mut Vec<f64>) {
        let Dimension { transform, limits: [least, most], .. } = &self.dimension;
        positions.clear();
        positions.extend(rows.iter().map(|&row| f64::from(column[row as usize])));
        if let Some(grid) = &self.grid {
            let channel =
                |value: f64| grid.starts.partition_point(|&start| start <= value).max(1) - 1;
            return positions.iter_mut().for_each(|p| *p = channel(*p) as f64);
        }
        transform.forward_all(positions);
        let (least, most) = (least.max(-FARTHEST), most.min(FARTHEST));
        positions.iter_mut().for_each(|p| *p = p.max(least).min(most));
    }

    fn bins(&self) -> Option<&Bins> {
        self.grid.as_ref()?.bins.as_ref()
    }

    /// As [`Self::place`], but a vertex may lie beyond the axis.
    fn vertex(&self, value: f64) -> f64 {
        let transform = &self.dimension.transform;
        let mut position = [value];
        transform.forward_all(&mut position);
        let [position] = position;
        let Some(grid) = &self.grid else { return position.clamp(-1e6, 1e6) };
        let first = transform.channel_start();
        // The table of a biex axis ends with the axis; a log axis has zero on its first channel.
        if first == 0.0 || position == f64::NEG_INFINITY || (0.0..0.99).contains(&position) {
            return (grid.starts.partition_point(|&start| start <= value) - 1) as f64;
        }
        (position * self.resolution - first).floor().clamp(-1e6, 1e6)
    }

    /// A range that holds every value whose position or channel lies between these two.
    fn values_around(&self, low: f64, high: f64) -> [f64; 2] {
        let (unit, margin) = if self.grid.is_none() {
            (1.0, 1e-6 * (1.0 + low.abs() + high.abs()))
        } else {
            (self.resolution, 1.5)
        };
        [low - margin, high + margin].map(|end| self.dimension.transform.inverse(end / unit))
    }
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
