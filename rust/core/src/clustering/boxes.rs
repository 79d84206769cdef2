//! Grows the cuts of the adaptive grid by halving boxes.

use std::collections::BinaryHeap;
use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use super::grid::Node;
use crate::context::Context;
use crate::matrix::Matrix;

/// The points of a node: a range of the working order.
struct Part {
    range: Range<usize>,
    mean: Vec<f32>,
    widest: usize,
}

/// The nodes of at most `boxes` boxes, and the mean of each box, row by row.
///
/// The box with the most variance times root count is halved next, at the mean of its widest
/// marker, unless it has only `smallest` points. The root gives sparse regions, where rare
/// populations live, more than their share of boxes.
pub(super) fn grow(
    context: &Context,
    points: Matrix,
    boxes: usize,
    smallest: usize,
) -> (Vec<Node>, Vec<f32>) {
    let mut order: Vec<u32> = (0..points.len() as u32).collect();
    let (mut nodes, mut parts, mut queue) = (Vec::new(), Vec::new(), BinaryHeap::new());
    let mut fresh = Vec::with_capacity(2);
    fresh.push(0..points.len());
    loop {
        for range in fresh.drain(..) {
            let rows = &order[range.clone()];
            let (mean, variance) = dispatch!(context.level, simd => moments(simd, points, rows));
            if rows.len() > smallest {
                let priority = (rows.len() as f32).sqrt() * variance.iter().sum::<f32>();
                queue.push((priority.to_bits(), nodes.len()));
            }
            let widest = (0..mean.len()).max_by_key(|&j| variance[j].to_bits()).unwrap_or(0);
            nodes.push(Node { marker: 0, cut: f32::INFINITY, below: nodes.len() as u32 });
            parts.push(Part { range, mean, widest });
        }
        let Some((_, next)) = queue.pop().filter(|_| nodes.len() < 2 * boxes - 1) else { break };
        let Part { range, mean, widest } = &parts[next];
        let mut middle = range.start;
        for i in range.clone() {
            let below = points.row(order[i] as usize)[*widest] < mean[*widest];
            order.swap(i, middle);
            middle += usize::from(below);
        }
        if range.start < middle && middle < range.end {
            nodes[next] =
                Node { marker: *widest as u32, cut: mean[*widest], below: nodes.len() as u32 };
            fresh.extend([range.start..middle, middle..range.end]);
        }
    }
    let boxes = parts.into_iter().zip(&nodes).filter(|(_, node)| node.cut == f32::INFINITY);
    let means = boxes.flat_map(|(part, _)| part.mean).collect();
    (nodes, means)
}

/// The mean and variance of each column.
#[simd]
fn moments<S: Simd>(_: S, points: Matrix, rows: &[u32]) -> (Vec<f32>, Vec<f32>) {
    // Sums about the first point lose nothing to cancellation.
    let origin = points.row(rows[0] as usize);
    let (mut mean, mut variance) = (vec![0.0; origin.len()], vec![0.0; origin.len()]);
    for &row in rows {
        let offsets =
            points.row(row as usize).iter().zip(origin).map(|(value, origin)| value - origin);
        for ((first, second), offset) in mean.iter_mut().zip(&mut variance).zip(offsets) {
            *first += offset;
            *second += offset * offset;
        }
    }
    for ((mean, variance), origin) in mean.iter_mut().zip(&mut variance).zip(origin) {
        let offset = *mean / rows.len() as f32;
        *variance = (*variance / rows.len() as f32 - offset * offset).max(0.0);
        *mean = origin + offset;
    }
    (mean, variance)
}
