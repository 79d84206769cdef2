"""The fixed recipe that turns any sample of a study into the same features."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cytosift import _core
from cytosift._parallel.resources import job
from cytosift._util.arrays import Doubles, Floats, Indices
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.data.spillover import Spillover
from cytosift.data.state import already_compensated
from cytosift.errors import DataError, note
from cytosift.prepare.compensation import CompensationOverride, matrix_for, overrides, unmixing
from cytosift.prepare.curves import default_curves, given_curves, is_divisor
from cytosift.prepare.markers import choose_markers
from cytosift.prepare.panel import Marker, locate, match_notes

_BLOCK_VALUES, _GATHERED_VALUES = 2**22, 2**19


@dataclass(frozen=True)
class Preparation:
    """Which markers to take, how to compensate them, and how to transform each.

    Feature j is its compensated value over `divisors[j]`, through arcsinh where `curved[j]`.
    """

    features: tuple[Marker, ...]
    divisors: tuple[float, ...]
    curved: tuple[bool, ...]
    overrides: tuple[CompensationOverride, ...] = ()

    @classmethod
    def plan(
        cls,
        headers: Iterable[Header],
        markers: Sequence[str] | None = None,
        transform: str | float | None = None,
        required: Iterable[str] = (),
        paper: bool = False,
    ) -> "Preparation":
        """The preparation that suits these files.

        Parameters
        ----------
        markers
            Those to use; by default all that the files share.
        transform
            "none", or an arcsinh cofactor. By default FCS files get their instrument's cofactor,
            as do tables of linear values; transformed values and arrays are left as they are.
        required
            Markers that gates are drawn on, which no file may lack.
        paper
            Give FCS files the published method's cofactor, whatever the instrument.
        """
        headers = list(headers)
        features, notes = choose_markers(headers, markers, required)
        # Evenly spaced files show which instrument prevails, at a cost that does not grow.
        some = headers[:: -(-len(headers) // 25)]
        if transform is None:
            curves, remarks = default_curves(features, headers, some, paper)
            notes += remarks
        else:
            curves = given_curves(features, some, transform)
        for header in {(h.channels, h.markers): h for h in headers}.values():
            notes += match_notes(features, locate(features, header))
        known = overrides(headers)
        notes += [f"{h.source}: {doubt}." for h in headers for doubt in matrix_for(h, known)[1]]
        for text in dict.fromkeys(notes):
            note(text)
        divisors, curved = zip(*curves, strict=True)
        return cls(features, divisors, curved, known)

    @property
    def markers(self) -> tuple[str, ...]:
        """The name of each column that `apply` returns."""
        return tuple(feature.name for feature in self.features)

    def apply(self, sample: Sample, rows: Indices | slice | None = None) -> Floats:
        """The features of every event, or of `rows`: C-ordered, finite, (events, markers).

        Where nothing needs doing, this is the sample's own array.
        """
        header, rows = sample.header, slice(None) if rows is None else rows
        found = locate(self.features, header)
        for text in match_notes(self.features, found):
            note(text)
        if not header.n_events:
            raise DataError(f"{header.source} holds no events. Leave it out.")
        matrix, _ = matrix_for(header, self.overrides)
        sources, mixing = unmixing(header, matrix, [channel.column for channel in found])
        untouched = mixing is None and not any(self.curved) and set(self.divisors) == {1.0}
        if untouched and sources == list(range(sample.events.shape[1])):
            out = _rows_of(sample.events, rows)
            usable = _core.all_measurable(job(), out)
        else:
            parts, size = _parts(sample, rows)
            out, usable = np.empty((size, len(found)), np.float32), True
            recipe = sources, mixing, [1 / divisor for divisor in self.divisors], self.curved
            for place, part in parts:
                events = _rows_of(sample.events, part)
                usable &= _core.prepare_events(job(), events, *recipe, out[place])
        if not usable:
            raise _unusable(sample, sources)
        return out

    def check(self, sample: Sample) -> None:
        """Raises `DataError` if a value that `apply` would read is not a usable number."""
        for rows in row_blocks(sample):
            if not _core.all_measurable(job(), _rows_of(sample.events, rows)):
                self.apply(sample, rows)

    def to_instrument(self, j: int, values: ArrayLike) -> Doubles:
        """Values of feature `j` as compensated scale values."""
        x = np.asarray(values, np.float64)
        return (np.sinh(x) if self.curved[j] else x) * self.divisors[j]

    def from_instrument(self, j: int, values: ArrayLike) -> Doubles:
        """Compensated scale values as values of feature `j`."""
        x = np.asarray(values, np.float64) / self.divisors[j]
        return np.arcsinh(x) if self.curved[j] else x

    def state(self) -> dict[str, Any]:
        """What a model file keeps: names and numbers, and no keyword or path."""
        return {
            "markers": [
                {"name": f.name, "names": list(f.names), "detectors": list(f.detectors)}
                for f in self.features
            ],
            "divisors": list(self.divisors),
            "curved": list(self.curved),
            "overrides": [
                {"fingerprint": p.fingerprint, "unanimous": p.unanimous}
                | (
                    {"channels": [*p.matrix.channels], "matrix": p.matrix.matrix}
                    if p.matrix
                    else {}
                )
                for p in self.overrides
            ],
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Preparation":
        """The inverse of `state`. Raises ValueError if the parts do not fit together."""
        features = tuple(
            Marker(str(m["name"]), tuple(map(str, m["names"])), tuple(map(str, m["detectors"])))
            for m in state["markers"]
        )
        divisors, curved = tuple(map(float, state["divisors"])), tuple(map(bool, state["curved"]))
        if not 0 < len(features) == len(divisors) == len(curved) or not all(
            map(is_divisor, divisors)
        ):
            raise ValueError("its transform does not fit its markers")
        known = tuple(
            CompensationOverride(str(p["fingerprint"]), _stored_matrix(p), bool(p["unanimous"]))
            for p in state["overrides"]
        )
        return cls(features, divisors, curved, known)


def prepared_values(sample: Sample, transform: str | float | None) -> tuple[Header, Floats]:
    """A sample's features by its own preparation, and a header that describes them."""
    header = sample.header
    plan = Preparation.plan([header], transform=transform)
    channels = tuple(channel.name for channel in locate(plan.features, header))
    described = replace(header, channels=channels, markers=plan.markers, compensation=None)
    events = plan.apply(sample) if header.n_events else np.empty((0, len(channels)), np.float32)
    return already_compensated(described), events


