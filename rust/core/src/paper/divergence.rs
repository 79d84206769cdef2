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

    fn blocks(&self) -> usize {
        self.roots.len().div_ceil(LANES)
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
            sum.advance(context, f64::INFINITY)?;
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
/// No term is negative, so a sum is dropped as soon as it exceeds `count` finished ones. The
/// heaviest representatives hold most of it.
pub fn nearest(
    context: &Context,
    query: &Summary,
    candidates: &[Summary],
    count: usize,
) -> Result<Vec<(usize, f64)>> {
    let started = candidates.par_iter().enumerate().map(|(index, candidate)| {
        let mut sum = Sum::new(query, candidate)?;
        sum.advance(context, 0.0)?;
        Ok((index, sum))
    });
    let mut sums = started.collect::<Result<Vec<_>>>()?;
    let sort = |sums: &mut [(usize, Sum)]| {
        sums.sort_by(|(i, a), (j, b)| a.value.total_cmp(&b.value).then(i.cmp(j)));
    };
    sort(&mut sums);
    let (likely, others) = sums.split_at_mut(count.min(candidates.len()));
    likely.par_iter_mut().try_for_each(|(_, sum)| sum.advance(context, f64::INFINITY))?;
    let cutoff = likely.iter().map(|(_, sum)| sum.value).fold(0.0, f64::max);
    others.par_iter_mut().try_for_each(|(_, sum)| sum.advance(context, cutoff))?;
    sort(&mut sums);
    let normaliser = query.normaliser();
    Ok(sums.iter().take(count).map(|(index, sum)| (*index, sum.value * normaliser)).collect())
}

/// A partial sum of equation 5, in units of the first sample's normaliser.
struct Sum<'a> {
    pair: [&'a Summary<'a>; 2],
    /// The square root of each sample's normaliser in those units.
    scales: [f64; 2],
    blocks_done: usize,
    value: f64,
}

impl<'a> Sum<'a> {
    fn new(p: &'a Summary<'a>, q: &'a Summary<'a>) -> Result<Self> {
        let columns = p.kde.points.columns();
        require(columns == q.kde.points.columns(), "the numbers of markers differ")?;
        let ratio = (f64::from(p.kde.sigma) / f64::from(q.kde.sigma)).powf(0.5 * columns as f64);
        Ok(Self { pair: [p, q], scales: [1.0, ratio], blocks_done: 0, value: 0.0 })
    }

    /// Adds terms until there are no more or the sum exceeds `cutoff`.
    fn advance(&mut self, context: &Context, cutoff: f64) -> Result<()> {
        let blocks = self.pair[0].blocks().max(self.pair[1].blocks());
        while self.blocks_done < blocks && self.value <= cutoff {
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
