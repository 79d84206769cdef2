"""The errors that a user can cause. Each message names the file, the cause and the remedy."""

import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager
from contextvars import ContextVar

from cytosift._util.context import setting

__all__ = [
    "CytosiftError",
    "CytosiftWarning",
    "DataError",
    "FileError",
    "GateError",
    "MarkerError",
    "MissingExtraError",
    "ModelError",
    "OutputError",
    "SchedulerError",
    "SettingError",
    "UnknownGateError",
]

_heard: ContextVar[list[str] | None] = ContextVar("cytosift_notes", default=None)
_withheld: ContextVar[list[str] | None] = ContextVar("cytosift_withheld_notes", default=None)


class CytosiftError(Exception):
    """Base of every error that input or settings can cause."""


class FileError(CytosiftError):
    """A file is missing, cut short, past a limit, or not in the format that its name promises."""


class DataError(CytosiftError, ValueError):
    """Events cannot be used: there are none, some are not finite, or they are on another scale."""


class MarkerError(CytosiftError, ValueError):
    """A marker is missing or ambiguous."""


class GateError(CytosiftError, ValueError):
    """Gates do not fit their sample, or cannot be learned."""


class UnknownGateError(GateError, KeyError):
    """A sample or a tree has no gate of that name."""

    __str__ = Exception.__str__


class SettingError(CytosiftError, ValueError):
    """An option has a value that it does not accept."""


class ModelError(CytosiftError):
    """A model is not fitted, or its file is damaged or from a newer version."""


class OutputError(CytosiftError):
    """Results cannot be written, or would replace something that they must not."""


class SchedulerError(CytosiftError):
    """A Dask scheduler cannot be reached, or has gone away."""


class MissingExtraError(CytosiftError, ImportError):
    """An optional dependency is needed and is not installed."""


class CytosiftWarning(UserWarning):
    """cytosift made a choice about the input that the user should know of."""


def note(message: str) -> None:
    """Warn from this one place, so that Python shows each text once however many files it fits."""
    keep_notes([message])
    if (withheld := _withheld.get()) is None:
        warnings.warn(message, CytosiftWarning, stacklevel=1)
    else:
        withheld.append(message)


def recording_notes() -> AbstractContextManager[list[str]]:
    """Yield a list that gets the block's notes, except those of an inner such block."""
    return setting(_heard, list[str]())


def withholding_notes() -> AbstractContextManager[list[str]]:
    """Yield a list of all the block's notes, which are not shown: a Dask worker has no user."""
    return setting(_withheld, list[str]())


def keep_notes(messages: Iterable[str]) -> None:
    """Record notes that have been shown already, as those of a cached file have."""
    if (notes := _heard.get()) is not None:
        notes.extend(message for message in messages if message not in notes)
