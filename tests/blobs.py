"""Small Gaussian cohorts whose true populations are known."""

import numpy as np

import cytosift as cs

TYPES = np.array([[0, 0, 0], [4, 0, 0], [0, 4, 0], [4, 4, 0]])
RARE = np.array([4, 0, 3.5])
WIDTH = 0.4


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
