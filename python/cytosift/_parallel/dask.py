"""Calling one function on many items through a Dask client."""

import pickle
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import Any

from cytosift._util.files import optional
from cytosift.errors import CytosiftError, FileError, SchedulerError, note, withholding_notes

_LOST = "The Dask scheduler has gone away. Start it again, and then repeat the command."


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A client of the Dask scheduler at `address`."""
    distributed = optional("distributed", "dask", "A scheduler")
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SchedulerError(
            f"No Dask scheduler answers at {address}: {error}. Give the address that "
            "`dask scheduler` prints."
        ) from None
    with client:
        if not client.nthreads():
            note(f"Waiting for a worker to join {address}.")
        yield client


class _Aligned:
    """A value that travels as one pickle. Dask's own way misaligns arrays, which kernels refuse."""

    def __init__(self, value: Any) -> None:
        self.value = value

    @staticmethod
    def loads(pickled: bytes) -> "_Aligned":
        return _Aligned(pickle.loads(pickled))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Aligned.loads, (pickle.dumps(self.value),)


class Remote:
    """A function that has been sent to a cluster once, however many items it is called on.

    Dask drops the tasks of futures that nobody holds, so abandoned work needs no cancelling.
    """

    def __init__(self, client: Any, function: Callable[[Any], Any]) -> None:
        self._client = client
        # A task, unlike scattered data, is computed again when the worker that holds it dies.
        self._function = self._submit(_Aligned.loads, pickle.dumps(function))

    def workers(self) -> int:
        """The tasks that the cluster can run at once; it may grow and shrink."""
        with self._connected():
            return max(1, sum(self._client.nthreads().values()))

    def start(self, item: Any) -> Callable[[], Any]:
        """Begin on `item`, and return a function that waits for the result."""
        # Dask would search a bare tuple or list for tasks.
        return partial(_wait, self._submit(_run, self._function, pickle.dumps(item)), item)

    def _submit(self, *call: Any) -> Any:
        with self._connected(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(*call, pure=False)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # What a client raises without its scheduler depends on when it notices.
            if isinstance(error, OSError | CancelledError) or self._client.status != "running":
                raise SchedulerError(_LOST) from error
            raise


def _wait(future: Any, item: Any) -> Any:
    from distributed import KilledWorker

    try:
        result, notes = future.result().value
    except KilledWorker:
        raise FileError(
            f"{getattr(item, 'name', 'A task')}: every worker that tried it died, which usually "
            "means too little memory. Give each worker more."
        ) from None
    except CancelledError:
        raise SchedulerError(_LOST) from None
    for message in notes:
        note(message)
    if isinstance(result, CytosiftError):
        raise result
    return result


def _run(function: _Aligned, item: bytes) -> _Aligned:
    with withholding_notes() as notes:
        try:
            return _Aligned((function.value(pickle.loads(item)), notes))
        except CytosiftError as error:  # A bad file is news for the user, not for the worker's log.
            return _Aligned((error, notes))
