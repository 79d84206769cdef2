"""The estimator that learns gates from some samples and finds those cells in others."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import TYPE_CHECKING, Any, Self, overload

from cytosift._parallel.resources import using
from cytosift._util.names import as_names, listing
from cytosift._util.sampling import checked_seed
from cytosift.cohort.cache import caching
from cytosift.cohort.cohort import Cohort, Source, Sources
from cytosift.data.anndata import is_merged
from cytosift.data.conversion import as_sample
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.errors import ModelError, SettingError
from cytosift.gates.density import Density
from cytosift.gates.gate import Gate
from cytosift.gates.tree import GateTree
from cytosift.gating.fitted_model import FittedModel
from cytosift.gating.labelled.panel_model import PanelModel
from cytosift.gating.result import GatingResult
from cytosift.gating.study import StudyResult, predict_study
from cytosift.gating.training import Memo, Settings
from cytosift.persistence.models import write_model
from cytosift.prepare.preparation import Preparation

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

METHODS = ("default", "copy", "paper")


@dataclass(eq=False)
class GateEnsemble:
    """Learns manual gates from a cohort, and finds the same populations in new samples.

    Gates that have shapes are moved to each new sample. Populations that come only as labels get
    a boundary that is learned from their events.

    Parameters
    ----------
    populations
        The gates to learn; by default all.
    method
        "default"; "copy" for the nearest gated file's shapes, unmoved; or "paper" for the recipe
        of Qiu (2015), exactly.
    markers
        Those to use; by default all that a population's files share, but for time. A gate that is
        drawn on another marker is learned from its events instead.
    transform
        "none", or an arcsinh cofactor, for learning from labels. By default FCS files get a
        cofactor that suits their instrument, and arrays and tables are taken as already prepared.
    match
        A metadata column, such as "lab". A sample's neighbours then share its value.
    parent
        A population that holds all the others; by default each has its own parent.
    n_jobs
        Threads; by default every core. The results do not depend on it.
    random_state
        The seed of the published method's random draws. The other methods do not depend on it.

    Attributes
    ----------
    populations_ : list of str
        The populations that are counted. Their parents are learned too.
    parents_ : dict
        The parent of each population that has one.
    markers_ : dict
        The markers that each population uses.
    training_samples_ : list of str
        The names of the samples that it learned from.

    Examples
    --------
    >>> gated, new = (cs.datasets.cytokine_tube(n, "SEB", events=5_000).sample for n in (1, 2))
    >>> model = cs.GateEnsemble(["CD4", "CD8"]).fit([gated])
    >>> model.predict(new).counts["population"].tolist()
    ['CD4', 'CD8']
    >>> model.describe().set_index("population").loc["CD4", "rule"]
    'polygon on CD4 and CD8, from 1 of 1 gated files'
    >>> model.predict(new, shared=model.shared_gates([new])).gate_tree["CD4"].kind
    'polygon'
    >>> model.manual_gates(gated)["CD4"] == gated.gate_tree["CD4"]
    True
    >>> model.save("t-cells.cytosift")
    >>> model.set_params(n_jobs=1).get_params()["n_jobs"]
    1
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

    def fit(
        self, cohort: Sources, client: "Client | None" = None, memo: Memo | None = None
    ) -> Self:
        """Learn from gated samples, which are read twice and never held all at once.

        Parameters
        ----------
        cohort
            A `Cohort`, a list of Samples, or the path of a sheet, folder or workspace.
        client
            A Dask client, to spread the work over its workers.
        memo
            A dict in which fits on overlapping cohorts share their per-sample work.

        Returns
        -------
        GateEnsemble
            Itself.
        """
        if self.method not in METHODS:
            raise SettingError(f"method is {self.method!r}; choose among {listing(METHODS)}.")
        self.seed_ = checked_seed(self.random_state)
        opened = Cohort.of(cohort)
        with using(self.n_jobs, client), caching():
            self.model_ = FittedModel.fit(opened, self.populations, self._settings(), memo)
        self._digest: str | None = None
        return self

    @overload
    def predict(  # type: ignore[overload-overlap]
        self,
        sample: Cohort | list[Sample],
        populations: Sequence[str] | None = None,
        *,
        together: str | None = None,
        control: str | None = None,
        combine: str | Sequence[str] | None = None,
    ) -> StudyResult: ...

    @overload
    def predict(
        self,
        sample: Source,
        populations: Sequence[str] | None = None,
        *,
        corrections: Iterable[Gate] = (),
        shared: GateTree | None = None,
        combine: str | Sequence[str] | None = None,
    ) -> GatingResult: ...

    def predict(
        self,
        sample: "Source | list[Sample]",
        populations: Sequence[str] | None = None,
        *,
        corrections: Iterable[Gate] = (),
        shared: GateTree | None = None,
        together: str | None = None,
        control: str | None = None,
        combine: str | Sequence[str] | None = None,
    ) -> GatingResult | StudyResult:
        """Find the populations in one sample, or in each of a cohort. Its own gates are not used.

        Parameters
        ----------
        sample
            A Sample, array, DataFrame or AnnData; or a `Cohort` or a list of Samples.
        populations
            Find only these. By default all, but for those that need a marker that the sample's
            panel lacks, which are left out with a note.
        corrections
            For one sample: gates that replace those at their paths. The gates below them are
            placed afresh.
        shared
            For one sample: gates from `shared_gates` to use in place of its own.
        together
            For a cohort: a metadata column. Samples that share its value get one set of gates.
        control
            For a cohort: the negative controls, as "COLUMN=VALUE".
        combine
            Sibling gates, such as "IFNg,IL2". Every Boolean subset of them is counted too.

        Returns
        -------
        GatingResult or StudyResult
            The first for one sample, and the second for a cohort.
        """
        model, corrections = self._fitted(), list(corrections)
        several = isinstance(sample, list | tuple) and any(
            isinstance(s, Sample) for s in sample[:1]
        )
        with using(self.n_jobs):
            if (
                isinstance(sample, Cohort)
                or several
                or (hasattr(sample, "obs") and is_merged(sample))
            ):
                if corrections or shared:
                    raise SettingError("Gates belong to one sample. Pass that sample alone.")
                cohort = Cohort.of(sample)
                return predict_study(model, cohort, populations, together, control, combine)
            if together or control:
                raise SettingError("together and control compare samples. Pass a Cohort.")
            return model.predict(
                as_sample(sample, pool=False), populations, corrections, shared, combine
            )

    def shared_gates(self, samples: Iterable[Sample], controls: Iterable[Sample] = ()) -> GateTree:
        """One set of gates for the tubes of one donor, to pass to `predict` as `shared`.

        Parameters
        ----------
        samples
            The tubes, without the controls. They may be needed twice, so those of a generator are
            all kept in memory. Of a `Cohort`'s, only a part of each is.
        controls
            The negative controls, which then set the cuts of the gates that have no children.

        Returns
        -------
        GateTree
            The gates for all of these tubes.
        """
        with using(self.n_jobs):
            return self._fitted().shared_gates(samples, controls)

    def manual_gates(self, sample: Sample) -> GateTree | None:
        """The gates that were drawn in `sample`, if it is a training sample under any name.

        Returns
        -------
        GateTree or None
            None for any other sample, and for one that came with labels only.
        """
        drawn = self._fitted().drawn
        return drawn.manual_gates(sample) if drawn else None

    def describe(self) -> "pd.DataFrame":
        """Each population's gate in words, to check against the real gates.

        Returns
        -------
        DataFrame
            The `rule` of each `population`. The published method has none, and gives no rows.
        """
        import pandas as pd

        return pd.DataFrame(self.rule_rows(), columns=["population", "rule"])

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the model to `path` for `cytosift.load`. Only `overwrite` replaces another."""
        write_model(path, "gating", self.state(), overwrite)

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """The settings, as scikit-learn's `clone` asks for them. `deep` changes nothing.

        Returns
        -------
        dict
        """
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **settings: object) -> Self:
        """Change `settings`. Any but `n_jobs` makes the model forget its fit.

        Returns
        -------
        GateEnsemble
            Itself.
        """
        if unknown := settings.keys() - self.get_params():
            raise SettingError(f"There is no setting {listing(unknown)}; see get_params().")
        if settings.keys() - {"n_jobs"}:
            vars(self).pop("model_", None)
        vars(self).update(settings)
        return self

    @property
    def populations_(self) -> list[str]:
        return self.model_.populations

    @property
    def parents_(self) -> dict[str, str]:
        return self.model_.parents

    @property
    def markers_(self) -> dict[str, tuple[str, ...]]:
        return self._fitted().markers

    @property
    def training_samples_(self) -> list[str]:
        return self.model_.training_samples

    @property
    def groups_(self) -> list[PanelModel]:
        """The models of the labelled populations, by the markers that they use. @private"""
        return self.model_.labelled.groups

    def rule_rows(self) -> list[dict[str, str]]:
        """The rows of `describe`. @private"""
        return [{"population": name, "rule": rule} for name, rule in self._fitted().rules()]

    def tree_for(self, header: Header) -> GateTree:
        """The gates that a sample with this header can have, not yet placed. @private"""
        return self._fitted().tree_for(header)

    def preparation_for(self, header: Header) -> Preparation:
        """The model's markers that such a sample has, and how to compensate them. @private"""
        return self._fitted().preparation_for(header)

    def gated_files(self) -> Mapping[str, tuple[GateTree, Sequence[Density]]]:
        """By name, each training sample that has shapes: its gates and its plots. @private"""
        drawn = self._fitted().drawn
        files = drawn.files if drawn else ()
        return {file.name: (GateTree(file.gates), file.densities) for file in files}

    def state(self) -> dict[str, Any]:
        """What a model file holds. @private"""
        learned = self._fitted().state()
        settings = self.get_params() | {
            "populations": None if self.populations is None else self.populations_,
            "markers": self.markers if self.markers is None else as_names(self.markers),
            "n_jobs": None,
            "random_state": self.seed_,
        }
        return {"settings": settings, **learned, "digest": self._digest}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The inverse of `state`. @private"""
        model = cls(**state["settings"])
        model.seed_, model._digest = model.random_state, state["digest"]
        named = model.populations is not None
        model.model_ = FittedModel.from_state(state, model._settings(), named)
        return model

    def _fitted(self) -> FittedModel:
        if not hasattr(self, "model_"):
            raise ModelError("This GateEnsemble has learned nothing yet. Call fit first.")
        return self.model_

    def _settings(self) -> Settings:
        return Settings(
            self.method, self.markers, self.transform, self.match, self.parent, self.seed_
        )
