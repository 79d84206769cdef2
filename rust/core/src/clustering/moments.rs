//! The points of one cluster, and the direction that best tells two clusters apart.

use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;

use super::points::Points;
use crate::context::Context;
use crate::simd::{Blocks, Lanes};

/// The degrees of freedom that it takes to tell whether clusters follow the files.
const FEWEST_DEGREES: f32 = 30.0;

/// Weighted points, with the sums that give their mean and covariance.
pub(super) struct ClusterPoints {
    pub parts: Vec<(Blocks, Vec<Lanes>)>,
    pub points: usize,
    pub mass: f64,
    /// How many points each file gave.
    by_source: Vec<f32>,
    sums: Vec<f64>,
    /// The lower triangle, row by row.
    products: Vec<f64>,
}

impl ClusterPoints {
    /// The given `rows` of weighted points.
    pub fn new(context: &Context, all: &Points, rows: &[usize]) -> Self {
        let mut by_source = Vec::new();
        for &source in rows.iter().filter_map(|&row| all.sources.get(row)) {
            by_source.resize(by_source.len().max(source as usize + 1), 0.0);
            by_source[source as usize] += 1.0;
        }
        let weights = &all.weights;
        let columns = all.columns;
        let points = Blocks::from_rows(rows.iter().map(|&row| all.row(row)), columns, 0.0);
        let weights = Lanes::pack(rows.iter().map(|&row| weights[row]), 0.0);
        let (mass, sums, products) =
            dispatch!(context.level, simd => moments(simd, &points, &weights, columns));
        Self {
            points: points.len(),
            mass,
            by_source,
            sums,
            products,
            parts: vec![(points, weights)],
        }
    }

    /// Takes the points of `other`, which is of no more use.
    pub fn absorb(&mut self, other: &mut Self) {
        self.parts.append(&mut other.parts);
        self.points += other.points;
        self.mass += other.mass;
        self.by_source.resize(self.by_source.len().max(other.by_source.len()), 0.0);
        self.by_source.iter_mut().zip(&other.by_source).for_each(|(count, more)| *count += more);
        self.sums.iter_mut().zip(&other.sums).for_each(|(sum, more)| *sum += more);
        self.products.iter_mut().zip(&other.products).for_each(|(sum, more)| *sum += more);
    }

    pub fn mean(&self) -> Vec<f64> {
        self.sums.iter().map(|sum| sum / self.mass).collect()
    }

    /// How far its file tells whether a point is here or in `other`: an adjusted R², from 0 to 1.
    pub fn explained_by_source(&self, other: &Self) -> f32 {
        let count = |points: &Self, source: usize| points.by_source.get(source).map_or(0.0, |&n| n);
        let (mut within, mut freedom) = (0.0, 0.0);
        for source in 0..self.by_source.len().max(other.by_source.len()) {
            let (a, b) = (count(self, source), count(other, source));
            within += a * b / (a + b).max(1.0);
            freedom += (a + b - 1.0).max(0.0);
        }
        let (a, b) = (self.points as f32, other.points as f32);
        let overall = a * b / (a + b) / (a + b - 1.0);
        if freedom < FEWEST_DEGREES { 0.0 } else { (1.0 - within / freedom / overall).max(0.0) }
    }

    /// Fisher's direction towards `other`, scaled so that the two means lie one apart along it.
    pub fn direction(&self, other: &Self) -> Option<Vec<f64>> {
        let (here, there) = (self.mean(), other.mean());
        let columns = here.len();
        let mut scatter = vec![0.0; self.products.len()];
        for (group, mean) in [(self, &here), (other, &there)] {
            let share = group.mass.recip();
            for i in 0..columns {
                let row = scatter[row(i)].iter_mut().zip(&group.products[row(i)]);
                for ((sum, product), other) in row.zip(mean) {
                    *sum += product * share - mean[i] * other;
                }
            }
        }
        // Few points in many markers would give a direction that separates them by chance.
        let diagonal = || (0..columns).map(|i| row(i).end - 1);
        let variance = diagonal().map(|i| scatter[i]).sum::<f64>() / columns as f64;
        let ridge = 0.2 + columns as f64 / self.points.min(other.points) as f64;
        diagonal().for_each(|i| scatter[i] += variance * ridge + 1e-6);

        let gap: Vec<f64> = there.iter().zip(&here).map(|(to, from)| to - from).collect();
        let direction = solve(scatter, gap.clone());
        let length = dot(&direction, &gap);
        (length > 0.0).then(|| direction.iter().map(|step| step / length).collect())
    }
}

/// Where a row of a lower triangle is.
#[inline(always)]
fn row(i: usize) -> std::ops::Range<usize> {
    i * (i + 1) / 2..(i + 1) * (i + 2) / 2
}

pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[simd]
fn moments<S: Simd>(
    simd: S,
    points: &Blocks,
    weights: &[Lanes],
    columns: usize,
) -> (f64, Vec<f64>, Vec<f64>) {
    let zero = f32x16::splat(simd, 0.0);
    let (mut mass, mut sums) = (zero, vec![zero; columns]);
    let mut products = vec![zero; row(columns).start];
    // Four blocks at a time spare most of the loads and stores of the sums.
    for first in (0..weights.len()).step_by(4) {
        let block = |k: usize| &points.block((first + k).min(weights.len() - 1))[..columns];
        let blocks = [block(0), block(1), block(2), block(3)];
        let mut shares = [zero; 4];
        for (share, weights) in shares.iter_mut().zip(&weights[first..]) {
            *share = weights.load(simd);
            mass += *share;
        }
        for i in 0..columns {
            let mut weighted = shares;
            for k in 0..4 {
                weighted[k] *= blocks[k][i].load(simd);
                sums[i] += weighted[k];
            }
            for (j, product) in products[row(i)].iter_mut().enumerate() {
                let mut sum = *product;
                for k in 0..4 {
                    sum = weighted[k].mul_add(blocks[k][j].load(simd), sum);
                }
                *product = sum;
            }
        }
    }
    let mut totals = Vec::with_capacity(columns + products.len());
    for lanes in sums.into_iter().chain(products) {
        totals.push(f64::from(lanes.reduce_sum()));
    }
    let products = totals.split_off(columns);
    (f64::from(mass.reduce_sum()), totals, products)
}

/// Solves a positive definite system, given its lower triangle, by Cholesky's method.
fn solve(mut lower: Vec<f64>, mut x: Vec<f64>) -> Vec<f64> {
    for i in 0..x.len() {
        let (done, current) = lower.split_at_mut(row(i).start);
        for j in 0..i {
            current[j] = (current[j] - dot(&current[..j], &done[row(j)])) / done[row(j).end - 1];
        }
        current[i] = (current[i] - dot(&current[..i], current)).sqrt();
        x[i] = (x[i] - dot(&current[..i], &x)) / current[i];
    }
    for i in (0..x.len()).rev() {
        let current = &lower[row(i)];
        x[i] /= current[i];
        (0..i).for_each(|j| x[j] -= current[j] * x[i]);
    }
    x
}
