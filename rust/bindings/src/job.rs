//! The one way from Python into a kernel: it releases the GIL and honours Ctrl-C.

use std::sync::Mutex;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use cytosift_core::context::Context;
use cytosift_core::error::{Error, Result};
use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError, PyRuntimeError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

pyo3::import_exception!(cytosift.errors, DataError);

const SIGNAL_POLL: Duration = Duration::from_millis(50);

/// Pools between calls, with the process that started their threads. Only the holder of the GIL
/// locks it, so a fork never finds it locked.
static IDLE: Mutex<Vec<(u32, ThreadPool)>> = Mutex::new(Vec::new());

pub fn exception(error: Error) -> PyErr {
    match error {
        Error::Cancelled => PyKeyboardInterrupt::new_err(()),
        Error::Invalid(message) => DataError::new_err(message),
    }
}

/// The threads that kernels may use, and a switch that stops them.
#[pyclass(frozen, module = "cytosift._core")]
pub struct Job {
    #[pyo3(get)]
    threads: usize,
    context: Context,
}

#[pymethods]
impl Job {
    #[new]
    fn new(threads: usize) -> Self {
        Self { threads: threads.max(1), context: Context::default() }
    }

    /// Stops this job's kernels, on any thread, with `KeyboardInterrupt`.
    fn cancel(&self) {
        self.context.cancel();
    }
}

impl Job {
    /// Runs `kernel` while the calling thread watches for signals, which only it can see.
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        kernel: impl FnOnce(&Context) -> Result<T> + Send,
    ) -> PyResult<T> {
        self.context.check().map_err(exception)?;
        let pool = self.pool()?;
        let result = py.detach(|| {
            let (sender, receiver) = channel();
            pool.in_place_scope(|scope| {
                // Nobody listens for the result after Ctrl-C.
                scope.spawn(move |_| drop(sender.send(kernel(&self.context))));
                loop {
                    match receiver.recv_timeout(SIGNAL_POLL) {
                        Ok(result) => return result.map_err(exception),
                        Err(RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals())
                            .inspect_err(|_| self.cancel())?,
                        Err(RecvTimeoutError::Disconnected) => {
                            return Err(PyRuntimeError::new_err("a kernel failed"));
                        }
                    }
                }
            })
        });
        if let Ok(mut idle) = IDLE.lock() {
            idle.push((std::process::id(), pool));
        }
        result
    }

    /// A pool that no other call is using. Starting threads costs more than a small kernel, so
    /// pools are kept; rayon's global one is never used, since a fork would leave it threadless.
    fn pool(&self) -> PyResult<ThreadPool> {
        if let Ok(mut idle) = IDLE.lock() {
            let ours = std::process::id();
            idle.extract_if(.., |(process, _)| *process != ours).for_each(std::mem::forget);
            let fitting =
                idle.iter().rposition(|(_, pool)| pool.current_num_threads() == self.threads);
            if let Some(index) = fitting {
                return Ok(idle.remove(index).1);
            }
        }
        let built = ThreadPoolBuilder::new().num_threads(self.threads).build();
        built.map_err(|error| PyOSError::new_err(error.to_string()))
    }
}
