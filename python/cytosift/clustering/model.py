"""What a clustering has learned, and its way from a sample's events to their labels."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cytosift._util.arrays import Doubles, Floats, Indices, Labels
from cytosift.clustering import alignment
from cytosift.clustering.adaptive import AdaptiveGrid
from cytosift.clustering.alignment import Reference
from cytosift.clustering.bins import NOISE
from cytosift.clustering.inputs import in_file_order
from cytosift.clustering.names import Names, numbered, renamed
from cytosift.clustering.paper import EqualWidthGrid
from cytosift.clustering.phenotypes import Profiles, resampled
from cytosift.clustering.pool import Pool, prepared, prepared_blocks, strided
from cytosift.clustering.result import ClusterResult
from cytosift.clustering.review import cluster_flags, crowding_flags, misfit_flags
from cytosift.clustering.within import Parent
from cytosift.data.sample import Sample
from cytosift.errors import DataError, note
from cytosift.io.tables.results import with_metadata
from cytosift.prepare.preparation import Preparation, row_blocks
from cytosift.qc.flags import Flag, compensation_flags
from cytosift.qc.value_range import ValueRange

Grid = AdaptiveGrid | EqualWidthGrid

_REVIEWED_EVENTS, _FEWEST_IN_PARENT = 2_000, 64


@dataclass(frozen=True, eq=False)
class ClusterModel:
    """`names` and `flags` have an entry per cluster. Clusters of one name are a population."""

    preparation: Preparation
    scale: ValueRange
    parent: Parent
    reference: Reference | None
    grid: Grid
    profiles: Profiles
    names: tuple[str, ...]
    flags: tuple[Flag | None, ...]

    @classmethod
    def fit(
        cls,
        pool: Pool,
        preparation: Preparation,
        parent: Parent,
        settings: Mapping[str, Any],
        seed: int,
    ) -> tuple["ClusterModel", Labels]:
        """The model, and the cluster of each event of the pool."""
        grid: Grid
        wanted, paper = settings["n_clusters"], settings["method"] == "paper"
        if paper:
            own = {name: settings[name] for name in ("min_pts", "eps", "weighted")}
            grid, found = EqualWidthGrid.fit(pool, wanted, steps=settings["bins"], **own)
        else:
            grid, found = AdaptiveGrid.fit(pool, wanted, seed)
        count = int(grid.bins.labels.max()) + 1
        if wanted and count < wanted:
            text = f"n_clusters is {wanted}, but the events (n_samples={len(found.labels)}) can be "
            text += f"split into only {count}."
            if not paper:
                raise DataError(f"{text} Ask for fewer.")
            note(f"{text} Try another bins, min_pts or eps.")
        rows = resampled(found.rows, found.weights, found.labels[found.rows])
        profiles = Profiles.of(pool.events, pool.measured, rows)
        flags = tuple(cluster_flags(pool, found.labels, count))
        parts = preparation, pool.scale, parent, pool.reference, grid, profiles
        return cls(*parts, numbered(count), flags), found.labels

    @cached_property
    def populations(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.names))

    @cached_property
    def sizes(self) -> Doubles:
        """The events that each cluster was fitted to."""
        bins = self.grid.bins
        return np.bincount(bins.labels + 1, bins.counts)[1:].astype(np.float64)

    @property
    def percents(self) -> Doubles:
        percents: Doubles = 100 * self.sizes / max(self.grid.bins.counts.sum(), 1)
        return percents

    @cached_property
    def phenotypes(self) -> list[str]:
        return self.profiles.phenotypes(self.sizes, self.preparation)

    @property
    def medians(self) -> Doubles:
        """(clusters, markers), in the instrument's units."""
        columns = enumerate(self.profiles.medians.T)
        return np.column_stack([self.preparation.to_instrument(*column) for column in columns])

    def rows(self) -> list[dict[str, Any]]:
        """A row of `clusters.csv` per cluster."""
        rows, percents = [], self.percents
        for k, medians in enumerate(self.medians.tolist()):
            name, flag = self.names[k], self.flags[k]
            row = {"cluster": k, "name": name, "phenotype": self.phenotypes[k]}
            row |= {"percent": float(f"{percents[k]:.4g}"), "review": flag.text if flag else ""}
            rounded = (float(f"{median:.4g}") for median in medians)
            rows.append(
                with_metadata(row, dict(zip(self.preparation.markers, rounded, strict=True)))
            )
        return rows

    def with_names(self, names: Names) -> "ClusterModel":
        return replace(self, names=renamed(self.names, self.phenotypes, names))

    def merged(self, clusters: Labels) -> Labels:
        """Cluster numbers as places in `populations`."""
        if len(self.populations) == len(self.names):
            return clusters
        places = [*map(self.populations.index, self.names), NOISE]
        return np.array(places, np.int32)[clusters]

    def predict(self, sample: Sample) -> Labels:
        rows = self.parent.rows(sample)
        return in_file_order(self.merged(self.clusters(sample, rows)[0]), rows, sample)

    def assign(self, sample: Sample) -> ClusterResult:
        rows = self.parent.rows(sample)
        clusters, moves = self.clusters(sample, rows)
        labels = in_file_order(self.merged(clusters), rows, sample)
        some = _some(sample, rows, _REVIEWED_EVENTS)
        events = prepared(sample, self.preparation, some)
        common = compensation_flags(sample.header, self.preparation)
        misfits: list[list[Flag]] = [[] for _ in self.populations]
        if isinstance(self.grid, AdaptiveGrid) and len(events):
            bins, scores = self.grid.nearest_bins(self.aligned(events, moves))
            common += crowding_flags(bins, self.grid.bins.counts)
            misfits = misfit_flags(scores, labels[some], len(misfits))
        flags = {name: own + common for name, own in zip(self.populations, misfits, strict=True)}
        if any(self.flags):
            counts = np.bincount(clusters + 1, minlength=len(self.names) + 1)[1:]
            percents = 100 * counts / max(len(clusters), 1)
            # A cluster's flag goes to the samples that it follows. Merging it answers the flag.
            for k in np.flatnonzero(percents > self.percents / 2):
                if (flag := self.flags[k]) and self.names.count(self.names[k]) == 1:
                    flags[self.names[k]].append(flag)
        size = len(clusters)
        return ClusterResult(sample.header, labels, self.populations, flags, self.parent.name, size)

    def clusters(self, sample: Sample, rows: Indices | None) -> tuple[Labels, Floats | None]:
        """The cluster of each of the parent's `rows`, and the moves that align the sample."""
        self._check_scale(sample, rows)
        clusters, moves = np.empty(len(sample.events if rows is None else rows), np.int32), None
        blocks = prepared_blocks(self.preparation, sample, rows)
        if self.reference and len(clusters):
            # Aligning takes a pass of its own. A large file is prepared twice, and never held.
            first = prepared_blocks(self.preparation, sample, rows)
            if len(row_blocks(sample)) == 1:
                first, blocks = itertools.tee(first)
            some = alignment.subsample((events for _, events in first), len(clusters))
            moves = self.reference.moves(some)
        for block, events in blocks:
            self.grid.label(self.aligned(events, moves), clusters[block])
        return clusters, moves

    def aligned(self, events: Floats, moves: Floats | None) -> Floats:
        if self.reference is None or moves is None or not moves.any():
            return events
        return self.reference.warp(events.copy(), moves)

    def _check_scale(self, sample: Sample, rows: Indices | None) -> None:
        """Refuse a sample that is on another scale than those that were fitted."""
        some = strided(len(sample.events if rows is None else rows))
        # A few events of one population say nothing of the scale.
        if rows is None or len(rows) >= _FEWEST_IN_PARENT:
            events = self.preparation.apply(sample, some if rows is None else rows[some])
            self.scale.require(sample.header, self.preparation, events)

    def state(self) -> dict[str, Any]:
        return {
            "preparation": self.preparation.state(),
            "scale": self.scale.state(),
            "gating": self.parent.gating and self.parent.gating.state(),
            "reference": self.reference and self.reference.state(),
            "grid": self.grid.state(),
            "profiles": self.profiles.state(),
            "names": self.names,
            "flags": [flag and {"kind": flag.kind, "text": flag.text} for flag in self.flags],
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "ClusterModel":
        preparation = Preparation.from_state(state["preparation"])
        scale, n_markers = ValueRange.from_state(state["scale"]), len(preparation.markers)
        kind = EqualWidthGrid if state["settings"]["method"] == "paper" else AdaptiveGrid
        grid = kind.from_state(state["grid"], n_markers)
        count = int(grid.bins.labels.max()) + 1
        flags = tuple(flag and Flag(**flag) for flag in state["flags"])
        if scale.size.shape != (n_markers,) or not len(state["names"]) == len(flags) == count:
            raise ValueError("its parts do not fit together")
        if state["profiles"] is None:
            profiles = Profiles.of_bins(grid.centres, grid.bins)
        else:
            profiles = Profiles.from_state(state["profiles"], (count, n_markers))
        parent = Parent.from_state(state["settings"]["within"], state["gating"])
        reference = state["reference"] and Reference.from_state(state["reference"], n_markers)
        return cls(
            preparation, scale, parent, reference, grid, profiles, tuple(state["names"]), flags
        )


def _some(sample: Sample, rows: Indices | None, size: int) -> Indices:
    """Evenly spread among `rows`, or among all."""
    if rows is None:
        return np.arange(*strided(len(sample.events), size).indices(len(sample.events)))
    return rows[strided(len(rows), size)]
