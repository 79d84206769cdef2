"""Small Gaussian cohorts whose true populations are known."""

import numpy as np

import cytosift as cs

TYPES = np.array([[0, 0, 0], [4, 0, 0], [0, 4, 0], [4, 4, 0]])
RARE = np.array([4, 0, 3.5])
WIDTH = 0.4
SHAPES = {
    "overlapping": lambda a, b, c, d, e: (a > 2) & (d > 0.3),
    "slanted": lambda a, b, c, d, e: (a > 2) & (np.abs(d - e) < 0.2),
    "either": lambda a, b, c, d, e: (a > 2) & ((d > 0.6) | (e > 0.6)),
    "disc": lambda a, b, c, d, e: np.hypot(d - 0.3, e) < 0.4,
    "ring": lambda a, b, c, d, e: np.abs(np.hypot(d, e) - 0.6) < 0.15,
    "opposite corners": lambda a, b, c, d, e: (a > 2) == (b > 2),
    "oblique": lambda a, b, c, d, e: (a < 2) & (b < 2) & (a + b + c + d + e > 1.2),
}


def blob_sample(seed, rare=60, events=20_000, markers=5, drift=0.0, name=None, **metadata):
    """Four common types and a rare one, told apart on the first three markers."""
    random = np.random.default_rng(seed)
    x = random.normal(0, WIDTH, (events, markers))
    gate = random.permutation(events) < rare
    x[:, :3] += np.where(gate[:, None], RARE, TYPES[random.integers(4, size=events)])
    names = [f"m{j}" for j in range(markers)]
    return cs.Sample(x + drift, names, {"rare": gate}, name or f"s{seed}", metadata)


def regated(sample, **gates):
    """The same events, with gates that are functions of the marker columns."""
    masks = {name: rule(*sample.events.T) for name, rule in gates.items()}
    return cs.Sample(sample.events, sample.markers, masks, sample.name, sample.metadata)


def f1(model, sample, population="rare"):
    truth, called = sample.gates[population], model.predict(sample).masks[population]
    return 2 * (truth & called).sum() / (truth.sum() + called.sum())
