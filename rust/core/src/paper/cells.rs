//! A sample's events, sorted into compact cells so that one bound can speak for many events.

use std::ops::Range;

use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use super::kde::Kde;
use crate::context::Context;
use crate::error::{Result, require};
use crate::matrix::Matrix;
use crate::simd::{Blocks, LANES, Lanes, lanes_of};

/// The tree is drawn on this many events per cell.
const PILOTS_PER_CELL: usize = 16;
const CHUNK: usize = 1024;

pub(super) struct Cell {
    pub centre: Vec<f32>,
    /// The corners of the box that holds the events.
    pub low: Vec<f32>,
    pub high: Vec<f32>,
    pub rows: Vec<u32>,
    /// The events minus the centre, a `Lanes` per column and block.
    pub offsets: Vec<Lanes>,
    /// Per block, the lengths of the offsets.
    pub radii: Vec<Lanes>,
    /// The number of this cell's first block among those of all cells.
    pub first_block: usize,
}

impl Cell {
    /// A bit for each lane of a block that holds an event.
    pub fn occupied(&self, block: usize) -> u16 {
        u16::MAX >> (LANES * (block + 1)).saturating_sub(self.rows.len())
    }

    pub fn blocks(&self) -> Range<usize> {
        self.first_block..self.first_block + self.radii.len()
    }
}

/// The leaves of a k-d tree over the events.
pub struct Cells<'a> {
    pub(super) events: Matrix<'a>,
    pub(super) cells: Vec<Cell>,
    /// The cells' corners again, sixteen cells to a block.
    pub(super) lows: Blocks,
    pub(super) highs: Blocks,
    pub(super) blocks: usize,
}

impl<'a> Cells<'a> {
    /// Cells that suit these densities: the dearer one is to evaluate, the more tight bounds save.
    pub fn new(context: &Context, events: Matrix<'a>, densities: &[Kde]) -> Result<Self> {
        require(u32::try_from(events.len()).is_ok(), "there are more than 4 billion events")?;
        let points = densities.iter().map(|kde| kde.points.len()).sum::<usize>();
        let typical = points / densities.len().max(1);
        let tree = Tree::new(events, (8_000 / (typical + 1).isqrt()).clamp(64, 1024));
        let mut leaves = vec![0; events.len()];
        let chunks = events.par_chunks(CHUNK).zip(leaves.par_chunks_mut(CHUNK));
        chunks.try_for_each(|(chunk, leaves)| {
            tree.route(chunk, leaves);
            context.check()
        })?;
        let mut sizes = vec![0; tree.splits.len()];
        leaves.iter().for_each(|&leaf| sizes[leaf as usize] += 1);
        let mut members: Vec<Vec<u32>> = sizes.into_iter().map(Vec::with_capacity).collect();
        (0..).zip(leaves).for_each(|(row, leaf)| members[leaf as usize].push(row));
        let built = members.into_par_iter().filter(|rows| !rows.is_empty()).map(|rows| {
            context.check()?;
            Ok(dispatch!(context.level, simd => cell(simd, events, rows)))
        });
        let mut cells = built.collect::<Result<Vec<Cell>>>()?;
        let mut blocks = 0;
        for cell in &mut cells {
            cell.first_block = blocks;
            blocks = cell.blocks().end;
        }
        let lows = Blocks::from_rows(cells.iter().map(|c| &c.low[..]), events.columns(), 0.0);
        let highs = Blocks::from_rows(cells.iter().map(|c| &c.high[..]), events.columns(), 0.0);
        Ok(Self { events, cells, lows, highs, blocks })
    }

    /// The rows whose bits are set in `masks`, which has an entry per block.
    pub(super) fn rows(&self, masks: &[u16]) -> Vec<u32> {
        let mut rows = Vec::new();
        for cell in &self.cells {
            for (block, &mask) in cell.rows.chunks(LANES).zip(&masks[cell.blocks()]) {
                rows.extend(lanes_of(mask.into()).map(|lane| block[lane]));
            }
        }
        rows
    }
}

