//! How far events lie from the edge of their gate, which tells what a slightly other gate holds.

use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;

use super::events::Events;
use super::outline::{Outline, Scales};
use crate::gates::mask::{WORD, rows_of};
use crate::gates::shape::Shape;
use crate::simd::LANES;

/// The margin of an event that no edge is near, in lengths of an axis.
const FAR: f32 = 1.0;
/// The width of a step of a profile, and the steps on either side. The last holds all the rest.
pub const STEP: f32 = 1.0 / 512.0;
pub const STEPS: usize = 96;

/// A gate that was pushed to some events, with the shared axes that it is drawn on.
pub struct Edge<'a> {
    pub gate: usize,
    pub parent: Option<usize>,
    pub axes: &'a [usize],
    pub shape: &'a Shape,
    pub scales: Scales<'a>,
}

impl Edge<'_> {
    /// The margin of each event of the parent: positive in the gate, and else negative.
    pub fn margins(&self, events: &Events) -> Vec<f32> {
        let outline = Outline::of(self.shape, self.scales);
        let ring = match self.shape {
            Shape::Polygon { .. } => outline.ring().into_iter().step_by(outline.pieces).collect(),
            Shape::Ellipse { precision, .. } if outline.axes == 2 => ellipse(&outline, precision),
            _ => Vec::new(),
        };
        let (mut all, mut rows) = (Vec::new(), Vec::new());
        let mut columns = vec![Vec::new(); self.axes.len()];
        for tile in &events.tiles {
            rows_of(tile.mask(self.parent), &mut rows);
            let (start, padded) = (all.len(), rows.len().next_multiple_of(LANES));
            for (column, &axis) in columns.iter_mut().zip(self.axes) {
                column.clear();
                column.extend(tile.positions(axis, &rows));
                column.resize(padded, 0.0);
            }
            all.resize(start + padded, 0.0);
            let (margins, level) = (&mut all[start..], events.context.level);
            if ring.is_empty() {
                dispatch!(level, simd => from_box(simd, &outline, &columns, margins));
            } else {
                dispatch!(level, simd => from_ring(simd, &ring, &columns, margins));
            }
            let mask = tile.mask(Some(self.gate));
            for (margin, &row) in margins.iter_mut().zip(&rows) {
                let outside = !(mask[row as usize / WORD] >> (row as usize % WORD)) as u32;
                *margin = f32::from_bits(margin.to_bits() | outside << 31);
            }
            all.truncate(start + rows.len());
        }
        all
    }
}

/// How many margins lie in each of the steps outside the edge, outermost first, and then inside.
pub fn profile(margins: &[f32]) -> [u32; 2 * STEPS] {
    // Adding 2^23 leaves a whole number in the low bits, which vectorises as a cast does not.
    let place = |margin: &f32| {
        let steps = (margin.abs() / STEP).min((STEPS - 1) as f32);
        let nearest = steps + 8_388_608.0;
        let step = nearest.to_bits() as u8 - u8::from(nearest - 8_388_608.0 > steps);
        if margin.is_sign_negative() { STEPS as u8 - 1 - step } else { STEPS as u8 + step }
    };
    let places: Vec<u8> = margins.iter().map(place).collect();
    // Most events are far from the edge, and in one tally each would wait for the last one's store.
    let mut tallies = [[0; 256]; 4];
    for some in places.chunks(4) {
        tallies.iter_mut().zip(some).for_each(|(tally, &place)| tally[place as usize] += 1);
    }
    std::array::from_fn(|place| tallies.iter().map(|tally| tally[place]).sum())
}

fn ellipse(outline: &Outline, precision: &[f64]) -> Vec<[f64; 2]> {
    const CORNERS: usize = 20;
    let tilt = (-precision[1] / (precision[0] * precision[3]).sqrt()).clamp(-1.0, 1.0).acos();
    let corner = |i: usize| {
        let angle = std::f64::consts::TAU * i as f64 / CORNERS as f64;
        [0, 1].map(|k| {
            let [low, high] = outline.span(k);
            (low + high + (high - low) * (angle + k as f64 * tilt).cos()) / 2.0
        })
    };
    (0..CORNERS).map(corner).collect()
}

/// A side that lies beyond the axis parts no events, and has no margin.
#[simd]
fn from_box<S: Simd>(simd: S, outline: &Outline, columns: &[Vec<f32>], margins: &mut [f32]) {
    let side = |at: f64| {
        if at <= 0.0 {
            -FAR
        } else if at >= 1.0 {
            1.0 + FAR
        } else {
            at as f32
        }
    };
    let sides: Vec<[f32; 2]> = (0..outline.axes).map(|k| outline.span(k).map(side)).collect();
    for (block, out) in margins.chunks_exact_mut(LANES).enumerate() {
        let mut within = f32x16::splat(simd, FAR);
        for (column, &[low, high]) in columns.iter().zip(&sides) {
            let at = f32x16::from_slice(simd, &column[block * LANES..][..LANES]);
            within = within.min(at - low).min(-at + high);
        }
        within.abs().store_slice(out);
    }
}

#[simd]
fn from_ring<S: Simd>(simd: S, ring: &[[f64; 2]], columns: &[Vec<f32>], margins: &mut [f32]) {
    let on_the_axes = |(from, to): &(&[f64; 2], &[f64; 2])| {
        (0..2).all(|k| from[k].max(to[k]) > 0.0 && from[k].min(to[k]) < 1.0)
    };
    let edge = |(from, to): (&[f64; 2], &[f64; 2])| {
        let (dx, dy) = (to[0] - from[0], to[1] - from[1]);
        [from[0], from[1], dx, dy, (dx * dx + dy * dy + 1e-12).recip()].map(|v| v as f32)
    };
    let edges: Vec<[f32; 5]> =
        ring.iter().zip(ring.iter().cycle().skip(1)).filter(on_the_axes).map(edge).collect();
    for (block, out) in margins.chunks_exact_mut(LANES).enumerate() {
        let x = f32x16::from_slice(simd, &columns[0][block * LANES..][..LANES]);
        let y = f32x16::from_slice(simd, &columns[1][block * LANES..][..LANES]);
        let mut least = f32x16::splat(simd, FAR);
        for &[from_x, from_y, dx, dy, inverse] in &edges {
            let (x, y) = (x - from_x, y - from_y);
            let share = ((x * dx + y * dy) * inverse).max(0.0).min(1.0);
            let (x, y) = (x - share * dx, y - share * dy);
            least = least.min(x * x + y * y);
        }
        least.sqrt().store_slice(out);
    }
}
