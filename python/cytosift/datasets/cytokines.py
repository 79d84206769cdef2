"""A seeded simulation of an intracellular cytokine assay, with three tubes per donor.

Each donor is measured on another day, with other gains, spread and errors of compensation.
Activated T cells lose CD3, CD4 and CD8. Dead cells and doublets pass for secreting cells, and so
do the events of a stretch in which the flow is disturbed.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from cytosift._util.arrays import Doubles, Floats, Indices, Mask
from cytosift.data.header import Header
from cytosift.data.sample import Sample
from cytosift.datasets import cytokine_panel as panel
from cytosift.errors import SettingError

TUBES = ("control", "peptide", "SEB")
LINEAGES = ("CD4", "CD8")
EVENTS = 200_000

# Per kind of cell: its share, then the median and the log sd of FSC, SSC, viability, CD3, CD4 and
# CD8, and the median of its autofluorescence in the cytokines' detectors.
_KINDS = (
    (0.36, (70e3, 25e3, 120, 9000, 7000, 40), (0.11, 0.2, 0.5, 0.3, 0.22, 0.6), 90),  # CD4 T
    (0.22, (72e3, 27e3, 120, 7500, 40, 14e3), (0.11, 0.2, 0.5, 0.32, 0.6, 0.4), 90),  # CD8 T
    (0.03, (72e3, 27e3, 120, 10e3, 40, 120), (0.11, 0.2, 0.5, 0.4, 0.6, 1.0), 90),  # other T
    (0.08, (66e3, 23e3, 120, 50, 40, 40), (0.11, 0.2, 0.5, 0.6, 0.6, 0.6), 90),  # B
    (0.08, (76e3, 31e3, 130, 50, 40, 350), (0.11, 0.2, 0.5, 0.6, 0.6, 1.1), 100),  # NK
    (0.10, (125e3, 90e3, 350, 200, 1300, 150), (0.13, 0.25, 0.4, 0.5, 0.4, 0.5), 340),  # monocyte
    (0.08, (52e3, 36e3, 12e3, 3000, 1500, 700), (0.2, 0.3, 0.5, 0.8, 0.9, 0.9), 700),  # dead
    (0.05, (20e3, 9e3, 100, 50, 40, 40), (0.35, 0.6, 0.9, 0.9, 0.9, 0.9), 60),  # debris
)
_SHARE, _MEDIAN, _SD, _AUTOFLUORESCENCE = (
    np.array(c, np.float32) for c in zip(*_KINDS, strict=True)
)
_LOG_MEDIAN = np.log(np.column_stack([_MEDIAN, *[_AUTOFLUORESCENCE] * 3]))
_LOG_SD = np.column_stack([_SD, np.full((len(_KINDS), 3), 0.45, np.float32)])
_RECEPTORS, _CYTOKINES = slice(3, 6), slice(6, 9)
# The chance that an activated CD4 or CD8 cell makes IFNg, IL2 and TNFa, and their brightness.
_MAKES = np.array([(0.6, 0.55, 0.75), (0.9, 0.2, 0.6)])
_SECRETED = np.log([4000, 2000, 3000])
_DOUBLETS, _DISTURBED_TUBES = 0.03, 0.15


class SimulatedTube(NamedTuple):
    """A simulated sample, and the truth about it.

    Attributes
    ----------
    sample
        Uncompensated, with its spillover matrix and with gates placed for its donor.
    cells
        The masks "CD4" and "CD8", of live single cells of each lineage, and "secreting".
    responses
        Per lineage, the percent of its cells that the stimulus activates, beyond the background.

    Examples
    --------
    >>> cytokine_tube(1, "control", events=1_000).responses
    {'CD4': 0.0, 'CD8': 0.0}
    """

    sample: Sample
    cells: dict[str, Mask]
    responses: dict[str, float]


class _Donor(NamedTuple):
    """Rates are shares of the CD4 and of the CD8 cells."""

    shares: Doubles
    background: Doubles
    rates: dict[str, Doubles]
    gains: Doubles
    noise: Doubles
    spillover: Doubles


def cytokine_tube(donor: int, tube: str, seed: int = 0, events: int = EVENTS) -> SimulatedTube:
    """Simulate one tube of a cytokine assay.

    Six in ten donors respond to the peptide in each lineage, with 0.02% to 1% of its cells.

    Parameters
    ----------
    donor
        A number from 1 up.
    tube
        "control", "peptide", or the positive control "SEB".
    seed
        Another seed gives other donors.
    events
        How many to draw.

    Returns
    -------
    SimulatedTube
        The sample with its gates, and the truth.

    Examples
    --------
    >>> sample = cytokine_tube(1, "peptide", events=5_000).sample
    >>> sample.name, list(sample.gate_tree)[:4]
    ('D01_peptide', ['Time', 'Singlets', 'Live', 'Lymphocytes'])
    """
    if tube not in TUBES or donor < 1 or events < 1:
        raise SettingError(
            f"Give a donor from 1 up, one of the tubes {', '.join(TUBES)}, and at least one event."
        )
    own, rng = _donor(seed, donor), np.random.default_rng([seed, donor, 2, TUBES.index(tube)])
    shares = own.shares * rng.lognormal(0, 0.03, len(_KINDS))
    kinds = rng.choice(len(_KINDS), events, p=shares / shares.sum())
    rates = np.zeros(len(_KINDS))
    rates[:2] = own.background + own.rates[tube]
    secreting = rng.random(events) < rates[kinds]
    light = _light(rng, kinds, secreting)
    if tube == "SEB":
        # A superantigen also dims the bystanders' CD3, and lifts their cytokines a little.
        light[kinds < 3] *= np.array([1, 1, 1, 0.75, 0.9, 0.9, 1.2, 1.15, 1.25])
    height, doublets = _join_doublets(rng, light)
    seconds, disturbed, steady = _flow(rng, events)
    light[disturbed, 2:] *= rng.lognormal(0.3, 0.7, (np.count_nonzero(disturbed), 1))
    gains = own.gains * rng.lognormal(0, 0.03, len(own.gains))
    values = _measure(rng, light, own, gains)
    table = np.column_stack([seconds / panel.TIME_STEP, values[:, 0], height * gains[0]])
    table = np.minimum(np.hstack([table, values[:, 1:]], dtype=np.float32), panel.TOP - 1)

    tree = panel.gate_tree(own.gains, _cytokine_thresholds(seed, donor), steady)
    header = Header(
        f"D{donor:02}_{tube}",
        panel.DETECTORS,
        panel.MARKERS,
        events,
        keywords=panel.KEYWORDS,
        metadata={"donor": f"D{donor:02}", "stimulation": tube},
        raw=True,
        spillover=panel.SPILLOVER,
        gate_tree=tree,
    )
    sample = Sample.from_header(header, table)
    sample.gates = tree.apply(sample)
    cells = {name: (kinds == k) & ~doublets for k, name in enumerate(LINEAGES)}
    responses = dict(zip(LINEAGES, (100 * own.rates[tube]).tolist(), strict=True))
    return SimulatedTube(sample, cells | {"secreting": secreting}, responses)


@lru_cache(256)
def _donor(seed: int, number: int) -> _Donor:
    rng = np.random.default_rng([seed, number, 0])
    shares = _SHARE * rng.lognormal(0, 0.25, len(_KINDS))
    peptide = np.exp(rng.uniform(np.log(2e-4), np.log(1e-2), 2)) * (rng.random(2) < 0.6)
    dyes = len(panel.SPILLOVER.channels)
    return _Donor(
        shares=shares / shares.sum(),
        background=1e-4 * rng.lognormal(0, 0.6, 2),
        rates={"control": np.zeros(2), "peptide": peptide, "SEB": rng.uniform(0.03, 0.15, 2)},
        gains=rng.lognormal(0, [0.07, 0.1, *[0.3] * dyes]),
        noise=35 * rng.lognormal(0, 0.15, dyes),
        spillover=panel.SPILLOVER.matrix + (1 - np.eye(dyes)) * rng.normal(0, 0.002, (dyes, dyes)),
    )


@lru_cache(256)
def _cytokine_thresholds(seed: int, number: int) -> Doubles:
    """Per lineage and cytokine, a little above the donor's resting cells, as a person puts them."""
    rng, donor = np.random.default_rng([seed, number, 1]), _donor(seed, number)
    kinds = np.repeat([0, 1], 10_000)
    resting = _measure(rng, _light(rng, kinds, np.zeros(len(kinds), bool)), donor, donor.gains)
    compensated = resting[:, 2:] @ np.linalg.inv(panel.SPILLOVER.matrix)
    tops = np.quantile(compensated[:, -3:].reshape(2, -1, 3), 0.999, axis=1)
    thresholds: Doubles = tops * rng.lognormal(0.55, 0.08, tops.shape)
    return thresholds


