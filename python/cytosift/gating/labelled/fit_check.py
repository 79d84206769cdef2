"""Whether a model gives back its own training gates, and if not, which files are to blame."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytosift._util.arrays import Doubles, Floats, Indices
from cytosift._util.names import listing
from cytosift.errors import GateError, note
from cytosift.gating.labelled.training_set import TrainingSet

# Gates that were drawn on the markers in use come back with an F1 of 0.9 or more.
GOOD, POOR, USELESS = 0.9, 0.8, 0.5
# Fewer events tell nothing.
LEAST_EVENTS = 15
# Two random draws of one marker pass this scaled Kolmogorov-Smirnov distance once in 10,000 times.
RANDOM_DISTANCE = 2.23


@dataclass(frozen=True, eq=False)
class Fit:
    """Per training sample, at its own thresholds: the events in the gate, called, and both.

    `unlabelled` are further samples whose gate is empty although they hold such events.
    """

    samples: Indices
    true: Doubles
    called: Doubles
    agreed: Doubles
    unlabelled: Indices

    @property
    def each(self) -> Doubles:
        return 2 * self.agreed / np.maximum(self.true + self.called, 1)

    @property
    def overall(self) -> float:
        """The mean F1, in which samples with few events count less."""
        weights = np.minimum(np.maximum(self.true, self.called), 100)
        return float(weights @ self.each / max(weights.sum(), 1))

    @property
    def error(self) -> float:
        """The events that are wrongly in or out, per event of the gate."""
        return float((self.true + self.called - 2 * self.agreed).sum() / self.true.sum())

    def is_below(self, f1: float) -> bool:
        return self.true.sum() >= LEAST_EVENTS and self.overall < f1

    def samples_below(self, f1: float) -> Indices:
        return self.samples[(self.each < f1) & (self.true >= LEAST_EVENTS)]


def cautions(training: TrainingSet, fits: Sequence[Fit]) -> list[str]:
    """Per population, what every count of it must be flagged with; mostly nothing.

    Raises
    ------
    GateError
        Some files' gates belong to other events, or a population that is needed was not learned.
    """
    _require_own_gates(training, fits)
    pairs = list(zip(training.populations, fits, strict=True))
    hopeless = training.alone and all(fit.is_below(USELESS) for fit in fits)
    for name, fit in pairs:
        needed = hopeless or name in training.required
        if fit.is_below(POOR if training.respelled else USELESS if needed else 0):
            raise GateError(f"{_failure(training, name, fit)} {_likely_cause(training)}")
    for name, fit in pairs:
        if len(fit.unlabelled):
            note(
                f"{name!r} has no event in {_files(training, fit.unlabelled)}, although such "
                "events are there. It is taken as not gated there, and learned from the rest."
            )
        if fit.is_below(POOR):
            cause = _likely_cause(training)
            note(f"{_failure(training, name, fit)} Its counts will be flagged. {cause}")
        elif len(odd := fit.samples_below(USELESS)):
            note(f"The gate of {name!r} in {_files(training, odd)} is unlike the others. Check it.")
    return [
        f"the model does not reproduce the training gates of {name} (F1 {fit.overall:.2f})"
        if fit.is_below(POOR)
        else ""
        for name, fit in pairs
    ]


def _files(training: TrainingSet, samples: Indices) -> str:
    return listing(training.entries[i].name for i in samples.tolist())


def _failure(training: TrainingSet, name: str, fit: Fit) -> str:
    worst = fit.samples_below(POOR)
    files = _files(training, worst if len(worst) else fit.samples[fit.true > 0])
    return f"The gate of {name!r} cannot be reproduced in {files} (F1 {fit.overall:.2f})."


def _likely_cause(training: TrainingSet) -> str:
    if training.respelled:
        return (
            f"It may be drawn on a detector whose name differs, and which is therefore not used: "
            f"{'; '.join(training.respelled)}. Rename the marker, or leave those files out."
        )
    return (
        "It may be drawn on time, on a marker that some files lack, or differently in each file. "
        "Check the markers and the gates, or leave this population out."
    )


def _require_own_gates(training: TrainingSet, fits: Sequence[Fit]) -> None:
    """A gate file that belongs to another sample picks events at random, for every population."""
    at_random: dict[int, bool] = {}
    for p, fit in enumerate(fits):
        for i, true, f1 in zip(fit.samples.tolist(), fit.true, fit.each, strict=True):
            if LEAST_EVENTS <= true < GOOD * training.sizes[i] and at_random.get(i, True):
                at_random[i] = f1 < GOOD and _alike(training.members[i][p], training.subsamples[i])
    if wrong := [training.entries[i].name for i in sorted(at_random) if at_random[i]]:
        causes = (
            "They may belong to other files, as when gate files are exchanged or a sheet's column "
            "is shifted, or the events were reordered after gating."
        )
        if len(wrong) == len(at_random):
            causes += f" Or else: {_likely_cause(training)}"
        raise GateError(
            f"The gates of {listing(wrong)} do not fit their events: the gated events look like a "
            f"random draw. {causes}"
        )


def _alike(members: Floats, events: Floats) -> bool:
    """Whether no marker tells the `members` from the sample's `events`."""
    limit = RANDOM_DISTANCE * math.sqrt(1 / len(members) + 1 / len(events))
    for ours, theirs in zip(np.sort(members.T), np.sort(events.T), strict=True):
        ranks = [np.searchsorted(v, ours, "right") / len(v) for v in (ours, theirs)]
        if np.abs(ranks[0] - ranks[1]).max() > limit:
            return False
    return True
