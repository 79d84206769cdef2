//! Histograms of populations on one or two axes, all counted in one pass over the events.

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use super::bins::{BINS, Bins};
use super::columns::{Columns, Parameter, require_valid};
use super::mask::{WORD, rows_of};
use crate::context::Context;
use crate::error::{Result, require};
use crate::matrix::Matrix;
use crate::simd::{LANES, lanes_of};

const TILE: usize = 16 * WORD;
/// Each task has tables of its own to clear and add, so it must count enough events to repay that.
const LEAST_TASK: usize = 128 * TILE;
const CELLS: usize = BINS * BINS;

/// A parameter, and its bins.
pub struct Axis {
    pub parameter: usize,
    pub bins: Bins,
}

/// The events whose bits are set in `mask`, on some of the axes.
pub struct Request<'a> {
    pub mask: &'a [u64],
    pub axes: Vec<usize>,
}

/// The cells that hold events, in order, and their counts. They are numbered x + 257 y.
pub type Sparse = (Vec<u32>, Vec<u32>);

pub fn histograms(
    context: &Context,
    events: Matrix,
    parameters: &[Parameter],
    axes: &[Axis],
    requests: &[Request],
) -> Result<Vec<Sparse>> {
    require_valid(parameters, events.columns())?;
    let fits = |request: &Request| {
        request.mask.len() == events.len().div_ceil(WORD)
            && (1..=2).contains(&request.axes.len())
            && request.axes.iter().all(|&axis| axis < axes.len())
    };
    let bound = axes.iter().all(|axis| axis.parameter < parameters.len());
    require(bound && requests.iter().all(fits), "a histogram lacks its mask or its axes")?;
    let share = events.len().div_ceil(rayon::current_num_threads());
    let size = share.next_multiple_of(TILE).max(LEAST_TASK);
    let task = |(number, events): (usize, Matrix)| {
        let first_word = number * size / WORD;
        dispatch!(context.level, simd => {
            count(simd, context, events, first_word, parameters, axes, requests)
        })
    };
    let parts: Vec<_> = events.par_chunks(size).enumerate().map(task).collect::<Result<_>>()?;
    let add = |mut all: Vec<u32>, part: Vec<u32>| {
        all.iter_mut().zip(part).for_each(|(count, more)| *count += more);
        all
    };
    let tables = parts.into_iter().reduce(add).unwrap_or_else(|| vec![0; requests.len() * CELLS]);
    Ok(tables.par_chunks(CELLS).map(sparse).collect())
}

fn sparse(table: &[u32]) -> Sparse {
    let mut cells = Vec::new();
    for (index, block) in table.chunks(LANES).enumerate() {
        if block.iter().fold(0, |any, count| any | count) != 0 {
            let filled = block.iter().rev().fold(0, |bits, &n| bits << 1 | u64::from(n > 0));
            cells.extend(lanes_of(filled).map(|lane| (index * LANES + lane) as u32));
        }
    }
    let counts = cells.iter().map(|&cell| table[cell as usize]).collect();
    (cells, counts)
}

#[simd]
fn count<S: Simd>(
    simd: S,
    context: &Context,
    events: Matrix,
    first_word: usize,
    parameters: &[Parameter],
    axes: &[Axis],
    requests: &[Request],
) -> Result<Vec<u32>> {
    // One block, which the allocator keeps from sample to sample; many small ones go back each time.
    let mut tables = vec![0; requests.len() * CELLS];
    let (mut columns, mut rows) = (Columns::new(parameters, events), Vec::new());
    // Many tables do not fit in the cache, and each then needs more events to repay its loading.
    let size = TILE * (requests.len() / 8).clamp(1, 32);
    for (number, tile) in events.chunks(size).enumerate() {
        context.check()?;
        columns.load(tile);
        let start = first_word + number * size / WORD;
        for (request, table) in requests.iter().zip(tables.chunks_mut(CELLS)) {
            rows_of(&request.mask[start..][..tile.len().div_ceil(WORD)], &mut rows);
            if rows.is_empty() {
                continue;
            }
            for &axis in &request.axes {
                columns.compute(simd, axes[axis].parameter);
            }
            let x = &axes[request.axes[0]];
            let across = columns.get(x.parameter);
            if let Some(y) = request.axes.get(1).map(|&axis| &axes[axis]) {
                let up = columns.get(y.parameter);
                for &row in &rows {
                    table[y.bins.of(up[row as usize]) * BINS + x.bins.of(across[row as usize])] +=
                        1;
                }
            } else {
                rows.iter().for_each(|&row| table[x.bins.of(across[row as usize])] += 1);
            }
        }
    }
    Ok(tables)
}
