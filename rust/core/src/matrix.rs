//! A borrowed table of events: one row each, one column per marker.

use std::hint::black_box;
use std::slice::ChunksExact;

use rayon::prelude::*;

use crate::error::{Result, require};

#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    values: &'a [f32],
    columns: usize,
}

impl<'a> Matrix<'a> {
    /// Views row-major `values`.
    pub fn new(values: &'a [f32], columns: usize) -> Result<Self> {
        require(columns > 0, "a matrix needs at least one column")?;
        require(values.len().is_multiple_of(columns), "a matrix needs whole rows")?;
        Ok(Self { values, columns })
    }

    pub fn len(&self) -> usize {
        self.values.len() / self.columns
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    pub fn values(&self) -> &'a [f32] {
        self.values
    }

    #[inline]
    pub fn row(&self, index: usize) -> &'a [f32] {
        &self.values[index * self.columns..][..self.columns]
    }

    #[inline]
    pub fn rows(&self) -> ChunksExact<'a, f32> {
        self.values.chunks_exact(self.columns)
    }

    /// Brings scattered `rows` into the cache in a loop so short that the misses overlap.
    #[inline]
    pub fn prefetch(&self, rows: &[u32]) {
        let ends = rows.iter().map(|&row| self.row(row as usize));
        black_box(ends.fold(0, |all, row| all ^ row[0].to_bits() ^ row[row.len() - 1].to_bits()));
    }

    /// Consecutive pieces of `rows` rows; the last may be shorter.
    pub fn chunks(self, rows: usize) -> impl Iterator<Item = Matrix<'a>> {
        self.values.chunks(rows * self.columns).map(move |values| Self { values, ..self })
    }

    /// As [`Self::chunks`], in parallel.
    pub fn par_chunks(self, rows: usize) -> impl IndexedParallelIterator<Item = Matrix<'a>> {
        self.values.par_chunks(rows * self.columns).map(move |values| Self { values, ..self })
    }
}
