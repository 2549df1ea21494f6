import numpy as np
import pytest

from capsule_nav.anatomy.flown import FlownPoses
from capsule_nav.anatomy.generator import generate_stomach
from capsule_nav.anatomy.loading import load_stomach
from capsule_nav.errors import InputError
from capsule_nav.studies import large_inputs
from capsule_nav.studies.costs import PYTHON, cost_of


def test_every_generated_input_holds_the_same_stomach(tmp_path, rig, monkeypatch):
    monkeypatch.setattr(large_inputs, "SUBDIVISIONS", 1)
    large_inputs.write_inputs(tmp_path, seed=2, triangles=6000, pixels=72, slices=84)
    files, volume = sorted(tmp_path.iterdir()), generate_stomach(2, rig).volume
    assert len(files) == 12
    for file in files:
        loaded = load_stomach(file, rig, label=None if file.name in large_inputs.MESHES else "1", volume=0)
        assert loaded.stomach.volume == pytest.approx(volume, rel=0.06), file.name


def test_a_cost_counts_the_memory_of_its_process_and_a_failure_is_told():
    small = cost_of(*PYTHON, "pass")
    assert cost_of(*PYTHON, f"b'x' * {small.peak_bytes + 10**7}").peak_bytes > small.peak_bytes + 10**7
    with pytest.raises(InputError, match="status 1: no luck"):
        cost_of(*PYTHON, "raise SystemExit('no luck')")


def test_a_hover_takes_no_memory_and_a_slow_drift_is_kept():
    flown, rng, ahead = FlownPoses(), np.random.default_rng(0), np.array([1.0, 0.0, 0.0])
    for step in range(1000):
        flown.add(step / 50, rng.normal(0, 1e-4, 3), ahead)
    assert flown.rows()[:, 0].tolist() == [0, 999 / 50]
    for step in range(1000):
        flown.add(20 + step / 50, step * 1e-5 * ahead, ahead)
    assert 10 < len(flown) < 25 and np.diff(flown.rows(1)[:, 1]).max() < 0.0011
