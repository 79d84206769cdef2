"""Learning from labels: the hierarchy first, and then a model for each set of markers."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from cytosift._util.names import listing
from cytosift.cohort.cohort import Cohort
from cytosift.data.header import Header
from cytosift.errors import GateError, note
from cytosift.gating import populations as choice
from cytosift.gating.labelled.hierarchy import Overlaps
from cytosift.gating.labelled.panel_model import METHODS, PanelModel
from cytosift.gating.labelled.training_set import TrainingSet, first_pass
from cytosift.gating.review import Review
from cytosift.gating.training import Memo, Settings, matched_value
from cytosift.prepare.preparation import Preparation
from cytosift.qc.value_range import ValueRange


def learn(
    cohort: Cohort,
    headers: Sequence[Header],
    wanted: Sequence[str],
    settings: Settings,
    memo: Memo | None,
    drawn: Collection[str],
    named: bool,
) -> tuple[list[str], dict[str, str], list[PanelModel]]:
    """Those of the `wanted` populations that hold events, the parents, and their models."""
    parents, exclusive = _hierarchy(cohort, headers, wanted, settings, memo, drawn)
    learned = [n for n in dict.fromkeys([*wanted, *parents.values()]) if n not in drawn]
    panels = choice.by_markers(learned, headers, settings.markers)
    trainings = [
        replace(
            _first_pass(cohort, headers, names, parents, settings, memo),
            exclusive=exclusive,
            required=wanted if named else (),
            alone=len(panels) == 1 and not drawn,
        )
        for names in panels
    ]
    held = _held(trainings, named, bool(drawn))
    by_name = {header.name: header for header in headers}
    groups = [_learn(t.only(held), by_name, settings) for t in trainings if held & {*t.populations}]
    parents = {n: p for n, p in parents.items() if n in held and (p in held or p in drawn)}
    return [name for name in wanted if name in held], parents, groups


def _hierarchy(
    cohort: Cohort,
    headers: Sequence[Header],
    wanted: Sequence[str],
    settings: Settings,
    memo: Memo | None,
    drawn: Collection[str],
) -> tuple[dict[str, str], set[tuple[str, str]]]:
    """The parents of the `wanted` populations and of their ancestors; and the exclusive pairs."""
    known = choice.known_populations(headers)
    parents = {}
    if settings.parent is not None:
        top = choice.resolve(settings.parent, known)
        parents = {name: top for name in wanted if name != top}
    # The published method finds at most 20,000 events a member, too few for most parents.
    if settings.method == "paper":
        return parents, set()
    overlaps = Overlaps.of(cohort.entries, headers, known, memo)
    learned, stated = list(wanted), choice.common_parents(known, headers)
    for name in learned if settings.parent is None else ():
        parent = stated.get(name) or overlaps.parent(name)
        if parent and name not in choice.lineage(parent, parents):
            parents[name] = parent
            if parent not in learned and parent not in drawn:
                learned.append(parent)
    families: dict[str | None, list[str]] = {}
    for name in learned:
        families.setdefault(parents.get(name), []).append(name)
    exclusive = (overlaps.exclusive(siblings, parent) for parent, siblings in families.items())
    return parents, set().union(*exclusive)


def _first_pass(
    cohort: Cohort,
    headers: Sequence[Header],
    names: tuple[str, ...],
    parents: Mapping[str, str],
    settings: Settings,
    memo: Memo | None,
) -> TrainingSet:
    rows = [i for i, header in enumerate(headers) if any(map(header.gated, names))]
    gated = [headers[i] for i in rows]
    required = choice.drawn_on(names, gated)
    paper = settings.method == "paper"
    preparation = Preparation.plan(gated, settings.markers, settings.transform, required, paper)
    groups = None
    if settings.match is not None:
        values = [matched_value(header, settings.match) for header in gated]
        groups = np.unique(values, return_inverse=True)[1]
    entries = [cohort.entries[i] for i in rows]
    training = first_pass(entries, preparation, names, parents, groups, settings.draw_seed, memo)
    return replace(
        training, respelled=[] if settings.markers else choice.respelled(gated, preparation)
    )


def _held(trainings: Sequence[TrainingSet], named: bool, others: bool) -> set[str]:
    """The populations that have events to learn from."""
    totals = {
        name: counts.max()
        for training in trainings
        for name, counts in zip(training.populations, training.counts.T, strict=True)
    }
    empty = [name for name, most in totals.items() if most == 0]
    if empty:
        cause = f"No training sample has an event in {listing(map(repr, empty))}."
        if named or (len(empty) == len(totals) and not others):
            raise GateError(f"{cause} Add a sample that has, or choose other populations.")
        note(f"{cause} It is left out.")
    return set(totals) - set(empty)


def _learn(training: TrainingSet, headers: Mapping[str, Header], settings: Settings) -> PanelModel:
    samples = tuple(entry.name for entry in training.entries)
    # One sample on another scale would spoil the whole model. A dim one is allowed.
    scale = ValueRange.of(training.subsamples)
    for name, subsample in zip(samples, training.subsamples, strict=True):
        scale.check(headers[name], training.preparation, subsample, may_be_dim=True)
    match = settings.match
    return PanelModel(
        training.populations,
        samples,
        tuple(matched_value(headers[name], match) for name in samples if match),
        training.preparation,
        scale,
        Review.of(training.subsamples, training.sizes),
        METHODS[settings.method].fit(training),
    )