def row_blocks(sample: Sample) -> list[slice]:
    """Runs of rows whose prepared copies take little memory."""
    step = max(1, _BLOCK_VALUES // len(sample.markers))
    return [slice(start, start + step) for start in range(0, max(len(sample.events), 1), step)]


def _rows_of(events: Floats, rows: Indices | slice) -> Floats:
    chosen = events[rows] if isinstance(rows, slice) else events.take(rows, axis=0)
    return np.require(chosen, np.float32, ["C", "A"])


def _parts(
    sample: Sample, rows: Indices | slice
) -> tuple[list[tuple[slice, Indices | slice]], int]:
    """Parts of `rows` with their places in the result, and the number of rows.

    Scattered rows are gathered a few at a time, which spares a second copy of them all.
    """
    if isinstance(rows, slice):
        return [(slice(None), rows)], len(sample.events[rows])
    step = _GATHERED_VALUES // len(sample.markers) + 1
    places = (slice(start, start + step) for start in range(0, len(rows), step))
    return [(place, rows[place]) for place in places], len(rows)


def _stored_matrix(state: Mapping[str, Any]) -> Spillover | None:
    if "matrix" not in state:
        return None
    channels = tuple(map(str, state["channels"]))
    matrix = np.asarray_chkfinite(state["matrix"], np.float64)
    return Spillover(channels, matrix.reshape(len(channels), len(channels)))


def _unusable(sample: Sample, sources: Sequence[int]) -> DataError:
    for column in sources:
        bad = np.flatnonzero(~(np.abs(sample.events[:, column]) < _core.LARGEST_VALUE))
        if len(bad):
            return DataError(
                f"{sample.source}: {sample.markers[column]} is NaN, infinite or absurdly large in "
                f"{len(bad):,} of its events, first in event {bad[0] + 1:,} "
                f"({sample.events[bad[0], column]}). Remove those events, or leave that marker out."
            )
    return DataError(
        f"{sample.source}: compensation gives absurdly large values. Check its matrix."
    )
