"""Fitting a clustering, applying it, and storing it."""

import inspect
import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from cytosift._parallel.resources import using
from cytosift._util.arrays import Floats, Labels
from cytosift._util.sampling import checked_seed
from cytosift.clustering import inputs, pool
from cytosift.clustering.adaptive import AdaptiveGrid
from cytosift.clustering.paper import EqualWidthGrid
from cytosift.clustering.result import ClusterResult
from cytosift.cohort.cache import caching
from cytosift.cohort.cohort import Cohort
from cytosift.data.sample import Sample
from cytosift.errors import DataError, ModelError
from cytosift.persistence.models import write_model
from cytosift.prepare.preparation import Preparation, row_blocks
from cytosift.qc.value_range import ValueRange

Grid = AdaptiveGrid | EqualWidthGrid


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
        self.n_jobs = n_jobs
        self.random_state = random_state

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: vars(self)[name] for name in _PARAMETERS}

    def fit(self, X: Any, y: Any = None, *, client: Any = None, keep_going: bool = False) -> Self:
        """Find the clusters of one sample, or those that a cohort shares.

        Parameters
        ----------
        X
            An array of shape (events, markers), a DataFrame, an AnnData or a Sample; or a Cohort,
            a path, or a list of samples, which are read one at a time.
        y
            Ignored.
        client
            A Dask client over which to spread a cohort's files.
        keep_going
            Leave out a cohort's samples whose events cannot be used. `assign` says why.
        """
        settings = self.get_params()
        inputs.check_settings(settings)
        seed, several = checked_seed(self.random_state), inputs.is_cohort(X)
        with using(self.n_jobs, client), caching():
            if several:
                cohort = Cohort.of(X)
                headers = cohort.headers(gates=False)
            else:
                sample = inputs.one_sample(X)
                headers = [sample.header]
            paper = self.method == "paper"
            preparation = Preparation.plan(
                headers, self.markers, settings["transform"], paper=paper
            )
            if several:
                gathered = pool.gather(cohort, headers, preparation, seed, keep_going)
            else:
                gathered = pool.whole(preparation.apply(sample))
            grid, labels = self._fit_grid(gathered, seed)
        self._adopt(grid, preparation, gathered.scale, len(headers[0].markers))
        if not several:
            self.labels_ = labels
        return self

    def fit_predict(self, X: Any, y: Any = None, **options: Any) -> Labels | list[Labels]:
        """`fit`, and return each event's cluster: for a cohort, an array per sample."""
        self.fit(X, **options)
        return [*map(self.predict, Cohort.of(X))] if inputs.is_cohort(X) else self.labels_

    def predict(self, X: Any) -> Labels:
        """The cluster of each event of one sample, which is prepared as in `fit`."""
        return self.assign(X).labels

    def assign(self, X: Any) -> ClusterResult:
        """As `predict`, with the clusters as masks and as a table of counts too."""
        self._require_fit()
        sample = inputs.one_sample(X)
        if not inputs.has_names(X) and len(sample.markers) != self.n_features_in_:
            raise DataError(
                f"X has {len(sample.markers)} features, but Floptics is expecting "
                f"{self.n_features_in_} features as input. Give the columns that it was fitted to."
            )
        with using(self.n_jobs):
            labels = self._label(sample)
        names = tuple(f"cluster_{k}" for k in range(self.n_clusters_))
        return ClusterResult(sample.header, labels, names)

    def check_scale(self, sample: Sample) -> None:
        """Refuse a sample that is on another scale than those that were fitted."""
        self._require_fit()
        subsample = self.preparation_.apply(sample, pool.strided(len(sample.events)))
        self._scale.require(sample.header, self.preparation_, subsample)

    def label_prepared(self, events: Floats) -> Labels:
        """The clusters of events that have been through `preparation_`."""
        return self._grid.label(events)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the model, without `labels_`, for `cytosift.load`."""
        write_model(path, "clustering", self.state(), overwrite)

    def state(self) -> dict[str, Any]:
        """What a model file holds."""
        self._require_fit()
        settings = self.get_params()
        del settings["n_jobs"]
        settings["markers"] = None if self.markers is None else self.preparation_.markers
        if not isinstance(self.random_state, int | np.integer):
            settings["random_state"] = None
        return {
            "settings": settings | {"method": "default" if self.eps_ is None else "paper"},
            "columns": self.n_features_in_,
            "preparation": self.preparation_.state(),
            "scale": self._scale.state(),
            "grid": self._grid.state(),
            "digest": self._digest,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """The inverse of `state`."""
        model = cls(**state["settings"])
        preparation = Preparation.from_state(state["preparation"])
        scale, n_markers = ValueRange.from_state(state["scale"]), len(preparation.markers)
        if scale.size.shape != (n_markers,):
            raise ValueError("its scale does not fit its markers")
        kind = EqualWidthGrid if model.method == "paper" else AdaptiveGrid
        grid = kind.from_state(state["grid"], n_markers)
        model._adopt(grid, preparation, scale, int(state["columns"]))
        model._digest = state["digest"]
        return model

    def _fit_grid(self, gathered: pool.PooledEvents, seed: int) -> tuple[Grid, Labels]:
        given = gathered.events, gathered.weights, self.n_clusters
        grid: Grid
        if self.method == "paper":
            grid, labels = EqualWidthGrid.fit(
                *given, steps=self.bins, min_pts=self.min_pts, eps=self.eps, weighted=self.weighted
            )
        else:
            grid, labels = AdaptiveGrid.fit(*given, seed)
        found = grid.bins.labels.max() + 1
        if self.n_clusters and found < self.n_clusters:
            raise DataError(
                f"n_clusters is {self.n_clusters}, but the events (n_samples={len(labels)}) can be "
                f"parted into only {found}. Ask for fewer."
            )
        return grid, labels

    def _adopt(self, grid: Grid, preparation: Preparation, scale: ValueRange, columns: int) -> None:
        self.__dict__.pop("labels_", None)
        self._digest: str | None = None
        self._grid, self._scale, bins = grid, scale, grid.bins
        self.preparation_, self.n_features_in_ = preparation, columns
        self.n_clusters_ = int(bins.labels.max()) + 1
        self.ordering_, self.predecessor_ = bins.ordering, bins.predecessor
        self.reachability_, self.core_distances_ = bins.reachability, bins.core_distances
        self.bin_counts_, self.bin_labels_ = bins.counts, bins.labels
        self.bin_centers_ = grid.centres
        self.eps_ = grid.eps if isinstance(grid, EqualWidthGrid) else None

    def _label(self, sample: Sample) -> Labels:
        self.check_scale(sample)
        labels = np.empty(len(sample.events), np.int32)
        for rows in row_blocks(sample):
            labels[rows] = self.label_prepared(self.preparation_.apply(sample, rows))
        return labels

    def _require_fit(self) -> None:
        if not hasattr(self, "preparation_"):
            raise self._not_fitted("This Floptics is not fitted yet. Call fit first.")


_PARAMETERS = sorted(inspect.signature(Clusterer).parameters)
