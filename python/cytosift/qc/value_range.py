"""The size of values that training saw, to catch a sample that is on another scale."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cytosift._util.arrays import Doubles, Floats
from cytosift._util.names import listing
from cytosift.data.header import Header
from cytosift.errors import DataError
from cytosift.prepare.preparation import Preparation
from cytosift.qc.flags import Flag

_SUBSAMPLE_EVENTS = 2_000
_FEW_EVENTS, _FEW_IN_MEMORY = 100, 64
# With fewer, a sliver of dim cells may look transformed by chance.
_TELLING_EVENTS, _TELLING_MARKERS = 1_000, 3
# A transform changes sizes at least this much; gain and biology seldom do in most markers at once.
_FACTOR = 4.0
# An unstained tube or a handful of events is small without being on another scale.
_LENIENT_FACTOR = 20.0
# No logarithm gets this large, and linear values differ more: fourfold between two real labs.
_LINEAR_SIZE, _LINEAR_FACTOR = 20.0, 10.0


def _percentiles(subsample: Floats) -> Doubles:
    """The 1st, 50th and 99th percentile of each marker."""
    ordered = np.sort(subsample[:: -(-len(subsample) // _SUBSAMPLE_EVENTS)].T, axis=1)
    places = np.rint(np.array([0.01, 0.5, 0.99]) * (ordered.shape[1] - 1)).astype(int)
    return ordered[:, places].T.astype(np.float64)


@dataclass(frozen=True, eq=False)
class ValueRange:
    """Per marker, over the training samples' 1st and 99th percentiles.

    Attributes
    ----------
    size
        The typical distance from zero of the farther one.
    low, high
        The lowest and the highest.
    narrowest
        The least distance between the two.
    """

    size: Doubles
    low: Doubles
    high: Doubles
    narrowest: Doubles

    @classmethod
    def of(cls, subsamples: Iterable[Floats]) -> "ValueRange":
        """From some prepared events of each training sample."""
        low, _, high = np.stack([_percentiles(subsample) for subsample in subsamples], axis=1)
        sizes = np.sort(np.maximum(-low, high), axis=0)
        return cls(sizes[len(sizes) // 2], low.min(0), high.max(0), (high - low).min(0))

    def check(
        self, header: Header, preparation: Preparation, subsample: Floats, may_be_dim: bool = False
    ) -> list[Flag]:
        """Reasons to review a sample, from some of its prepared events.

        One that `may_be_dim`, as any instrument's file may, gets a wide allowance for small values.

        Raises
        ------
        DataError
            If most markers are on another scale, as raw values are beside transformed ones.
        """
        low, middle, high = _percentiles(subsample)
        size, few = np.maximum(-low, high), len(subsample) < _FEW_EVENTS
        markers, telling = preparation.markers, self.size > 0
        factor = np.where(np.minimum(size, self.size) > _LINEAR_SIZE, _LINEAR_FACTOR, _FACTOR)
        larger = size > factor * self.size
        lenient = few or may_be_dim or header.raw
        smaller = size * (_LENIENT_FACTOR if lenient else factor) < self.size
        for word, off in ("larger", larger & telling), ("smaller", smaller):
            if 2 * off.sum() > telling.sum():
                j = int(np.argmax(off))
                raise DataError(
                    f"{header.source} is on another scale than the training samples: most markers "
                    f"are far {word} once prepared ({markers[j]} reaches {size[j]:.3g}, against "
                    f"{self.size[j]:.3g}). Give raw values if training had raw ones, and values "
                    "transformed in the same way if not."
                )
        if (
            header.raw
            and len(subsample) >= _TELLING_EVENTS
            and self._is_prepared(preparation, size, subsample)
        ):
            raise DataError(
                f"{header.source} is on another scale than the training samples: its values are "
                "like theirs once transformed. Give the file as the instrument wrote it."
            )
        span = self.high - self.low
        shifted = (middle > self.high + 0.1 * span) | (middle < self.low - 0.1 * span)
        stretched = high - low > _FACTOR * span
        flat = (high - low) * 2 * _FACTOR < self.narrowest
        odd = np.flatnonzero(((shifted | stretched) & (span > 0)) | (flat & (not few)))
        names = listing(markers[j] for j in odd.tolist())
        text = f"values unlike any training sample's in {names}"
        return [Flag("value_range", text)] if len(odd) else []

    def require(self, header: Header, preparation: Preparation, subsample: Floats) -> None:
        """Refuse events on another scale, but not a few that are all of one dim population."""
        if len(subsample) >= _FEW_IN_MEMORY or header.path:
            self.check(header, preparation, subsample, may_be_dim=True)

    def _is_prepared(self, preparation: Preparation, size: Doubles, subsample: Floats) -> bool:
        """Whether a file's own values are transformed ones, which a small cofactor shrinks little.

        Dim cells are as small. But they do not end where training's transformed values do, and
        they have a long tail.
        """
        divisors, curved = np.array(preparation.divisors), np.array(preparation.curved)
        own = np.sinh(size.clip(max=_LINEAR_SIZE)) * divisors
        alike = curved & (size < 0.5 * self.size) & (np.abs(own - self.size) < 0.2 * self.size)
        enough = max(curved.sum() // 2 + 1, _TELLING_MARKERS)
        if alike.sum() < enough:
            return False
        tails = np.abs(subsample).max(axis=0) > np.arcsinh(1.5 * own / divisors)
        return bool((alike & ~tails).sum() >= enough)

    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "ValueRange":
        rows = [state[name] for name in ("size", "low", "high", "narrowest")]
        return cls(*np.array(rows, np.float64))


def on_common_scale(
    headers: Sequence[Header], subsamples: Sequence[Floats], preparation: Preparation, strict: bool
) -> list[int]:
    """The samples that are on the scale of the majority; if `strict`, any other is an error.

    One file on another scale would distort whatever is fitted to them all.
    """
    usual, kept = ValueRange.of(subsamples), []
    for i, (header, subsample) in enumerate(zip(headers, subsamples, strict=True)):
        try:
            usual.require(header, preparation, subsample)
            kept.append(i)
        except DataError:
            if strict:
                raise
    if not kept:
        raise DataError("No two samples are on the same scale. Transform them all alike.")
    return kept
