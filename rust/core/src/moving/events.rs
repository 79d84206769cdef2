//! A file's events on the axes that all files share, and the masks of the gates laid on them.

use fearless_simd::{Level, dispatch, prelude::*};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use super::plot::{Counts, Tally};
use crate::context::Context;
use crate::error::{Result, require};
use crate::gates::columns::{Columns, Parameter};
use crate::gates::mask::{WORD, count, every_event, rows_of};
use crate::gates::shape::{Dimension, Scratch};
use crate::gates::transform::LAST_STEP;
use crate::gates::tree::{Compiled, Gate, Within, require_ordered};
use crate::matrix::Matrix;
use crate::warp::BINS;

/// Events whose columns stay in the cache together, and the tiles in a piece of parallel work.
const TILE: usize = 32 * WORD;
const TASK: usize = 4;
const STEPS_PER_BIN: usize = (LAST_STEP as usize + 1) / BINS;

pub struct Events<'a> {
    pub context: &'a Context,
    pub tiles: Vec<Tile<'a>>,
}

pub struct Tile<'a> {
    columns: Columns<'a>,
    first_word: usize,
    /// Per axis, each event's position in steps. Empty where the file lacks the marker.
    steps: Vec<Vec<u16>>,
    all: Vec<u64>,
    masks: Vec<Vec<u64>>,
}

impl<'a> Events<'a> {
    /// With the masks of `gates`. More can be pushed, if they are drawn on the `kept` parameters:
    /// to keep every column of a wide panel would take as much memory as its file.
    pub fn new(
        context: &'a Context,
        events: Matrix<'a>,
        parameters: &'a [Parameter],
        axes: &[Option<Dimension>],
        gates: &[Gate],
        kept: &[usize],
    ) -> Result<Self> {
        require_ordered(gates, parameters, events)?;
        let known = axes.iter().flatten().all(|axis| axis.parameter < parameters.len());
        require(known && !events.is_empty(), "an axis lacks its values")?;
        let compiled: Vec<Compiled> = gates.iter().map(Compiled::new).collect::<Result<_>>()?;
        let tile = |scratch: &mut Scratch, (number, events)| {
            context.check()?;
            let (first_word, level) = (number * TILE / WORD, context.level);
            let mut tile =
                dispatch!(level, simd => tile_of(simd, events, first_word, parameters, axes));
            for (gate, compiled) in gates.iter().zip(&compiled) {
                tile.push(level, gate.parent, compiled, scratch);
            }
            tile.columns.retain(kept);
            Ok(tile)
        };
        let tiles = events.par_chunks(TILE).enumerate().map_init(Scratch::default, tile);
        Ok(Self { context, tiles: tiles.collect::<Result<_>>()? })
    }

    pub fn has(&self, axis: usize) -> bool {
        self.tiles[0].steps.get(axis).is_some_and(|steps| !steps.is_empty())
    }

    /// Adds a gate. What it rests on must have been pushed.
    pub fn push(&mut self, gate: &Gate) -> Result<()> {
        self.context.check()?;
        let (compiled, level) = (Compiled::new(gate)?, self.context.level);
        let select = |scratch: &mut Scratch, tile: &mut Tile| {
            tile.push(level, gate.parent, &compiled, scratch)
        };
        self.tiles.par_iter_mut().with_min_len(TASK).for_each_init(Scratch::default, select);
        Ok(())
    }

    /// Passes over a gate that nothing rests on.
    pub fn skip(&mut self) {
        self.tiles.iter_mut().for_each(|tile| tile.masks.push(Vec::new()));
    }

    /// Takes back the last gate, and gives its mask.
    pub fn pop(&mut self) -> Vec<u64> {
        self.tiles.iter_mut().filter_map(|tile| tile.masks.pop()).flatten().collect()
    }

    /// The events in a gate, or all of them.
    pub fn count(&self, gate: Option<usize>) -> u64 {
        self.tiles.iter().map(|tile| count(tile.mask(gate)) as u64).sum()
    }

    /// Their histograms on some axes.
    pub fn counts(&self, gate: Option<usize>, axes: &[usize]) -> Counts {
        let bin = |step: u16| (step as usize / STEPS_PER_BIN) as u8;
        let tally = |tiles: &[Tile]| {
            let (mut tally, mut rows) = (Tally::new(axes.len()), Vec::new());
            let mut bins = vec![Vec::new(); axes.len()];
            for tile in tiles {
                if gate.is_some() {
                    rows_of(tile.mask(gate), &mut rows);
                }
                for (bins, steps) in bins.iter_mut().zip(axes.iter().map(|&a| &tile.steps[a])) {
                    bins.clear();
                    match gate {
                        Some(_) => bins.extend(rows.iter().map(|&row| bin(steps[row as usize]))),
                        None => bins.extend(steps.iter().map(|&step| bin(step))),
                    }
                }
                tally.add(&bins);
            }
            tally
        };
        let all = self.tiles.par_chunks(2 * TASK).map(tally).reduce_with(Tally::joined);
        all.expect("there are events").counts()
    }
}

impl Tile<'_> {
    fn push(
        &mut self,
        level: Level,
        parent: Option<usize>,
        gate: &Compiled,
        scratch: &mut Scratch,
    ) {
        let parent = self.mask(parent);
        let within = Within { parent, earlier: &self.masks, first_word: self.first_word };
        let mut mask = Vec::new();
        dispatch!(level, simd => gate.select(simd, &self.columns, within, &mut mask, scratch));
        self.masks.push(mask);
    }

    pub fn mask(&self, gate: Option<usize>) -> &[u64] {
        gate.map_or(&self.all, |gate| &self.masks[gate])
    }

    /// Some events' positions on an axis, from 0 to 1.
    pub fn positions(&self, axis: usize, rows: &[u32]) -> impl Iterator<Item = f32> {
        let steps = &self.steps[axis];
        rows.iter().map(move |&row| f32::from(steps[row as usize]) * (1.0 / LAST_STEP))
    }
}

#[simd]
fn tile_of<'a, S: Simd>(
    simd: S,
    events: Matrix<'a>,
    first_word: usize,
    parameters: &'a [Parameter],
    axes: &[Option<Dimension>],
) -> Tile<'a> {
    let mut columns = Columns::new(parameters, events);
    for parameter in 0..parameters.len() {
        columns.compute(simd, parameter);
    }
    let mut steps = vec![Vec::new(); axes.len()];
    for (axis, steps) in axes.iter().zip(&mut steps) {
        if let Some(axis) = axis {
            *steps = axis.transform.steps(&columns.get(axis.parameter)[..events.len()]);
        }
    }
    Tile { columns, first_word, steps, all: every_event(events.len()), masks: Vec::new() }
}