def _light(rng: Generator, kinds: Indices, secreting: Mask) -> Floats:
    """What each cell scatters and emits."""
    shape = len(kinds), _LOG_SD.shape[1]
    size = 0.06 * rng.standard_normal((len(kinds), 1), np.float32)
    light: Floats = np.exp(
        _LOG_MEDIAN[kinds] + _LOG_SD[kinds] * rng.standard_normal(shape, np.float32) + size
    )
    rows = np.flatnonzero(secreting)
    makes = rng.random((len(rows), 3)) < _MAKES[kinds[rows]]
    makes[~makes.any(1), 0] = True
    # The cells that secrete most have lost most of their receptors.
    strength = rng.normal(0, 0.8, (len(rows), 1))
    light[rows, _CYTOKINES] += makes * rng.lognormal(_SECRETED + strength, 0.5)
    light[rows, _RECEPTORS] *= rng.lognormal(np.array([-0.9, -0.6, -0.5]) - 0.25 * strength, 0.2)
    return light


def _join_doublets(rng: Generator, light: Floats) -> tuple[Floats, Mask]:
    """Add a second cell to some events. Returns FSC-H, which hardly grows, and which they are."""
    doublets = rng.random(len(light)) < _DOUBLETS
    partners = light[rng.integers(len(light), size=np.count_nonzero(doublets))]
    height = light[:, 0].copy()
    height[doublets] = 1.05 * np.maximum(height[doublets], partners[:, 0])
    light[doublets] += partners
    height *= 0.85 + 0.025 * rng.standard_normal(len(light), np.float32)
    return height, doublets


def _flow(rng: Generator, events: int) -> tuple[Doubles, Mask, tuple[float, float]]:
    """Each event's second, whether the flow was disturbed then, and a steady stretch.

    Some tubes run dry, so that their last events come slowly and with air.
    """
    share = rng.uniform(0.02, 0.06) if rng.random() < _DISTURBED_TUBES else 0
    disturbed = np.arange(events) >= (1 - share) * events
    gaps = rng.exponential(np.where(disturbed, 4, 1) * rng.uniform(40, 120) / events)
    seconds = np.cumsum(gaps)
    end = seconds[~disturbed][-1] * (0.995 if share else 1.02)
    return seconds, disturbed, (0.01 * end, end)


def _measure(rng: Generator, light: Floats, donor: _Donor, gains: Doubles) -> Floats:
    """With spillover, and with the noise of counting photons and of the electronics."""
    values = light * gains.astype(np.float32)
    mixed = values[:, 2:] @ donor.spillover.astype(np.float32)
    deviation = np.sqrt(3 * np.abs(mixed) + donor.noise.astype(np.float32) ** 2)
    values[:, 2:] = mixed + deviation * rng.standard_normal(mixed.shape, np.float32)
    return values
