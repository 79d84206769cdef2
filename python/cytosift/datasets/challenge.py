"""A seeded simulation with the design of the FlowCAP-III rare-cell challenge.

It has 405 samples of an intracellular cytokine assay: 15 labs, 3 donors, 3 conditions and
3 replicates. None of the challenge's own data is in it. Gates are drawn on the measured values,
as a person would draw them: each lab has its habits, and each sample a little jitter.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.random import Generator

from cytosift._util.arrays import Doubles, Floats, Indices, Mask
from cytosift.data.sample import Sample
from cytosift.errors import SettingError

MARKERS = ("SSC", "CD3", "CD4", "CD8", "IFNg", "IL2")
POPULATIONS = ("CD4_cytokine", "CD8_cytokine")
CONDITIONS = ("unstimulated", "both", "cd8_only")
N_SAMPLES, N_TRAIN, MEAN_EVENTS = 405, 202, 280_000
COFACTOR = 100
"""The gates are drawn on arcsinh(value / COFACTOR)."""

_GAIN_DRIFT = 0.10  # sd of a sample's log gain
_GATE_JITTER = 0.09  # sd of a sample's gate placement, in arcsinh units
_SECRETION = 5.9  # mean log brightness of a secreting cell
_GATE_MARGIN = 0.48  # height of the cytokine gate above the negative cloud, in arcsinh units
_CD8_CLOSER = 0.17  # the CD8 gate sits this much closer to the cloud

# Per kind of cell: its share, then the mean and sd of its log intensity in each marker.
_KINDS = (
    (0.36, (8.6, 8.3, 8.0, 3.6, 3.7, 3.7), (0.20, 0.33, 0.25, 0.6, 0.45, 0.45)),  # CD4 T
    (0.21, (8.6, 8.1, 3.6, 8.6, 3.7, 3.7), (0.20, 0.35, 0.6, 0.42, 0.45, 0.45)),  # CD8 T
    (0.03, (8.6, 8.4, 3.6, 4.6, 3.7, 3.7), (0.22, 0.40, 0.6, 1.0, 0.45, 0.45)),  # CD4- CD8- T
    (0.12, (8.5, 3.8, 3.6, 3.6, 3.7, 3.7), (0.22, 0.60, 0.6, 0.6, 0.45, 0.45)),  # B
    (0.11, (8.7, 3.8, 3.6, 5.6, 3.9, 3.7), (0.22, 0.60, 0.6, 1.1, 0.50, 0.45)),  # NK
    (0.12, (9.9, 5.0, 6.6, 4.8, 5.0, 5.0), (0.28, 0.50, 0.4, 0.5, 0.45, 0.45)),  # monocyte
    (0.045, (7.2, 3.8, 3.8, 3.8, 3.6, 3.6), (0.60, 0.90, 0.9, 0.9, 0.70, 0.70)),  # debris
    (0.005, (9.5, 6.3, 6.0, 6.0, 5.8, 5.8), (0.45, 0.45, 0.45, 0.45, 0.4, 0.4)),  # autofluorescent
)
_SHARE, _MEAN, _SD = (np.array(column, np.float32) for column in zip(*_KINDS, strict=True))
_CD4, _CD8, _DOUBLE_NEGATIVE, _NK, _AUTOFLUORESCENT = 0, 1, 2, 4, 7
# Per condition, the share of all cells that are secreting CD4 and secreting CD8 cells.
_RESPONSE = np.array([(0.00004, 0.00004), (0.0011, 0.0012), (0.00004, 0.0017)])
# Per population, the columns of its own co-receptor and of the other one.
_CORECEPTORS = ((2, 3), (3, 2))


@dataclass(frozen=True)
class _Instrument:
    spill: Doubles
    gain: Doubles
    offset: Floats
    spread: Floats
    noise: Floats

    def measure(self, rng: Generator, kind: Indices, secreting: Mask, drift: Doubles) -> Floats:
        shape = (len(kind), len(MARKERS))
        log = _MEAN[kind] + _SD[kind] * self.spread * rng.standard_normal(shape, np.float32)
        size_sd = np.where(kind == _AUTOFLUORESCENT, 0.9, 0.1).astype(np.float32)
        size = rng.standard_normal(len(kind), np.float32) * size_sd
        values: Floats = np.exp(log + size[:, None])
        rows = np.flatnonzero(secreting)
        level = rng.normal(_SECRETION, 1.0, len(rows))  # a smear upwards from the negative cloud
        cd4 = kind[rows] == _CD4
        values[rows, 4] += np.exp(level - np.where(cd4, 0.3, 0.45) + rng.normal(0, 0.4, len(rows)))
        values[rows, 5] += np.exp(level - np.where(cd4, 0.4, 2.2) + rng.normal(0, 0.7, len(rows)))
        # Activation dims CD3, CD4 and CD8.
        values[rows, 1:4] *= np.exp(rng.normal(-0.3, 0.2, (len(rows), 3)))
        values = values @ (self.spill * (self.gain * np.exp(drift))).astype(np.float32)
        values += self.noise * rng.standard_normal(shape, np.float32) + self.offset
        return np.minimum(values, np.float32(262_143))


@dataclass(frozen=True)
class _Analyst:
    """Per population, the limits on SSC, CD3, both co-receptors, IFNg and IL2; and their slant."""

    limits: Doubles
    slant: float

    def gate(self, events: Floats, drift: Doubles, jitter: Doubles) -> dict[str, Mask]:
        z = np.arcsinh(events / COFACTOR)
        gates, taken = {}, np.zeros(len(z), bool)
        for p, (own, other) in enumerate(_CORECEPTORS):
            limit = self.limits[p] + drift[[0, 1, own, other, 4, 5]] + jitter[p]
            tilt = self.slant * (z[:, own] - limit[2] - 1)
            positive = z[:, 4] > limit[4] + tilt
            if p == _CD4:
                positive |= z[:, 5] > limit[5] + tilt
            t_cell = (z[:, 0] < limit[0]) & (z[:, 1] > limit[1])
            single_positive = (z[:, own] > limit[2]) & (z[:, other] < limit[3])
            gates[POPULATIONS[p]] = taken = t_cell & single_positive & positive & ~taken
        return gates


def _rng(seed: int, *key: int) -> Generator:
    return np.random.default_rng([seed, *key])


@lru_cache(maxsize=64)
def _lab(seed: int, number: int) -> tuple[_Instrument, _Analyst]:
    rng = _rng(seed, 0, number)
    spill = np.eye(6)
    spill[1:, 1:] += (1 - np.eye(5)) * rng.normal(0.002, 0.004, (5, 5))  # compensation error
    instrument = _Instrument(
        spill=spill,
        gain=np.exp(rng.normal(0, 0.26, 6)),
        offset=rng.normal(0, 15, 6).astype(np.float32),
        spread=np.exp(rng.normal(0, 0.08, 6)).astype(np.float32),
        noise=(35 * np.exp(rng.normal(0, 0.2, 6))).astype(np.float32),
    )
    kind = np.repeat([_CD4, _CD8], 20_000)
    resting = instrument.measure(rng, kind, np.zeros(len(kind), bool), np.zeros(6))
    control = np.arcsinh(resting / COFACTOR)
    margin = rng.normal(_GATE_MARGIN, 0.12)
    limits = []
    for parent, (own, other) in enumerate(_CORECEPTORS):
        z = control[kind == parent]
        mid, sd, top = np.median(z, 0), z.std(0), np.quantile(z, 0.999, axis=0)
        limits.append(
            [
                mid[0] + rng.normal(2.8, 0.4) * sd[0],
                mid[1] - rng.normal(3.3, 0.4) * sd[1],
                mid[own] - rng.normal(3.6, 0.5) * sd[own],
                top[other] + rng.normal(0.4, 0.2),
                top[4] + margin - (_CD8_CLOSER if parent == _CD8 else 0) + rng.normal(0, 0.06),
                top[5] + margin + rng.normal(0, 0.06),
            ]
        )
    return instrument, _Analyst(np.array(limits), rng.normal(0, 0.12))


def challenge_metadata(index: int, seed: int = 0) -> dict[str, Any]:
    """Describe one sample of the challenge, without drawing its events.

    Parameters
    ----------
    index, seed
        As for `challenge_sample`.

    Returns
    -------
    dict
        Its lab, donor, condition and replicate, and whether it is for training.

    Examples
    --------
    >>> challenge_metadata(3)["condition"]
    'both'
    """
    if not 0 <= index < N_SAMPLES:
        raise SettingError(f"The challenge has samples 0 to {N_SAMPLES - 1}, not {index}.")
    return {
        "lab": index // 27,
        "donor": index // 9 % 3,
        "condition": CONDITIONS[index // 3 % 3],
        "replicate": index % 3,
        "train": bool(_rng(seed, 1).permutation(N_SAMPLES)[index] < N_TRAIN),
    }


def challenge_sample(index: int, seed: int = 0, events: int | None = None) -> Sample:
    """Simulate one gated sample of the challenge.

    Parameters
    ----------
    index
        From 0 to 404.
    seed
        Another seed gives other labs, donors and cells.
    events
        How many to draw. By default it varies around 280,000.

    Returns
    -------
    Sample
        Its values are on the instrument's linear scale: estimators need ``transform=100``.

    Examples
    --------
    >>> list(challenge_sample(3, events=1_000).gates)
    ['CD4_cytokine', 'CD8_cytokine']
    """
    metadata = challenge_metadata(index, seed)
    instrument, analyst = _lab(seed, metadata["lab"])
    rng, donor = _rng(seed, 2, index), _rng(seed, 3, metadata["donor"])
    usual = int(MEAN_EVENTS * rng.lognormal(-(0.3**2) / 2, 0.3))
    count = usual if events is None else events
    share = _SHARE * donor.lognormal(0, 0.2, len(_SHARE)) * rng.lognormal(0, 0.08, len(_SHARE))
    share /= share.sum()
    responds = rng.random() >= 0.25 or metadata["condition"] != "both"
    response = _RESPONSE[CONDITIONS.index(metadata["condition"]) if responds else 0]
    response = response * rng.lognormal(-0.03, 0.25, 2)
    drift = rng.normal(0, _GAIN_DRIFT, 6)
    jitter = rng.normal(0, _GATE_JITTER, (2, 6))

    kind = rng.choice(len(share), count, p=share)
    rate = np.zeros(len(share))
    rate[[_CD4, _CD8]] = response / share[[_CD4, _CD8]]
    rate[[_DOUBLE_NEGATIVE, _NK]] = 0.3 * rate[_CD8]  # bystanders that secrete but are not wanted
    values = instrument.measure(rng, kind, rng.random(count) < rate[kind], drift)
    gates = analyst.gate(values, drift, jitter)
    return Sample(values, markers=MARKERS, gates=gates, name=f"sim{index:03}", metadata=metadata)
