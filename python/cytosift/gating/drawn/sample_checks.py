"""Checks of a whole sample against the gated files, on the markers that gates are drawn on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from cytosift._util.arrays import Floats
from cytosift._util.sampling import subsample_rows
from cytosift.data.channels import is_bookkeeping, is_scatter
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.errors import DataError
from cytosift.gating.review import Review
from cytosift.prepare.panel import Marker, candidates, panel, panel_of
from cytosift.prepare.preparation import Preparation
from cytosift.qc import staining
from cytosift.qc.flags import Flag, compensation_flags
from cytosift.qc.value_range import ValueRange

_EVENTS, _FOR_SCALE = 4_000, 1_000
# No logarithm is larger than the first. Among so many events, some linear value is.
_LARGEST_LOGARITHM, _TELLING_EVENTS, _SURELY_LINEAR = 15.0, 200, 150.0


@dataclass(frozen=True, eq=False)
class SampleChecks:
    """`preparation` has the drawn markers that all the gated files share."""

    preparation: Preparation
    scale: ValueRange
    review: Review

    @classmethod
    def of(
        cls, preparation: Preparation, headers: Sequence[Header], subsamples: Sequence[Floats]
    ) -> "SampleChecks":
        """From each gated file's `subsample`. One that is on another scale is an error."""
        scale = ValueRange.of(subsamples)
        for header, subsample in zip(headers, subsamples, strict=True):
            scale.check(header, preparation, subsample, may_be_dim=True)
        return cls(preparation, scale, Review.of(subsamples, [h.n_events for h in headers]))

    def preparation_for(self, header: Header) -> Preparation:
        """Without the markers that this sample lacks."""
        whole, held = self.preparation, self._held(header)
        if len(held) in (0, len(whole.features)):
            return whole
        parts = "features", "divisors", "curved"
        kept: dict[str, Any] = {
            name: tuple(getattr(whole, name)[j] for j in held) for name in parts
        }
        return replace(whole, **kept)

    def check_scale(self, sample: Sample) -> list[Flag]:
        """Raises `DataError` for a sample on another scale, which no gate would fit."""
        header = sample.header
        if not (held := self._held(header)):
            return []
        scale, preparation = self.scale, self.preparation_for(header)
        if preparation is not self.preparation:
            scale = ValueRange(*(row[held] for row in scale.state().values()))
        rows = slice(None, None, max(len(sample.events) // _FOR_SCALE, 1))
        flags = scale.check(header, preparation, preparation.apply(sample, rows))
        if (columns := _transformed(sample)) and self._linear_columns(header) & columns:
            raise DataError(
                f"{header.source} is on another scale than the training samples: its markers are "
                "transformed already, and the gates were drawn on linear values. Give the file as "
                "the instrument wrote it."
            )
        return flags

    def _linear_columns(self, header: Header) -> set[int]:
        """This sample's columns for the markers that have large values in the gated files."""
        whole, size, panel = self.preparation, self.scale.size, panel_of(header)
        size = np.where(whole.curved, np.sinh(size.clip(max=30)), size) * whole.divisors
        large = (whole.features[j] for j in self._held(header) if size[j] > _SURELY_LINEAR)
        return {candidates(feature, panel)[0].column for feature in large}

    def flags(self, sample: Sample) -> list[Flag]:
        header = sample.header
        flags = compensation_flags(header, self.preparation)
        if held := self._held(header):
            preparation = self.preparation_for(header)
            whole = preparation is self.preparation
            review = self.review if whole else self.review.on_markers(held)
            some = subsample(preparation, sample, staining.EVENTS)
            flags += review.flags(some, preparation.markers, header.n_events)
        return flags

    def state(self) -> dict[str, Any]:
        return {name: part.state() for name, part in vars(self).items()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "SampleChecks":
        return cls(
            Preparation.from_state(state["preparation"]),
            ValueRange.from_state(state["scale"]),
            Review.from_state(state["review"]),
        )

    def _held(self, header: Header) -> list[int]:
        return _held(self.preparation.features, header.channels, header.markers)


@lru_cache(64)
def _held(
    features: tuple[Marker, ...], channels: tuple[str, ...], markers: tuple[str, ...]
) -> list[int]:
    own = panel(channels, markers)
    return [j for j, feature in enumerate(features) if len(candidates(feature, own)) == 1]


def _transformed(sample: Sample) -> set[int]:
    """The markers' columns, if all are as small as logarithms. Scatter is often left linear."""
    header, events = sample.header, sample.events
    stained = _stained(header.channels)
    small = len(events) >= _TELLING_EVENTS and all(
        np.abs(rows[:, stained]).max(initial=0) <= _LARGEST_LOGARITHM
        for rows in (events[:_TELLING_EVENTS], events)
    )
    return {*stained} if small else set()


@lru_cache(64)
def _stained(channels: tuple[str, ...]) -> list[int]:
    return [j for j, name in enumerate(channels) if not (is_scatter(name) or is_bookkeeping(name))]


def subsample(preparation: Preparation, sample: Sample, most: int = _EVENTS) -> Floats:
    """A few thousand prepared events in random order, the same for any seed."""
    return preparation.apply(sample, subsample_rows(len(sample.events), 0, _EVENTS)[:most])
