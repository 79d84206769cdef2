"""The estimator that learns gates from some samples and finds those cells in others."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import TYPE_CHECKING, Any, Self

from cytosift._parallel.resources import using
from cytosift._util.names import as_names, listing
from cytosift._util.sampling import checked_seed
from cytosift.cohort.cache import caching
from cytosift.cohort.cohort import Cohort
from cytosift.data.conversion import as_sample
from cytosift.errors import ModelError, SettingError
from cytosift.gates.gate import Gate
from cytosift.gates.tree import GateTree
from cytosift.gating import populations as choice
from cytosift.gating.labelled import LabelledModel, Settings
from cytosift.gating.method import Memo
from cytosift.gating.panel_model import METHODS, PanelModel
from cytosift.gating.result import GatingResult
from cytosift.persistence.models import write_model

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
            wanted = choice.chosen(self.populations, choice.known_populations(headers))
            named = self.populations is not None
            labelled = LabelledModel.fit(cohort, headers, wanted, self._settings(), memo, (), named)
        self.populations_, self.parents_ = labelled.populations, labelled.parents
        self.labelled_ = labelled
        self._digest: str | None = None
        return self

    def predict(
        self,
        sample: Any,
        populations: Sequence[str] | None = None,
        *,
        corrections: Iterable[Gate] = (),
        shared: GateTree | None = None,
    ) -> GatingResult:
        """Find the populations in one Sample, array, DataFrame or AnnData.

        Parameters
        ----------
        populations
            Find only these. By default all; but where none were named for training, those that
            need a marker that this sample's panel lacks are left out, with a note.
        corrections
            Gates that replace those at their paths. The gates below them are placed afresh.
        shared
            Gates to use in place of this sample's own. Corrections outrank them.
        """
        labelled = self._fitted()
        sample, corrections = as_sample(sample), list(corrections)
        if populations is not None:
            wanted = [choice.resolve(name, self.populations_) for name in as_names(populations)]
        elif self.populations is None:
            wanted = labelled.countable(sample.header)
        else:
            wanted = self.populations_
        with using(self.n_jobs):
            tree, masks, estimates, nearest = labelled.place(
                sample, wanted, (), corrections, shared
            )
        corrected = frozenset(gate.path for gate in corrections)
        return GatingResult(
            sample.name, sample.metadata, wanted, tree, masks, estimates, nearest, corrected
        )

    @property
    def markers_(self) -> dict[str, tuple[str, ...]]:
        return self._fitted().markers

    @property
    def groups_(self) -> list[PanelModel]:
        return self.labelled_.groups

    def describe(self) -> "pd.DataFrame":
        """The `rule` that was recovered for each `population`, to check against the real gates.

        The published method recovers none, and gives no rows.
        """
        import pandas as pd

        return pd.DataFrame(self._fitted().rules(), columns=["population", "rule"])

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
            vars(self).pop("labelled_", None)
        vars(self).update(settings)
        return self

    def state(self) -> dict[str, Any]:
        """What a model file holds."""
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
        model = cls(**state["settings"])
        model.seed_, model._digest = model.random_state, state["digest"]
        model.populations_, model.parents_ = list(state["populations"]), dict(state["parents"])
        model.labelled_ = LabelledModel.from_state(state, model._settings())
        return model

    def _fitted(self) -> LabelledModel:
        if not hasattr(self, "labelled_"):
            raise ModelError("This GateEnsemble has learned nothing yet. Call fit first.")
        return self.labelled_

    def _check_settings(self) -> None:
        if self.method not in METHODS:
            raise SettingError(f"method is {self.method!r}; choose among {listing(METHODS)}.")
        self.seed_ = checked_seed(self.random_state)

    def _settings(self) -> Settings:
        return Settings(
            self.method, self.markers, self.transform, self.match, self.parent, self.seed_
        )
