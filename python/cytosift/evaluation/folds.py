"""Fitting a model without some samples, and scoring it on those."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cytosift._parallel.mapping import map_samples
from cytosift._parallel.resources import job, resources
from cytosift._util.arrays import Floats, Indices
from cytosift._util.names import listing, spelled
from cytosift.cohort.cohort import Cohort
from cytosift.cohort.entry import Entry
from cytosift.data.header import Header
from cytosift.errors import GateError, MarkerError, note
from cytosift.gates.gate import Gate
from cytosift.gates.masks import PackedMasks
from cytosift.gates.shapes import Membership
from cytosift.gates.tree import GateTree
from cytosift.gating.ensemble import GateEnsemble
from cytosift.gating.populations import drawn_on
from cytosift.gating.result import GatingResult
from cytosift.gating.training import Memo
from cytosift.io.tables.results import with_metadata
from cytosift.metrics import Agreement
from cytosift.prepare.markers import shared_markers
from cytosift.qc.flags import Flag, review_text

SCORES = ("precision", "recall", "f1")
_MOST_MISTAKES = 1_000
_UNLEARNED = Flag("not_learned", "no training sample has any")


class Mistakes(NamedTuple):
    """Up to 1,000 events on which gate and model differ. The model called those above 0.5."""

    rows: Indices
    scores: Floats


def _present(populations: Sequence[str], shaped: bool, entry: Entry) -> set[str]:
    sample = entry.load()
    drawn = sample.gate_tree if shaped and sample.gate_tree else ()
    gated = filter(sample.gated, populations)
    return {name for name in gated if spelled(name, drawn) or sample.gate(name).any()}


class Outcome(NamedTuple):
    """The scores of the sample at this `position` in the cohort."""

    position: int
    rows: list[dict[str, Any]]
    mistakes: dict[tuple[str, str], Mistakes]
    nearest: Mapping[str, float]
    flags: Mapping[str, Sequence[Flag]]
    tree: GateTree


class _ReadCohort(Cohort):
    """A cohort whose headers are known, so that no fold reads the gate files for them again."""

    def __init__(self, entries: Sequence[Entry], headers: Sequence[Header]) -> None:
        self.entries, self._headers = list(entries), list(headers)

    def headers(self, gates: bool = True) -> list[Header]:
        return self._headers


@dataclass(frozen=True)
class Folds:
    """`present` has, per sample, the wanted populations that can be learned from it."""

    estimator: GateEnsemble
    cohort: Cohort
    headers: Sequence[Header]
    wanted: Sequence[str]
    present: Sequence[set[str]]
    memo: Memo

    @classmethod
    def of(
        cls, estimator: GateEnsemble, cohort: Cohort, headers: Sequence[Header], wanted: list[str]
    ) -> "Folds":
        # A gate with a shape can be learned although it is empty.
        shaped = estimator.method != "paper" and estimator.markers is None
        present = map_samples(partial(_present, wanted, shaped), cohort.entries, "Checking gates")
        return cls(estimator, cohort, headers, wanted, list(present), {})

    def run(self, folds: Sequence[Sequence[int]]) -> list[Outcome]:
        # The first fold fills the memo. Many small folds after it are best run side by side.
        outcomes, rest = self.fold(folds[0]), folds[1:]
        side_by_side = resources().client is None and len(rest) >= 2 * job().threads
        done = map_samples(self.fold, rest, "Validating") if side_by_side else map(self.fold, rest)
        return outcomes + [outcome for fold in done for outcome in fold]

    def fold(self, held_out: Sequence[int]) -> list[Outcome]:
        left_out = set(held_out)
        training = [i for i in range(len(self.headers)) if i not in left_out]
        anywhere = set().union(*self.present)
        learnable = set().union(*(self.present[i] for i in training))
        if anywhere and not learnable:
            names = listing((self.headers[i].name for i in held_out), 5)
            raise GateError(
                f"No sample but {names} has an event in {listing(map(repr, self.wanted))}, so that "
                "fold has nothing to learn from. Add another sample that has."
            )
        # A population that no sample holds is left in, for the estimator to refuse.
        kept = [name for name in self.wanted if name in learnable or name not in anywhere]
        cohort = _ReadCohort(
            [self.cohort.entries[i] for i in training], [self.headers[i] for i in training]
        )
        asked = None if self.estimator.populations is None else kept
        model = replace(self.estimator, populations=asked, n_jobs=None).fit(cohort, memo=self.memo)
        score = partial(_score, model, [name for name in self.wanted if name in anywhere])
        items = [(i, self.cohort.entries[i]) for i in held_out]
        try:
            return list(map_samples(score, items, "Scoring"))
        except MarkerError:
            if model.markers is not None:
                raise
        # Only the left-out samples lack some marker, which a fit to them all would not use either.
        gated = [header for header in self.headers if any(map(header.gated, self.wanted))]
        model.markers = shared_markers(gated, None, drawn_on(self.wanted, gated))
        model.fit(cohort, memo=self.memo)
        return list(map_samples(score, items, "Scoring"))


def _score(model: GateEnsemble, populations: Sequence[str], item: tuple[int, Entry]) -> Outcome:
    index, entry = item
    sample = entry.load()
    scored = [name for name in populations if sample.gated(name)]
    # A fold's own samples may spell a population differently.
    learned = {name: own for name in scored if (own := spelled(name, model.populations_))}
    # As in `predict`, a drawn gate is not counted in a file that lacks its marker.
    uncounted = model.model_.countable(sample.header, [*learned.values()])[2] if learned else {}
    if lacking := [name for name, own in learned.items() if own in uncounted]:
        note(f"{sample.source} lacks a marker for {listing(lacking, 10)}; they are not scored.")
        scored = [name for name in scored if name not in lacking]
    if asked := [own for own in learned.values() if own not in uncounted]:
        result = model.predict(sample, populations=asked)
    else:
        none = PackedMasks({}, {}, len(sample.events))
        result = GatingResult(sample.name, sample.metadata, [], GateTree([]), none, {}, {})
    # What only the left-out samples hold counts as missed.
    nothing = Membership.of(np.zeros(result.events, bool))
    if unlearned := [Gate(n, (n,), (), nothing) for n in scored if n not in learned]:
        result = result.with_gates(unlearned, sample)
    count_rows = dict(zip(result.populations, result.count_rows(), strict=True))
    flags = {n: result.flags[learned[n]] if n in learned else [_UNLEARNED] for n in scored}
    rows, mistakes = [], {}
    for name in scored:
        own = learned.get(name, name)
        counts = count_rows[own] | {"population": name, "review": review_text(flags[name])}
        truth, called = sample.gate(name), result.packed[own]
        agreement = Agreement.of(truth, called)
        row: dict[str, Any] = {
            "sample": counts.pop("sample"),
            "population": counts.pop("population"),
        }
        row |= {"true": agreement.true, "predicted": counts.pop("count")}
        row |= {score: getattr(agreement, score) for score in SCORES}
        rows.append(with_metadata(row, counts))
        wrong = np.flatnonzero(truth != called)
        wrong = wrong[:: len(wrong) // _MOST_MISTAKES + 1].copy()
        scores = result.scores_of(own)[wrong] if len(wrong) else np.empty(0, np.float32)
        mistakes[sample.name, name] = Mistakes(wrong, scores)
    return Outcome(index, rows, mistakes, result.nearest, flags, result.gate_tree)
