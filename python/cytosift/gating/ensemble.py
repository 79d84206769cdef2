"""The estimator that learns gates from some samples and finds those cells in others."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cytosift._parallel.resources import using
from cytosift._util.names import as_names, listing
from cytosift._util.sampling import checked_seed
from cytosift.cohort.cache import caching
from cytosift.cohort.cohort import Cohort
from cytosift.data.conversion import as_sample
from cytosift.data.header import Header
from cytosift.errors import GateError, ModelError, SettingError, note
from cytosift.gating import populations as choice
from cytosift.gating.boundaries.method import BoundaryMethod
from cytosift.gating.method import Calls, Memo, TrainingSet
from cytosift.gating.panel_model import METHODS, PanelModel, matched_value
from cytosift.gating.result import GatingResult
from cytosift.gating.review import Review
from cytosift.gating.training_set import first_pass
from cytosift.persistence.models import write_model
from cytosift.prepare.panel import check_widths, lacking
from cytosift.prepare.preparation import Preparation
from cytosift.qc.flags import Flag
from cytosift.qc.value_range import ValueRange

if TYPE_CHECKING:
    import pandas as pd


@dataclass(eq=False)
class GateEnsemble:
    """Learns manual gates from a cohort, and finds the same populations in new samples.

    Parameters
    ----------
    populations
        The gates to learn; by default all.
    method
        "default", or "paper" for the recipe of Qiu (2015), exactly.
    markers
        Those to use; by default all that a population's files share, but for time.
    transform
        "none", or an arcsinh cofactor. By default FCS files get a cofactor that suits their
        instrument, and arrays and tables are taken as already prepared.
    match
        A metadata column, such as "lab". A sample's neighbours then share its value.
    parent
        A population that holds all the others; by default each has its workspace's parent.
    n_jobs
        Threads; by default every core. The results do not depend on it.
    random_state
        The seed of every random draw.

    Attributes
    ----------
    populations_ : list of str
        The populations that are counted. Their parents are learned too.
    parents_ : dict
        The parent of each population that has one.
    markers_ : dict
        The markers that each population uses.
    """

    populations: Sequence[str] | None = None
    _: KW_ONLY
    method: str = "default"
    markers: Sequence[str] | None = None
    transform: str | float | None = None
    match: str | None = None
    parent: str | None = None
    n_jobs: int | None = None
    random_state: int = 0

    def fit(self, cohort: Any, client: Any = None, memo: Memo | None = None) -> Self:
        """Learn from gated samples, which are read twice and never held all at once.

        Parameters
        ----------
        cohort
            A `Cohort`, a list of Samples, or the path of a sheet, folder or workspace.
        client
            A Dask client, to spread the work over its workers.
        memo
            A dict in which fits on overlapping cohorts share their per-sample work.
        """
        self._check_settings()
        cohort = Cohort.of(cohort)
        with using(self.n_jobs, client), caching():
            headers = cohort.headers()
            wanted, parents = self._choose(headers)
            learned = list(dict.fromkeys([*wanted, *parents.values()]))
            trainings = [
                self._survey(cohort, headers, names, parents, memo)
                for names in choice.by_markers(learned, headers, self.markers)
            ]
            held = self._held(trainings)
            by_name = {header.name: header for header in headers}
            groups = [
                self._learn(t.only(held), by_name) for t in trainings if held & {*t.populations}
            ]
        self.populations_ = [name for name in wanted if name in held]
        self.parents_ = {name: parent for name, parent in parents.items() if {name, parent} <= held}
        self.groups_ = groups
        self._digest: str | None = None
        return self

    def predict(self, sample: Any, populations: Sequence[str] | None = None) -> GatingResult:
        """Find the populations in one Sample, array, DataFrame or AnnData.

        Parameters
        ----------
        populations
            Find only these. By default all; but where none were named for training, those that
            need a marker that this sample's panel lacks are left out, with a note.
        """
        self._fitted()
        sample = as_sample(sample)
        if self.markers is None:
            check_widths([sample.markers, *(group.preparation.markers for group in self.groups_)])
        if populations is None:
            wanted = self._countable(sample.header)
        else:
            wanted = [choice.resolve(name, self.populations_) for name in as_names(populations)]
        needed = [*wanted, *(old for name in wanted for old in choice.lineage(name, self.parents_))]
        groups = [group for group in self.groups_ if {*group.populations} & {*needed}]
        calls: dict[str, Calls] = {}
        flags: dict[str, list[Flag]] = {}
        nearest: dict[str, float] = {}
        with using(self.n_jobs):
            for group in groups:
                prediction, raised = group.predict(sample, self.match, self.seed_)
                calls.update(zip(group.populations, prediction.calls, strict=True))
                flags.update(zip(group.populations, raised, strict=True))
                names = (group.samples[i] for i in prediction.neighbors)
                nearest = nearest or dict(zip(names, prediction.divergences.tolist(), strict=True))
        children = self.parents_.keys() & needed
        for name in sorted(children, key=lambda n: len(choice.lineage(n, self.parents_))):
            calls[name] = calls[name].within(calls[self.parents_[name]])
        ordered = {name: calls[name] for name in needed}
        return GatingResult(
            sample.name,
            len(sample.events),
            sample.metadata,
            wanted,
            self.parents_,
            ordered,
            flags,
            nearest,
        )

    @property
    def markers_(self) -> dict[str, tuple[str, ...]]:
        return {name: g.preparation.markers for g in self._fitted() for name in g.populations}

    def describe(self) -> "pd.DataFrame":
        """The `rule` that was recovered for each `population`, to check against the real gates.

        The published method recovers none, and gives no rows.
        """
        import pandas as pd

        rows = [
            row
            for group in self._fitted()
            if isinstance(group.method, BoundaryMethod)
            for row in zip(group.populations, group.method.rules(group.preparation), strict=True)
        ]
        return pd.DataFrame(rows, columns=["population", "rule"])

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the fitted model for `cytosift.load`. Only `overwrite` replaces another model."""
        write_model(path, "gating", self.state(), overwrite)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings, as scikit-learn's `clone` asks for them."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **settings: Any) -> Self:
        """Change settings. Any but `n_jobs` makes the model forget its fit."""
        if unknown := settings.keys() - self.get_params():
            raise SettingError(f"There is no setting {listing(unknown)}; see get_params().")
        if settings.keys() - {"n_jobs"}:
            vars(self).pop("groups_", None)
        vars(self).update(settings)
        return self

    def state(self) -> dict[str, Any]:
        """What a model file holds."""
        groups = [group.state() for group in self._fitted()]
        settings = self.get_params() | {
            "populations": None if self.populations is None else self.populations_,
            "markers": self.markers if self.markers is None else as_names(self.markers),
            "n_jobs": None,
            "random_state": self.seed_,
        }
        learned = {"populations": self.populations_, "parents": self.parents_, "groups": groups}
        return {"settings": settings, **learned, "digest": self._digest}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model = cls(**state["settings"])
        model.seed_, model._digest = model.random_state, state["digest"]
        model.populations_, model.parents_ = list(state["populations"]), dict(state["parents"])
        model.groups_ = [PanelModel.from_state(group, model.method) for group in state["groups"]]
        return model

    def _fitted(self) -> list[PanelModel]:
        if not hasattr(self, "groups_"):
            raise ModelError("This GateEnsemble has learned nothing yet. Call fit first.")
        return self.groups_

    def _countable(self, header: Header) -> list[str]:
        """Where training's panels differed, no one panel need serve every population."""
        if self.populations is not None or len(self.groups_) == 1:
            return self.populations_
        lacks = {
            p: lacking(g.preparation.features, header) for g in self.groups_ for p in g.populations
        }
        return choice.countable(self.populations_, self.parents_, lacks)

    def _check_settings(self) -> None:
        if self.method not in METHODS:
            raise SettingError(f"method is {self.method!r}; choose among {listing(METHODS)}.")
        self.seed_ = checked_seed(self.random_state)

    def _choose(self, headers: Sequence[Header]) -> tuple[list[str], dict[str, str]]:
        """The populations to count, and their parents."""
        known = choice.known_populations(headers)
        wanted = choice.chosen(self.populations, known)
        if self.parent is not None:
            parent = choice.resolve(self.parent, known)
            return wanted, {name: parent for name in wanted if name != parent}
        # The published method finds at most 20,000 events a member, too few for most parents.
        return wanted, {} if self.method == "paper" else choice.common_parents(wanted, headers)

    def _survey(
        self,
        cohort: Cohort,
        headers: Sequence[Header],
        names: tuple[str, ...],
        parents: Mapping[str, str],
        memo: Memo | None,
    ) -> TrainingSet:
        rows = [i for i, header in enumerate(headers) if any(map(header.gated, names))]
        gated = [headers[i] for i in rows]
        required = choice.drawn_on(names, gated)
        paper = self.method == "paper"
        preparation = Preparation.plan(gated, self.markers, self.transform, required, paper)
        groups = None
        if self.match is not None:
            values = [matched_value(header, self.match) for header in gated]
            groups = np.unique(values, return_inverse=True)[1]
        entries = [cohort.entries[i] for i in rows]
        return first_pass(entries, preparation, names, parents, groups, self.seed_, memo)

    def _held(self, trainings: Sequence[TrainingSet]) -> set[str]:
        """The populations that have events to learn from."""
        totals = {
            name: counts.max()
            for training in trainings
            for name, counts in zip(training.populations, training.counts.T, strict=True)
        }
        empty = [name for name, most in totals.items() if most == 0]
        if empty:
            cause = f"No training sample has an event in {listing(map(repr, empty))}."
            if self.populations is not None or len(empty) == len(totals):
                raise GateError(f"{cause} Add a sample that has, or choose other populations.")
            note(f"{cause} It is left out.")
        return set(totals) - set(empty)

    def _learn(self, training: TrainingSet, headers: Mapping[str, Header]) -> PanelModel:
        samples = tuple(entry.name for entry in training.entries)
        # One sample on another scale would spoil what all the others teach. A dim one is allowed.
        scale = ValueRange.of(training.subsamples)
        for name, subsample in zip(samples, training.subsamples, strict=True):
            scale.check(headers[name], training.preparation, subsample, may_be_dim=True)
        return PanelModel(
            training.populations,
            samples,
            tuple(matched_value(headers[name], self.match) for name in samples if self.match),
            training.preparation,
            scale,
            Review.of(training),
            METHODS[self.method].fit(training),
        )
