//! Equation 5: the squared Hellinger divergence, summed over both samples' representatives.

use std::f64::consts::TAU;

use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use super::kde::Kde;
use crate::context::Context;
use crate::error::{Result, require};
use crate::matrix::Matrix;
use crate::simd::{Blocks, LANES};

/// A sample's representatives, best heaviest first, with the result of [`own_roots`].
#[derive(Clone, Copy, Debug)]
pub struct Summary<'a> {
    kde: Kde<'a>,
    roots: &'a [f32],
}

impl<'a> Summary<'a> {
    pub fn new(kde: Kde<'a>, roots: &'a [f32]) -> Result<Self> {
        require(roots.len() == kde.points.len(), "a summary needs one density per point")?;
        Ok(Self { kde, roots })
    }

    /// The normaliser of equations 3 and 4.
    fn normaliser(&self) -> f64 {
        (TAU * f64::from(self.kde.sigma).powi(2)).powf(-0.5 * self.kde.points.columns() as f64)
    }
}

/// The square root of an estimate at each of its own points.
pub fn own_roots(context: &Context, kde: &Kde) -> Result<Vec<f32>> {
    let blocks = kde.points.par_chunks(LANES).map(|points| {
        context.check()?;
        Ok(dispatch!(context.level, simd => roots_at(simd, kde, points)))
    });
    let mut roots = blocks.collect::<Result<Vec<_>>>()?.into_flattened();
    roots.truncate(kde.points.len());
    Ok(roots)
}

#[simd]
fn roots_at<S: Simd>(simd: S, kde: &Kde, points: Matrix) -> [f32; LANES] {
    let block = Blocks::from_rows(points.rows(), points.columns(), 0.0);
    kde.sum(block.block(0), f32x16::splat(simd, 0.0)).sqrt().to_array()
}

/// The divergence of every row from every column, row by row; of the rows from each other if there
/// are no `columns`.
pub fn matrix(
    context: &Context,
    rows: &[Summary],
    columns: Option<&[Summary]>,
) -> Result<Vec<f64>> {
    let (square, columns) = (columns.is_none(), columns.unwrap_or(rows));
    let width = columns.len();
    let mut values = vec![0.0; rows.len() * width];
    values.par_iter_mut().enumerate().try_for_each(|(index, value)| {
        let (i, j) = (index / width, index % width);
        if !square || j < i {
            let mut sum = Sum::new(&rows[i], &columns[j])?;
            sum.advance(context, sum.blocks)?;
            *value = sum.value * rows[i].normaliser();
        }
        Ok(())
    })?;
    if square {
        for (i, j) in (0..width).flat_map(|i| (0..i).map(move |j| (i, j))) {
            values[j * width + i] = values[i * width + j];
        }
    }
    Ok(values)
}

/// The `count` candidates nearest to `query` with their divergences, nearest first, then by index.
///
/// No term is negative, so partial sums are lower bounds, and only the `count` lowest need carrying
/// on until all of those are whole. The heaviest representatives hold most of each sum.
pub fn nearest(
    context: &Context,
    query: &Summary,
    candidates: &[Summary],
    count: usize,
) -> Result<Vec<(usize, f64)>> {
    let sums = candidates.iter().map(|candidate| Sum::new(query, candidate));
    let mut sums: Vec<_> = sums.collect::<Result<Vec<_>>>()?.into_iter().enumerate().collect();
    let mut leading = sums.len();
    while sums[..leading].iter().any(|(_, sum)| sum.blocks_done < sum.blocks) {
        let more = sums[..leading].par_iter_mut();
        more.try_for_each(|(_, sum)| sum.advance(context, 3 * sum.blocks_done + 1))?;
        sums.sort_by(|(i, a), (j, b)| a.value.total_cmp(&b.value).then(i.cmp(j)));
        leading = leading.min(count);
    }
    let normaliser = query.normaliser();
    Ok(sums.iter().take(count).map(|(index, sum)| (*index, sum.value * normaliser)).collect())
}

/// A partial sum of equation 5, in units of the first sample's normaliser.
struct Sum<'a> {
    pair: [&'a Summary<'a>; 2],
    /// The square root of each sample's normaliser in those units.
    scales: [f64; 2],
    blocks: usize,
    blocks_done: usize,
    value: f64,
}

impl<'a> Sum<'a> {
    fn new(p: &'a Summary<'a>, q: &'a Summary<'a>) -> Result<Self> {
        let columns = p.kde.points.columns();
        require(columns == q.kde.points.columns(), "the numbers of markers differ")?;
        let ratio = (f64::from(p.kde.sigma) / f64::from(q.kde.sigma)).powf(0.5 * columns as f64);
        let blocks = p.roots.len().max(q.roots.len()).div_ceil(LANES);
        Ok(Self { pair: [p, q], scales: [1.0, ratio], blocks, blocks_done: 0, value: 0.0 })
    }

    /// Adds the terms of both samples' representatives, up to so many blocks of them.
    fn advance(&mut self, context: &Context, blocks: usize) -> Result<()> {
        while self.blocks_done < blocks.min(self.blocks) {
            context.check()?;
            self.value += self.terms(context, 0, 1)? + self.terms(context, 1, 0)?;
            self.blocks_done += 1;
        }
        Ok(())
    }

    /// The terms at the next block of one sample's representatives.
    fn terms(&self, context: &Context, own: usize, other: usize) -> Result<f64> {
        let Summary { kde, roots } = self.pair[own];
        let (start, columns) = (self.blocks_done * LANES, kde.points.columns());
        let Some(values) = kde.points.values().chunks(LANES * columns).nth(self.blocks_done) else {
            return Ok(0.0);
        };
        let points = Matrix::new(values, columns)?;
        let theirs =
            dispatch!(context.level, simd => roots_at(simd, &self.pair[other].kde, points));
        let terms = theirs.iter().zip(&roots[start..]).zip(&kde.weights[start..]);
        Ok(terms
            .map(|((&theirs, &ours), &weight)| {
                let gap =
                    self.scales[own] * f64::from(ours) - self.scales[other] * f64::from(theirs);
                f64::from(weight) * gap * gap
            })
            .sum())
    }
}
