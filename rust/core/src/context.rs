//! What a running kernel shares with its caller: the vector width and a stop flag.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fearless_simd::{Level, Simd};

use crate::error::{Error, Result};

/// Clones share one stop flag.
#[derive(Clone, Debug)]
pub struct Context {
    pub level: Level,
    cancelled: Arc<AtomicBool>,
}

impl Default for Context {
    /// The widest vectors that this CPU has.
    fn default() -> Self {
        Self::with_level(Level::new())
    }
}

impl Context {
    fn with_level(level: Level) -> Self {
        Self { level, cancelled: Arc::default() }
    }

    /// A context for each instruction set that this CPU has, narrowest first.
    pub fn every_level() -> Vec<Self> {
        let best = Level::new();
        #[cfg(target_arch = "x86_64")]
        let levels = [
            best.as_sse2().map(Simd::level),
            best.as_sse4_2().map(Simd::level),
            best.as_avx2().map(Simd::level),
            best.as_avx512().map(Simd::level),
        ];
        #[cfg(not(target_arch = "x86_64"))]
        let levels = [Some(fearless_simd::dispatch!(best, simd => simd.level()))];
        levels.into_iter().flatten().map(Self::with_level).collect()
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// Kernels call this at least every few milliseconds of work.
    pub fn check(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}