#[simd]
fn cell<S: Simd>(simd: S, events: Matrix, rows: Vec<u32>) -> Cell {
    let (columns, blocks) = (events.columns(), rows.len().div_ceil(LANES));
    events.prefetch(&rows);
    let mut offsets = vec![Lanes([0.0; LANES]); blocks * columns];
    for (block, rows) in offsets.chunks_exact_mut(columns).zip(rows.chunks(LANES)) {
        for lane in 0..LANES {
            // Unused lanes repeat an event, which leaves the box as it is.
            let event = events.row(rows[lane.min(rows.len() - 1)] as usize);
            block.iter_mut().zip(event).for_each(|(lanes, &value)| lanes.0[lane] = value);
        }
    }
    let (mut centre, mut low, mut high) = (Vec::new(), Vec::new(), Vec::new());
    for column in 0..columns {
        let first = offsets[column].load(simd);
        let (mut sum, mut least, mut most) = (f32x16::splat(simd, 0.0), first, first);
        for block in offsets.chunks_exact(columns) {
            let values = block[column].load(simd);
            (sum, least, most) = (sum + values, least.min(values), most.max(values));
        }
        // The median of sixteen means: a wild value must not cost the other offsets their digits.
        let mut sums = sum.to_array();
        centre.push(*sums.select_nth_unstable_by(LANES / 2, f32::total_cmp).1 / blocks as f32);
        low.push(least.reduce_min());
        high.push(most.reduce_max());
    }
    let mut radii = Vec::with_capacity(blocks);
    for block in offsets.chunks_exact_mut(columns) {
        let mut squares = f32x16::splat(simd, 0.0);
        for (lanes, &mean) in block.iter_mut().zip(&centre) {
            let offset = lanes.load(simd) - mean;
            squares = offset.mul_add(offset, squares);
            lanes.0 = offset.to_array();
        }
        radii.push(Lanes(squares.sqrt().to_array()));
    }
    Cell { centre, low, high, rows, offsets, radii, first_block: 0 }
}

/// A full binary tree of (column, value) splits. The root is node 1, and node n has 2n and 2n + 1.
struct Tree {
    splits: Vec<(usize, f32)>,
}

impl Tree {
    fn new(events: Matrix, events_per_cell: usize) -> Self {
        let leaves = (events.len() / events_per_cell).next_power_of_two();
        let step = (events.len() / (leaves * PILOTS_PER_CELL)).max(1);
        let mut pilots: Vec<&[f32]> = events.rows().step_by(step).collect();
        let mut tree = Self { splits: vec![(0, 0.0); leaves] };
        tree.split(1, &mut pilots);
        tree
    }

    /// Halves `pilots` across the column in which they vary most.
    fn split(&mut self, node: usize, pilots: &mut [&[f32]]) {
        if node >= self.splits.len() {
            return;
        }
        let mut spreads = vec![0.0; pilots[0].len()];
        // Pilots far apart in the list are as good as independent, even in a sorted file.
        for (a, b) in pilots.iter().zip(pilots.iter().rev()).step_by(pilots.len() / 64 + 1) {
            for ((spread, a), b) in spreads.iter_mut().zip(*a).zip(*b) {
                *spread += (a - b) * (a - b);
            }
        }
        let widest = (0..spreads.len()).max_by(|&a, &b| spreads[a].total_cmp(&spreads[b]));
        let (column, middle) = (widest.unwrap_or(0), pilots.len() / 2);
        pilots.select_nth_unstable_by(middle, |a, b| a[column].total_cmp(&b[column]));
        self.splits[node] = (column, pilots[middle][column]);
        let (below, above) = pilots.split_at_mut(middle);
        self.split(2 * node, below);
        self.split(2 * node + 1, above);
    }

    /// All events descend a level at a time, so that no step waits for the one before it.
    fn route(&self, events: Matrix, leaves: &mut [u32]) {
        leaves.fill(1);
        for _ in 0..self.splits.len().ilog2() {
            for (node, event) in leaves.iter_mut().zip(events.rows()) {
                let (column, value) = self.splits[*node as usize];
                *node = 2 * *node + u32::from(event[column] >= value);
            }
        }
        leaves.iter_mut().for_each(|node| *node -= self.splits.len() as u32);
    }
}
