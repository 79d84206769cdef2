"""Faults to plant in prepared samples and in their gates."""

import numpy as np

import cytosift as cs

# The markers that each cohort's gates are drawn on.
INFORMATIVE = {
    "HIPC": ["CCR7", "CD4", "CD45RA", "HLADR", "CD38", "CD8"],
    "FlowAtlas": ["CD3", "CD4", "CD8", "CCR4", "CCR6", "PD-1", "CD45RA", "CCR10", "CXCR3", "CXCR5"],
    "OT": ["CD8", "Va2", "CD69", "CD4"],
    "CyTOF": ["CD20", "CD14", "CD8", "CD3", "CD4"],
    "Simulated": ["CD3", "CD4", "CD8", "IFNg", "IL2"],
}
# HIPC and OT come on logicle-like scales, which are roughly arcsinh about this zero, at this slope.
SCALES = {"HIPC": (1.3, 1.77), "OT": (0.8, 2.3)}


def spilt(name, events, pairs, share):
    zero, slope = SCALES.get(name, (0, 1))
    mixed = events.copy()
    for source, target in pairs:
        linear = np.sinh((events[:, [source, target]].astype(float) - zero) * slope)
        mixed[:, target] = np.arcsinh(linear @ [share, 1]) / slope + zero
    return mixed


def damaged(name, sample, random):
    """The kind of each fault, and a copy of the sample that has it."""
    events = sample.events
    columns = random.permutation([sample.markers.index(marker) for marker in INFORMATIVE[name]])
    swapped = events.copy()
    swapped[:, columns[:2]] = events[:, columns[1::-1]]
    columns = random.permutation(columns)
    tops = np.quantile(events[:5_000, columns], 0.98, axis=0)
    bright = random.choice(columns[tops >= np.median(tops)])
    faults = {
        "swap": swapped,
        "spillover, all": spilt(name, events, zip(columns, np.roll(columns, 1), strict=True), 0.3),
        "spillover, one": spilt(name, events, [(bright, columns[columns != bright][0])], 0.5),
    }
    return [(k, cs.Sample(x, sample.markers, sample.gates, sample.name)) for k, x in faults.items()]


def misgated(sample, population, trial):
    """A copy whose gate is cut too tight, drawn too wide, or laid on other cells, in turn."""
    events, gate = sample.events, sample.gates[population]
    standard = (events - events.mean(0)) / events.std(0)
    contrast = standard[gate].mean(0)
    leading = int(np.abs(contrast).argmax())
    if trial % 3 == 0:
        along = standard[:, leading] * np.sign(contrast[leading])
        wrong = gate & (along > np.quantile(along[gate], 2 / 3))
    else:
        centre = (
            contrast if trial % 3 == 1 else np.where(contrast == contrast[leading], 0, contrast)
        )
        distances = np.where(gate, np.inf, ((standard - centre) ** 2).sum(1))
        near = distances <= np.sort(distances)[gate.sum() * (2 if trial % 3 == 1 else 1)]
        wrong = near | gate if trial % 3 == 1 else near
    return cs.Sample(events, sample.markers, {population: wrong}, sample.name)
