//! The density prefilter: the events at which the rare events' density is highest.
//!
//! Events that tie with the last one kept are kept too.

use fearless_simd::{dispatch, f32x16, mask32x16, prelude::*, u32x16};
use fearless_simd_macros::simd;

use super::bounds::{Expansion, box_ceilings};
use super::cells::{Cell, Cells};
use super::kde::Kde;
use crate::context::Context;
use crate::error::{Result, require};
use crate::simd::{LANES, Lanes};

/// The rows of the `keep` densest events, in ascending order.
pub fn densest(context: &Context, cells: &Cells, kde: &Kde, keep: usize) -> Result<Vec<u32>> {
    if cells.events.len() <= keep {
        return Ok((0..cells.events.len() as u32).collect());
    }
    let bracket = Bracket::new(context, cells, kde, keep)?;
    let mut rows = cells.rows(&bracket.kept);
    rows.extend(bracket.settle(context, cells, kde, keep)?.1);
    rows.sort_unstable();
    Ok(rows)
}

/// What bounds alone tell of the log density of the last event kept.
pub(super) struct Bracket {
    /// It is no lower than `floor` and no higher than `ceiling`.
    pub floor: f32,
    pub ceiling: f32,
    /// Per block, the events that are surely above it, and those that may be on either side.
    pub kept: Vec<u16>,
    pub open: Vec<u16>,
}

impl Bracket {
    /// There must be more than `keep` events.
    pub fn new(context: &Context, cells: &Cells, kde: &Kde, keep: usize) -> Result<Self> {
        require(keep > 0, "at least one event must be kept")?;
        require(cells.events.columns() == kde.points.columns(), "the numbers of markers differ")?;
        dispatch!(context.level, simd => bracket(simd, context, cells, kde, keep))
    }

    /// The exact log density of the last event kept, and the rows of the open events that are kept.
    pub fn settle(
        &self,
        context: &Context,
        cells: &Cells,
        kde: &Kde,
        keep: usize,
    ) -> Result<(f32, Vec<u32>)> {
        let rows = cells.rows(&self.open);
        let logs = kde.log_sums(context, cells.events, &rows)?;
        let wanted = keep - self.kept.iter().map(|mask| mask.count_ones() as usize).sum::<usize>();
        require(wanted <= logs.len(), "some values are not finite, or too far apart to compare")?;
        let threshold = *logs.clone().select_nth_unstable_by(wanted - 1, |a, b| b.total_cmp(a)).1;
        let kept = rows.into_iter().zip(logs).filter(|&(_, log)| log >= threshold);
        Ok((threshold, kept.map(|(row, _)| row).collect()))
    }
}

#[simd]
fn bracket<S: Simd>(
    simd: S,
    context: &Context,
    cells: &Cells,
    kde: &Kde,
    keep: usize,
) -> Result<Bracket> {
    let mut ceilings = Vec::new();
    for block in 0..cells.lows.iter().len() {
        context.check()?;
        ceilings.extend(box_ceilings(simd, kde, cells, block));
    }
    let mut expansion = Expansion::new(kde);
    let room = cells.blocks.min(6 * keep / LANES);
    let mut blocks = Vec::with_capacity(room);
    let (mut lows, mut highs) = (Vec::with_capacity(room), Vec::with_capacity(room));
    let (mut floor, mut seen, mut next_raise) = (f32::MIN, 0, keep + keep / 2);
    let nothing = f32x16::splat(simd, f32::NEG_INFINITY);
    for index in likeliest_first(cells, kde) {
        let cell = &cells.cells[index];
        if ceilings[index] < floor {
            continue;
        }
        context.check()?;
        expansion.move_to(simd, &cell.centre);
        for (block, offsets) in cell.offsets.chunks_exact(cell.centre.len()).enumerate() {
            let (low, high) = expansion.bounds(offsets, cell.radii[block].load(simd));
            if high.simd_ge(floor).any_true() {
                let occupied = mask32x16::from_bitmask(simd, cell.occupied(block).into());
                blocks.push(cell.first_block + block);
                lows.push(Lanes(occupied.select(low, nothing).to_array()));
                highs.push(Lanes(occupied.select(high, nothing).to_array()));
            }
        }
        seen += cell.rows.len();
        if seen >= next_raise {
            floor = straddle(simd, &lows, keep, floor, keep / 3).0;
            next_raise = 4 * seen;
        }
    }
    floor = straddle(simd, &lows, keep, floor, keep / 20).0;
    let ceiling = straddle(simd, &highs, keep, floor, keep / 20).1;

    let (mut kept, mut open) = (vec![0; cells.blocks], vec![0; cells.blocks]);
    for ((&number, low), high) in blocks.iter().zip(&lows).zip(&highs) {
        let (low, high) = (low.load(simd), high.load(simd));
        kept[number] = low.simd_gt(ceiling).to_bitmask() as u16;
        open[number] = high.simd_ge(floor).to_bitmask() as u16 & !kept[number];
    }
    Ok(Bracket { floor, ceiling, kept, open })
}

/// The cells by distance from the rare events' mean. An early high floor rules out most of them.
fn likeliest_first(cells: &Cells, kde: &Kde) -> Vec<usize> {
    let mut mean = vec![0.0; kde.points.columns()];
    for point in kde.points.rows() {
        mean.iter_mut().zip(point).for_each(|(sum, value)| *sum += value);
    }
    mean.iter_mut().for_each(|sum| *sum /= kde.points.len() as f32);
    let distance =
        |cell: &Cell| cell.centre.iter().zip(&mean).map(|(a, b)| (a - b) * (a - b)).sum::<f32>();
    let mut order: Vec<usize> = (0..cells.cells.len()).collect();
    order.sort_by_cached_key(|&index| distance(&cells.cells[index]).to_bits());
    order
}

/// Two limits around the `rank`th highest value, with about `gap` values between them.
///
/// At least `rank` values must reach `from`. Counting in vectors beats selecting one by one.
#[simd]
fn straddle<S: Simd>(simd: S, values: &[Lanes], rank: usize, from: f32, gap: usize) -> (f32, f32) {
    let (mut least, mut most) = (f32x16::splat(simd, f32::MAX), f32x16::splat(simd, f32::MIN));
    for lanes in values {
        let lanes = lanes.load(simd);
        (least, most) = (lanes.simd_ge(from).select(lanes.min(least), least), most.max(lanes));
    }
    let (mut low, mut high) = (least.reduce_min(), most.reduce_max());
    let (mut above_low, mut above_high) = (usize::MAX, 0);
    for _ in 0..40 {
        if above_low - above_high <= gap {
            break;
        }
        let (middle, mut counts) = (low.midpoint(high), u32x16::splat(simd, 0));
        for lanes in values {
            // A true lane is all ones, which is minus one.
            counts -= lanes.load(simd).simd_gt(middle).to_vector().bitcast::<u32x16<S>>();
        }
        match counts.reduce_sum() as usize {
            above if above >= rank => (low, above_low) = (middle, above),
            above => (high, above_high) = (middle, above),
        }
    }
    (low, high)
}
