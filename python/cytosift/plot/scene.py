"""The few events that show a population in one sample, small enough to keep for every file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytosift._util.arrays import Floats, Indices, Mask
from cytosift._util.sampling import subsample_rows
from cytosift.data.sample import Sample
from cytosift.gating.ensemble import GateEnsemble
from cytosift.gating.method import Calls
from cytosift.gating.result import GatingResult
from cytosift.prepare.preparation import Preparation

Kinds = NDArray[np.uint8]
_BACKGROUND, _PER_KIND, _ALL_POPULATIONS = 2_500, 600, 6_000
_FRINGE_SCORE, _NEAR_SCORE = 1e-3, 0.05


class Kind(IntEnum):
    """What an event is to a population. 0 stands for one that is not drawn."""

    OTHER = 1
    NEAR = 2
    CALLED = 3
    EXTRA = 4
    MISSED = 5


@dataclass(frozen=True, eq=False)
class Scene:
    """Prepared events, and the kind of each."""

    events: Floats
    kinds: Kinds

    @classmethod
    def join(cls, scenes: Sequence["Scene"]) -> "Scene":
        events, kinds = zip(*((scene.events, scene.kinds) for scene in scenes), strict=True)
        return cls(np.concatenate(events), np.concatenate(kinds))

    def where(self, kept: Mask) -> "Scene":
        return Scene(self.events[kept], self.kinds[kept])


def preview(
    model: GateEnsemble, sample: Sample, result: GatingResult, detail: int = 1
) -> list[dict[str, Any]]:
    """A record of a prediction for `scenes`. Populations on the same markers share their events."""
    each = detail * min(_PER_KIND, _ALL_POPULATIONS // len(model.populations_) + 1)
    background, parts = subsample_rows(result.events, 0, detail * _BACKGROUND), []
    for group in model.groups_:
        names = [name for name in group.populations if name in result.populations]
        if not names:
            continue
        drawn = [_drawn(result.calls[name], each) for name in names]
        shown = np.zeros(result.events, bool)
        shown[np.concatenate([background, *(r for own in drawn for r in own.values())])] = True
        rows = np.flatnonzero(shown)
        kinds, places = np.zeros((len(names), len(rows)), np.uint8), rows.searchsorted(background)
        for own, name, chosen in zip(kinds, names, drawn, strict=True):
            own[places] = np.where(result.masks[name][background], 0, Kind.OTHER)
            for kind, some in chosen.items():
                own[rows.searchsorted(some)] = kind
        events = group.preparation.apply(sample, rows)
        parts.append({"populations": names, "events": events, "kinds": kinds})
    return parts


def scenes(record: Sequence[Mapping[str, Any]]) -> dict[str, Scene]:
    """Each population's scene in a `preview`."""
    return {
        name: Scene(part["events"], kinds).where(kinds > 0)
        for part in record
        for name, kinds in zip(part["populations"], part["kinds"], strict=True)
    }


def against_gate(
    preparation: Preparation, sample: Sample, gate: Mask, mistakes: Indices, share: float
) -> Scene:
    """A manual gate, and the `share` of all events on which a model disagrees that is known.

    Events of agreement and of disagreement are thinned alike, so that their balance is true.
    """
    agreed = np.setdiff1d(np.flatnonzero(gate), mistakes, assume_unique=True)
    rate = min(share, 1.5 * _PER_KIND / max(1, len(agreed) + len(mistakes) / share))
    background = subsample_rows(len(gate), 0, 3 * _BACKGROUND)
    wrong = _some(mistakes, round(len(mistakes) * rate / share))
    rows = {
        Kind.OTHER: background[~gate[background] & ~np.isin(background, mistakes)],
        Kind.CALLED: _some(agreed, round(len(agreed) * rate)),
        Kind.EXTRA: wrong[~gate[wrong]],
        Kind.MISSED: wrong[gate[wrong]],
    }
    kinds = np.repeat(np.array(list(rows), np.uint8), [len(part) for part in rows.values()])
    return Scene(preparation.apply(sample, np.concatenate(list(rows.values()))), kinds)


def _drawn(calls: Calls, most: int) -> dict[Kind, Indices]:
    """The fringe fills in the tail that leads to the gate, which a random draw would miss."""
    bands = {
        Kind.OTHER: (_FRINGE_SCORE, _NEAR_SCORE, most // 6),
        Kind.NEAR: (_NEAR_SCORE, 0.5, most),
        Kind.CALLED: (0.5, np.inf, most),
    }
    return {
        kind: _some(calls.rows[(calls.scores > low) & (calls.scores <= high)], size)
        for kind, (low, high, size) in bands.items()
    }


def _some(rows: Indices, most: int) -> Indices:
    return rows if len(rows) <= most else rows[subsample_rows(len(rows), 1, most)]
