"""Scores of a gating model on each sample, from a fit that did not see it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from cytosift._parallel.mapping import map_samples
from cytosift._parallel.resources import job, resources, using
from cytosift._util.arrays import Floats, Indices
from cytosift._util.names import listing, spelled
from cytosift.cohort.cache import caching
from cytosift.cohort.cohort import Cohort, Sources
from cytosift.cohort.entry import Entry
from cytosift.data.counts import with_metadata
from cytosift.data.header import Header
from cytosift.errors import GateError, MarkerError, SettingError, note
from cytosift.evaluation.audit import audit
from cytosift.gates.gate import Gate
from cytosift.gates.masks import PackedMasks
from cytosift.gates.shapes import Membership
from cytosift.gates.tree import GateTree
from cytosift.gating.ensemble import GateEnsemble
from cytosift.gating.populations import chosen, drawn_on, known_populations
from cytosift.gating.result import GatingResult
from cytosift.gating.training import Memo, matched_value
from cytosift.metrics import Agreement, bootstrap_interval
from cytosift.prepare.markers import shared_markers
from cytosift.qc.flags import Flag, FlagTable, review_text

if TYPE_CHECKING:
    from distributed import Client

_SCORES = ("precision", "recall", "f1")
_MOST_MISTAKES = 1_000
_UNLEARNED = Flag("not_learned", "no training sample has any")


class Mistakes(NamedTuple):
    """Up to 1,000 events on which gate and model differ. The model called those above 0.5."""

    rows: Indices
    scores: Floats


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """The result of `cross_validate`.

    Attributes
    ----------
    table
        A row per sample and population gated in it: `sample`, `population`, `true`, `predicted`,
        `precision`, `recall` and `f1`, then the other columns of a prediction's counts.
    summary
        A row per population: the mean of each score over the samples, with a 95% bootstrap
        interval in `f1_low`, `f1_high` and so on.
    audit
        The manual gates, those that disagree most with the other samples' gates first: `sample`,
        `population`, `disagreement` (0 to 1), `true`, `predicted`, `f1`, and a `finding` in words.
    mistakes
        By (sample, population), the events behind the scores.
    neighbors
        Per sample, the training samples of its fold that are nearest, with their divergences.
    flags
        By sample and population, the reasons for review.
    trees
        Per sample, the gates that the model of its fold gave it.
    estimator, cohort, by
        As they were given.

    Examples
    --------
    >>> tubes = [cs.datasets.cytokine_tube(n, "SEB", events=3_000).sample for n in (1, 2)]
    >>> cs.cross_validate(cs.GateEnsemble(["CD4"]), tubes).summary["samples"].tolist()
    [2]
    """

    estimator: GateEnsemble
    cohort: Cohort
    by: str | None
    table: pd.DataFrame
    mistakes: Mapping[tuple[str, str], Mistakes]
    neighbors: Mapping[str, Mapping[str, float]]
    flags: FlagTable
    trees: Mapping[str, GateTree]

    @cached_property
    def summary(self) -> pd.DataFrame:
        rows = []
        for population, scores in self.table.groupby("population", sort=False):
            row: dict[str, Any] = {"population": population, "samples": len(scores)}
            for name in _SCORES:
                low, high = bootstrap_interval(scores[name])
                row |= {name: scores[name].mean(), f"{name}_low": low, f"{name}_high": high}
            rows.append(row)
        return pd.DataFrame(rows)

    @cached_property
    def audit(self) -> pd.DataFrame:
        return audit(self.table)

    def __repr__(self) -> str:
        return f"CrossValidation by {self.by or 'sample'}\n{self.summary.round(3)}"


def cross_validate(
    estimator: GateEnsemble, cohort: Sources, by: str | None = None, client: "Client | None" = None
) -> CrossValidation:
    """Score each gated sample with a model that was fitted without it.

    Each fold gives what a fresh fit on its training samples would. Work that depends on one
    sample alone is done once.

    Parameters
    ----------
    estimator
        Only its settings are used, and it is left as it is.
    cohort
        A `Cohort`, a list of Samples, or the path of a sheet, folder or workspace.
    by
        A metadata column, such as "lab": samples that share a value are left out together.
        By default each sample is left out alone.
    client
        A Dask client, to spread each fold's work over its workers.

    Returns
    -------
    CrossValidation

    Examples
    --------
    >>> tubes = [cs.datasets.cytokine_tube(n, "SEB", events=3_000).sample for n in (1, 2)]
    >>> check = cs.cross_validate(cs.GateEnsemble(["CD4"]), tubes)
    >>> bool(check.table["f1"].min() > 0.9)
    True
    """
    if not isinstance(estimator, GateEnsemble):
        raise SettingError(f"Give cross_validate a GateEnsemble, not {estimator!r:.60}.")
    cohort = Cohort.of(cohort)
    with using(estimator.n_jobs, client), caching():
        headers = cohort.headers()
        wanted = chosen(estimator.populations, known_populations(headers))
        gated = [i for i, header in enumerate(headers) if any(map(header.gated, wanted))]
        folds = _folds(cohort.entries, headers, gated, by)
        # A gate with a shape can be learned although it is empty.
        shaped = estimator.method != "paper" and estimator.markers is None
        found = map_samples(partial(_present, wanted, shaped), cohort.entries, "Checking gates")
        run = _Run(estimator, cohort, headers, wanted, list(found), {})
        outcomes = sorted(run.all(folds), key=lambda outcome: outcome.position)
    rows = [row for outcome in outcomes for row in outcome.rows]
    if not rows:
        raise MarkerError("No sample has the markers that the others' gates are drawn on.")
    columns = dict.fromkeys(key for row in [max(rows, key=len), *rows] for key in row)
    return CrossValidation(
        estimator,
        cohort,
        by,
        pd.DataFrame(rows, columns=list(columns)),
        {key: events for outcome in outcomes for key, events in outcome.mistakes.items()},
        {headers[outcome.position].name: outcome.nearest for outcome in outcomes},
        {headers[outcome.position].name: outcome.flags for outcome in outcomes},
        {headers[outcome.position].name: outcome.tree for outcome in outcomes},
    )


def _folds(
    entries: Sequence[Entry], headers: Sequence[Header], gated: Sequence[int], by: str | None
) -> list[list[int]]:
    """The samples that each fold leaves out. One with no gate to score is in none."""
    columns = dict.fromkeys(key for header in headers for key in header.metadata)
    if by is not None and not (isinstance(by, str) and any(by in h.metadata for h in headers)):
        choices = f"Choose among: {listing(columns)}." if columns else "Add it to the sheet."
        raise SettingError(f"No sample has a metadata column {by!r}. {choices}")
    folds: dict[object, list[int]] = {}
    for i in gated:
        # A file that is listed twice, as with two people's gates, must not train its own model.
        events = entries[i].path or id(entries[i].sample), entries[i].dataset or 0
        folds.setdefault(events if by is None else matched_value(headers[i], by), []).append(i)
    if len(folds) < 2:
        cause = "Only one sample is gated" if by is None else f"All gated samples have one {by}"
        raise SettingError(f"{cause}, so leaving it out leaves nothing to learn from. Add another.")
    return list(folds.values())


def _present(populations: Sequence[str], shaped: bool, entry: Entry) -> set[str]:
    sample = entry.load()
    drawn = sample.gate_tree if shaped and sample.gate_tree else ()
    gated = filter(sample.gated, populations)
    return {name for name in gated if spelled(name, drawn) or sample.gate(name).any()}


class _Outcome(NamedTuple):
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
class _Run:
    """`present` has, per sample, the wanted populations that it can teach."""

    estimator: GateEnsemble
    cohort: Cohort
    headers: Sequence[Header]
    wanted: Sequence[str]
    present: Sequence[set[str]]
    memo: Memo

    def all(self, folds: Sequence[Sequence[int]]) -> list[_Outcome]:
        # The first fold fills the memo. Many small folds after it are best run side by side.
        outcomes, rest = self.fold(folds[0]), folds[1:]
        side_by_side = resources().client is None and len(rest) >= 2 * job().threads
        done = map_samples(self.fold, rest, "Validating") if side_by_side else map(self.fold, rest)
        return outcomes + [outcome for fold in done for outcome in fold]

    def fold(self, held_out: Sequence[int]) -> list[_Outcome]:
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


def _score(model: GateEnsemble, populations: Sequence[str], item: tuple[int, Entry]) -> _Outcome:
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
        result = GatingResult(
            sample.name,
            sample.metadata,
            [],
            GateTree([]),
            PackedMasks({}, {}, len(sample.events)),
            {},
            {},
        )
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
        row |= {score: getattr(agreement, score) for score in _SCORES}
        rows.append(with_metadata(row, counts))
        wrong = np.flatnonzero(truth != called)
        wrong = wrong[:: len(wrong) // _MOST_MISTAKES + 1].copy()
        mistakes[sample.name, name] = Mistakes(wrong, result.scores_of(own)[wrong])
    return _Outcome(index, rows, mistakes, result.nearest, flags, result.gate_tree)
