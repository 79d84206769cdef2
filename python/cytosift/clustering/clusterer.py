"""Fitting a clustering, applying it, and storing it."""

import copy
import inspect
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from cytosift._parallel.resources import using
from cytosift._util.arrays import Labels
from cytosift._util.sampling import checked_seed
from cytosift.clustering import inputs, pool
from cytosift.clustering.inputs import Events, Samples
from cytosift.clustering.model import ClusterModel
from cytosift.clustering.names import Names
from cytosift.clustering.paper import EqualWidthGrid
from cytosift.clustering.result import ClusterResult
from cytosift.clustering.within import Parent
from cytosift.cohort.cache import caching
from cytosift.cohort.cohort import Cohort
from cytosift.data.sample import Sample
from cytosift.errors import DataError, ModelError
from cytosift.io.tables.results import as_frame
from cytosift.persistence.models import write_model
from cytosift.prepare.preparation import Preparation

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

    from cytosift.gating.ensemble import GateEnsemble


class Clusterer:
    """All of `Floptics` but scikit-learn's base classes, which take over a second to import."""

    _not_fitted: ClassVar[type[ModelError]] = ModelError

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        method: str = "default",
        bins: int = 100,
        min_pts: int = 10,
        eps: float | None = None,
        weighted: bool = False,
        markers: Sequence[str] | None = None,
        transform: str | float | None = None,
        within: str | None = None,
        align: bool = True,
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.bins = bins
        self.min_pts = min_pts
        self.eps = eps
        self.weighted = weighted
        self.markers = markers
        self.transform = transform
        self.within = within
        self.align = align
        self.n_jobs = n_jobs
        self.random_state = random_state

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """The constructor's arguments; `deep` is ignored.

        Returns
        -------
        dict
        """
        return {name: vars(self)[name] for name in _PARAMETERS}

    def fit(
        self,
        X: Events | Samples,
        y: object = None,
        *,
        gating: "GateEnsemble | None" = None,
        client: "Client | None" = None,
        keep_going: bool = False,
    ) -> Self:
        """Find the clusters of one sample, or those that a cohort shares.

        Parameters
        ----------
        X
            An array of shape (events, markers), a DataFrame, an AnnData or a Sample; or a Cohort,
            a path, or a list of samples, which are read one at a time.
        y
            Ignored.
        gating
            A fitted model that finds the population `within`, in these samples and in later ones.
            By default each sample's own gate is used.
        client
            A Dask client over which to spread a cohort's files.
        keep_going
            Leave out a cohort's samples whose events cannot be used. `assign` says why.

        Returns
        -------
        Floptics
            This estimator.
        """
        settings: dict[str, Any] = self.get_params()
        inputs.check_settings(settings)
        seed, parent = checked_seed(self.random_state), Parent.of(self.within, gating)
        with using(self.n_jobs, client), caching():
            cohort = Cohort.of(X) if inputs.is_cohort(X) else None
            if cohort is None:
                sample = inputs.one_sample(X)
            headers = [sample.header] if cohort is None else cohort.headers(gates=False)
            paper = self.method == "paper"
            plan = Preparation.plan(headers, self.markers, settings["transform"], paper=paper)
            if cohort is None:
                rows = parent.rows(sample)
                events = pool.whole(pool.prepared(sample, plan, rows), sample.source, parent)
            else:
                align = self.align and not paper
                events = pool.gather(
                    cohort, headers, plan, parent, align=align, seed=seed, keep_going=keep_going
                )
            model, labels = ClusterModel.fit(events, plan, parent, settings, seed)
        names = inputs.feature_names(X, headers[0])
        self._adopt(model, len(names or headers[0].markers), names)
        if cohort is None:
            self.labels_ = self._clusters = inputs.in_file_order(labels, rows, sample)
        return self

    def fit_predict(
        self, X: Events | Samples, y: object = None, **options: object
    ) -> Labels | list[Labels]:
        """`fit` to `X` with its `options`, and label the events; `y` is ignored.

        Returns
        -------
        ndarray or list of ndarray
            Each event's cluster: for a cohort, an array per sample.
        """
        self.fit(X, **options)  # type: ignore[arg-type]
        if not inputs.is_cohort(X):
            return self.labels_
        entries = Cohort.of(X).entries
        return [self.predict(entry.load(gates=self.needs_gates)) for entry in entries]

    def predict(self, X: Events) -> Labels:
        """Label the events of one sample `X`, which is prepared and aligned as in `fit`.

        Returns
        -------
        ndarray of shape (events,)
            Each event's place in `populations_`, or -1.
        """
        with using(self.n_jobs):
            return self._fitted().predict(self._sample(X))

    def assign(self, X: Events) -> ClusterResult:
        """As `predict`, and check how well the sample `X` fits the clusters.

        Returns
        -------
        ClusterResult
            The labels, with masks, counts and flags.
        """
        with using(self.n_jobs):
            return self._fitted().assign(self._sample(X))

    def describe(self) -> "pd.DataFrame":
        """What was found, as in `clusters.csv`.

        Returns
        -------
        DataFrame
            A row per cluster: its number, name, phenotype, percent of the clustered events and
            reasons for review, then each marker's median in the instrument's units.
        """
        return as_frame(self._fitted().rows())

    def with_names(self, names: Names) -> Self:
        """Name the clusters. Those with equal names become one population.

        Parameters
        ----------
        names
            A dict from cluster number to name, or a sheet with the columns `cluster` and `name`.
            A cluster that it leaves out keeps the name that it has.

        Returns
        -------
        Floptics
            A copy. Its clusters keep their numbers, so it can be named again.
        """
        model, named = self._fitted().with_names(names), copy.copy(self)
        named.model_, named.populations_, named._digest = model, list(model.populations), None
        if hasattr(self, "labels_"):
            named.labels_ = model.merged(self._clusters)
        return named

    @property
    def needs_gates(self) -> bool:
        """Whether each sample must bring its own gate for `within`."""
        return self._fitted().parent.needs_gates

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the model to `path`, without `labels_`. Only `overwrite` replaces another."""
        write_model(path, "clustering", self.state(), overwrite)

    def state(self) -> dict[str, Any]:
        """What a model file holds.

        @private
        """
        learned, settings = self._fitted().state(), self.get_params()
        del settings["n_jobs"]
        settings["markers"] = None if self.markers is None else self.preparation_.markers
        if not isinstance(self.random_state, int | np.integer):
            settings["random_state"] = None
        settings["method"] = "default" if self.eps_ is None else "paper"
        settings["within"] = self.model_.parent.name
        names = getattr(self, "feature_names_in_", None)
        return {
            "settings": settings,
            "columns": self.n_features_in_,
            "column_names": None if names is None else names.tolist(),
            **learned,
            "digest": self._digest,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """The inverse of `state`.

        @private
        """
        estimator = cls(**state["settings"])
        estimator._adopt(ClusterModel.from_state(state), state["columns"], state["column_names"])
        estimator._digest = state["digest"]
        return estimator

    def _adopt(self, model: ClusterModel, columns: int, names: Sequence[str] | None) -> None:
        for stale in "labels_", "_clusters", "feature_names_in_":
            vars(self).pop(stale, None)
        if names is not None:
            self.feature_names_in_ = np.array(names, object)
        self._digest: str | None = None
        grid, bins = model.grid, model.grid.bins
        self.model_, self.preparation_, self.n_features_in_ = model, model.preparation, columns
        self.n_clusters_, self.populations_ = len(model.names), list(model.populations)
        self.ordering_, self.predecessor_ = bins.ordering, bins.predecessor
        self.reachability_, self.core_distances_ = bins.reachability, bins.core_distances
        self.bin_counts_, self.bin_labels_ = bins.counts, bins.labels
        self.bin_centers_ = grid.centres
        self.eps_ = grid.eps if isinstance(grid, EqualWidthGrid) else None

    def _sample(self, X: Events) -> Sample:
        sample = inputs.one_sample(X)
        if not inputs.has_names(X) and len(sample.markers) != self.n_features_in_:
            raise DataError(
                f"X has {len(sample.markers)} features, but Floptics is expecting "
                f"{self.n_features_in_} features as input. Give the columns that it was fitted to."
            )
        return sample

    def _fitted(self) -> ClusterModel:
        if not hasattr(self, "model_"):
            raise self._not_fitted("This Floptics is not fitted yet. Call fit first.")
        return self.model_


_PARAMETERS = sorted(inspect.signature(Clusterer).parameters)
