"""What training on drawn gates and training on labels share."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from cytosift._parallel.mapping import map_samples
from cytosift.cohort.entry import Entry
from cytosift.data.header import Header
from cytosift.errors import SettingError

T = TypeVar("T")
Memo = dict[Hashable, Any]
"""Per-sample work that the folds of a cross-validation share."""


class Settings(NamedTuple):
    """As `GateEnsemble` has them."""

    method: str
    markers: Sequence[str] | None
    transform: str | float | None
    match: str | None
    parent: str | None
    seed: int

    @property
    def draw_seed(self) -> int:
        """The default method's draws are fixed, so that the same files give the same gates."""
        return self.seed if self.method == "paper" else 0


def map_memoized(
    task: Callable[[Entry], T],
    entries: Iterable[Entry],
    stage: str,
    memo: Memo | None,
    setting: Hashable,
) -> list[T]:
    """`task` of each entry, computed only where `memo` has no result for this `setting`."""
    entries = list(entries)
    known: dict[Entry, T] = {} if memo is None else memo.setdefault((stage, setting), {})
    missing = [entry for entry in entries if entry not in known]
    known.update(zip(missing, map_samples(task, missing, stage), strict=True))
    return [known[entry] for entry in entries]


def matched_value(header: Header, column: str) -> str:
    """A sample's value of a metadata column, without regard to letter case and outer spaces."""
    given = header.metadata.get(column)
    value = str(given).strip().casefold()
    if not value or (not isinstance(given, str) and value in ("none", "nan", "<na>", "nat")):
        raise SettingError(
            f"{header.source} has no value for {column!r}, by which samples are matched. "
            f"Give it one, in a sheet's column or in its metadata."
        )
    return value
