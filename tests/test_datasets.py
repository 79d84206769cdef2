import numpy as np
import pytest

import cytosift as cs
from cytosift.datasets.challenge import challenge_metadata, challenge_sample
from cytosift.datasets.cytokines import cytokine_tube
from cytosift.datasets.study import write_cytokine_study, write_study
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
    study = write_study(tmp_path, 5_000)
    training, new = cs.Cohort.open(study.training), cs.Cohort.open(study.new)
    assert (len(training), len(new), new[0].gates) == (12, 12, {})
    sample, simulated = training["north_D1_cd8_only"], challenge_sample(6, events=5_000)
    assert not np.allclose(sample.events, simulated.events, atol=1)
    compensated = Preparation.plan([sample.header], transform="none").apply(sample)
    np.testing.assert_allclose(compensated, simulated.events, atol=0.05, rtol=1e-5)
    np.testing.assert_array_equal(sample.gates["CD8_cytokine"], simulated.gates["CD8_cytokine"])


def test_the_assays_workspace_gives_the_simulated_gates(tmp_path):
    write_cytokine_study(tmp_path / "first", 2, 20_000, final_folder=tmp_path / "last")
    (tmp_path / "first").rename(tmp_path / "last")
    gated, everything = (cs.Cohort.open(tmp_path / "last" / f) for f in ("gates.wsp", "study.csv"))
    assert everything["D02_peptide"].metadata == {"donor": "D02", "stimulation": "peptide"}
    read, simulated = gated["D01_SEB"], cytokine_tube(1, "SEB", events=20_000).sample
    np.testing.assert_array_equal(read.events, simulated.events)
    assert read.gates.keys() == simulated.gates.keys()
    for name, mask in simulated.gates.items():
        np.testing.assert_array_equal(read.gates[name], mask, name)


@pytest.mark.parametrize("donor", [1, 2, 3])
def test_a_donors_own_gates_find_the_planted_response(donor):
    sample, cells, responses = cytokine_tube(donor, "SEB", events=30_000)
    masks = cs.assay.combine(sample.gate_tree, "IFNg,IL2,TNFa").apply(sample)
    for lineage, planted in responses.items():
        assert cs.metrics.f_measure(cells[lineage], masks[lineage]) > 0.9
        secreting = masks[f"Time/Singlets/Live/Lymphocytes/CD3/{lineage}/any of IFNg, IL2, TNFa"]
        assert 100 * secreting.sum() / masks[lineage].sum() == pytest.approx(planted, rel=0.25)
