"""A job that passes over its files several times parses each once, while there is room."""

from collections import Counter

import pandas as pd
import pytest

import cytosift as cs
import small_study
from cytosift.cohort import cache, entry


@pytest.fixture
def tables(tmp_path):
    for sample in map(small_study.sample, range(4)):
        frame = pd.DataFrame(sample.events, columns=sample.markers)
        frame.to_csv(tmp_path / f"{sample.name}.csv", index=False)
        cs.write_clr(tmp_path / f"{sample.name}.clr", sample.gates)
    return tmp_path


@pytest.fixture
def reads(monkeypatch):
    counts, read = Counter(), entry.read_sample
    monkeypatch.setattr(entry, "read_sample", lambda p, *a: counts.update([p.stem]) or read(p, *a))
    return counts


def test_validation_gives_the_same_with_any_room(tables, reads, monkeypatch):
    def validate():
        reads.clear()
        return cs.cross_validate(cs.GateEnsemble(transform=150, n_jobs=2), tables).table

    roomy = validate()
    assert list(reads.values()) == [1] * 4
    monkeypatch.setattr(cache, "ROOM", 2.5 * small_study.sample(0).events.nbytes)
    pd.testing.assert_frame_equal(validate(), roomy)
    assert sorted(count > 1 for count in reads.values()) == [False, False, True, True]


def test_clustering_does_not_transform_kept_events_twice(tables, tmp_path_factory):
    model = cs.Floptics(transform=150).fit(tables)
    run = cs.run_cluster(model, tables, tmp_path_factory.mktemp("out"), report=False)
    expected = pd.concat(model.assign(sample).counts for sample in cs.Cohort.open(tables))
    assert list(run.counts["count"]) == list(expected["count"])


def test_nothing_outlasts_the_job(tables):
    cohort = cs.Cohort.open(tables)
    cs.GateEnsemble(transform=150).fit(cohort)
    cs.write_clr(tables / "s0.clr", {"all": [True] * small_study.EVENTS})
    assert list(cohort["s0"].gates) == ["all"] and cohort["s0"].events.flags.writeable
