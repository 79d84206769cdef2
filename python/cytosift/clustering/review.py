"""Flags for clusters that follow a sample or a batch, and for samples that fit no cluster."""

from collections.abc import Iterator, Sequence

import numpy as np

from cytosift._util.arrays import Doubles, Floats, Indices, Labels, Mask
from cytosift._util.names import Metadata, listing, population_key
from cytosift.clustering.pool import Pool
from cytosift.data.header import Header
from cytosift.qc.flags import Flag

# A cluster follows a group that holds this share of it, and this many times the others' frequency.
_MOST, _FOLD = 0.9, 10
_NEARLY_ALL, _FEWEST_EVENTS = 0.98, 20
_MOST_COLUMNS = 50
# An event fits no cluster at this many times the squared distance that makes it an outlier.
_FAR = 2.0
# A bin is crowded at this many times its usual share, and a sample if such bins hold this much.
_CROWDED, _CROWDED_SHARE = 20, 0.5
_SAMPLE_SHARE, _CLUSTER_SHARE = 0.1, 0.1


def cluster_flags(pool: Pool, labels: Labels, clusters: int) -> list[Flag | None]:
    """For each cluster, the samples that it follows. `labels` are those of the pool's events."""
    samples = len(pool.headers)
    if pool.sources is None or samples < 2:
        return [None] * clusters
    cells = (labels.astype(np.int64) + 1) * samples + pool.sources
    counts = np.bincount(cells, pool.weights, (clusters + 1) * samples).reshape(-1, samples)
    totals = counts.sum(axis=0)
    columns = list(_columns(pool.headers))
    names = [header.name for header in pool.headers]
    return [
        _follows(own, totals, names, columns) if drawn >= _FEWEST_EVENTS else None
        for own, drawn in zip(counts[1:], np.bincount(labels + 1)[1:], strict=True)
    ]


def misfit_flags(scores: Floats, labels: Labels, populations: int) -> list[list[Flag]]:
    """For each population, from the outlier scores and the labels of some of a sample's events."""
    far = scores > _FAR
    if far.sum() >= max(_SAMPLE_SHARE * len(far), _FEWEST_EVENTS):
        text = f"{far.mean():.0%} of this sample's events fit no cluster"
        return [[Flag("fits_no_cluster", text)] for _ in range(populations)]
    sizes, misfits = (np.bincount(some, minlength=populations) for some in (labels, labels[far]))
    return [
        [Flag("fits_no_cluster", f"{n / size:.0%} of these events are unlike the cluster")]
        if n >= max(_CLUSTER_SHARE * size, _FEWEST_EVENTS)
        else []
        for n, size in zip(misfits, sizes, strict=True)
    ]


def crowding_flags(bins: Indices, fitted: Indices) -> list[Flag]:
    """From the bins of some of a sample's events, and the fitted events in each bin.

    Beads may lie where a few cells do, but they crowd into a few bins as no cells would.
    """
    counts, usual = np.bincount(bins, minlength=len(fitted)), fitted / max(fitted.sum(), 1)
    crowded = (counts > _CROWDED * usual * len(bins)) & (counts >= _FEWEST_EVENTS)
    share = counts[crowded].sum() / len(bins)
    if share < _CROWDED_SHARE:
        return []
    text = f"{share:.0%} of this sample's events lie where only {usual[crowded].sum():.2%} of the"
    return [Flag("fits_no_cluster", f"{text} clustered events do")]


def _columns(headers: Sequence[Header]) -> Iterator[tuple[list[str], Indices]]:
    """For each metadata column that groups the samples: the groups' names, and each's group."""
    columns = {str(key).casefold(): key for header in headers for key in header.metadata}
    for column in list(columns.values())[:_MOST_COLUMNS]:
        values = [str(Metadata(header.metadata).get(column, "")) for header in headers]
        keys = [population_key(value) for value in values]
        _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        if 1 < len(firsts) < len(headers):
            yield [f"{column} {values[i] or '(blank)'}" for i in firsts], groups


def _follows(
    counts: Doubles,
    totals: Doubles,
    names: Sequence[str],
    columns: Sequence[tuple[list[str], Indices]],
) -> Flag | None:
    """From a cluster's events in each sample, and each sample's events in all."""
    shares, frequencies, samples = counts / counts.sum(), counts / totals, len(counts)

    def holds_it(members: Mask) -> bool:
        if shares[members].sum() < _MOST or 3 * members.sum() > 2 * samples:
            return False
        return bool(frequencies[members].mean() > _FOLD * frequencies[~members].mean())

    order = np.argsort(-shares, kind="stable")
    if holds_it(np.arange(samples) == order[0]):
        text = f"{shares[order[0]]:.0%} of this cluster is from {names[order[0]]}"
        return Flag("follows_sample", text)
    groups = []
    for group_names, group_of in columns:
        top = int(np.bincount(group_of, shares).argmax())
        if holds_it(members := group_of == top):
            groups.append((members.sum(), -shares[members].sum(), group_names[top]))
    if groups:
        _, share, name = min(groups)
        return Flag("follows_batch", f"{-share:.0%} of this cluster is from {name}")
    # Files often come with no record of their batch.
    few = np.isin(
        np.arange(samples), order[: np.searchsorted(shares[order].cumsum(), _NEARLY_ALL) + 1]
    )
    if 2 * few.sum() <= samples and holds_it(few):
        some = listing((names[i] for i in np.flatnonzero(few).tolist()), 3)
        text = f"{shares[few].sum():.0%} of this cluster is from {few.sum()} of {samples} samples"
        return Flag("follows_batch", f"{text}: {some}")
    return None
