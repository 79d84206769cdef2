import numpy as np
import pytest

import cytosift as cs
from cytosift.datasets.challenge import challenge_metadata, challenge_sample
from cytosift.datasets.study import EVENTS, write_study
from cytosift.prepare.preparation import Preparation


def test_the_challenge_is_half_for_training():
    designs = [challenge_metadata(index) for index in range(405)]
    assert sum(design["train"] for design in designs) == 202
    assert len({tuple(design.values())[:4] for design in designs}) == 405
    with pytest.raises(cs.CytosiftError, match="0 to 404"):
        challenge_sample(405)


def test_stimulation_raises_only_its_own_population():
    resting, cd8_only = (challenge_sample(index, events=100_000) for index in (0, 6))
    assert max(gate.sum() for gate in resting.gates.values()) < 15
    assert cd8_only.gates["CD4_cytokine"].sum() < 15 < 40 < cd8_only.gates["CD8_cytokine"].sum()


def test_the_studys_files_compensate_back_to_the_simulated_values(tmp_path):
    study = write_study(tmp_path)
    training, new = cs.Cohort.open(study.training), cs.Cohort.open(study.new)
    assert (len(training), len(new), new[0].gates) == (12, 12, {})
    sample, simulated = training["north_D1_cd8_only"], challenge_sample(6, events=EVENTS)
    assert not np.allclose(sample.events, simulated.events, atol=1)
    compensated = Preparation.plan([sample.header], transform="none").apply(sample)
    np.testing.assert_allclose(compensated, simulated.events, atol=0.05, rtol=1e-5)
    np.testing.assert_array_equal(sample.gates["CD8_cytokine"], simulated.gates["CD8_cytokine"])
