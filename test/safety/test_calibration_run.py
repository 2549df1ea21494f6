import io
from dataclasses import replace

import numpy as np
import pytest
import yaml

from capsule_nav.cli.calibrate import calibrate
from capsule_nav.devices.emulation.process import emulated_bench
from capsule_nav.errors import InputError
from capsule_nav.localization.sweep import read_sweep
from capsule_nav.magnetics.calibration import load_calibration, nominal_calibration, save_calibration
from capsule_nav.safety.sweep_path import keep_out_box, sweep_path
from capsule_nav.safety.workspace import Workspace
from capsule_nav.settings.rig import load_rig

PATIENT = {"stale_after": 2.0}  # a busy machine must not look like a dead device


def test_the_sweep_needs_a_plausible_keep_out_and_room(rig, tmp_path):
    with pytest.raises(InputError, match="needs --keep-out"):
        calibrate(tmp_path / "sweep.npz", tmp_path / "bench.yaml", backend="hardware")
    for top in (120.0, -0.1, np.nan):
        with pytest.raises(InputError, match="height in metres"):
            keep_out_box(rig, top)
    lamp = rig.changed({"safety": {"obstacles": {"lamp": {"low": [-0.6, 0.1, 0.3], "high": [-0.5, 0.2, 0.4]}}}})
    with pytest.raises(InputError, match="too near 'lamp'"):
        sweep_path(Workspace(lamp, keep_out_box(lamp, 0.12)))


@pytest.mark.real_time
def test_without_the_operators_word_nothing_moves(rig, stomach, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    monkeypatch.setattr("capsule_nav.runs.calibration.ArmDriver", lambda *_: pytest.fail("took control of the arm"))
    with emulated_bench(rig, stomach, camera=False) as bench:
        devices = bench.rig.devices.model_dump(mode="json")
        (tmp_path / "rig.yaml").write_text(yaml.safe_dump({"devices": devices, "safety": PATIENT}))
        with pytest.raises(InputError, match="not confirmed"):
            calibrate(tmp_path / "sweep.npz", tmp_path / "bench.yaml", tmp_path / "rig.yaml", "hardware", 0.12)
    assert [path.name for path in tmp_path.iterdir()] == ["rig.yaml"]


@pytest.mark.real_time
def test_a_sweep_on_the_emulators_finds_the_hidden_array(rig, tmp_path):
    nominal, rng = nominal_calibration(rig), np.random.default_rng(0)
    truth = replace(
        nominal,
        array_position=np.add(nominal.array_position, (0.004, -0.003, 0.002)),
        offsets=rng.normal(0.0, 100e-6, nominal.offsets.shape),
    )
    save_calibration(truth, tmp_path / "truth.yaml")
    settings = {"array": {"calibration": "bench.yaml"}, "disturbances": {"true_bench": "truth.yaml"}, "safety": PATIENT}
    (tmp_path / "rig.yaml").write_text(yaml.safe_dump(settings))
    calibrate(tmp_path / "sweep.npz", tmp_path / "bench.yaml", tmp_path / "rig.yaml", "emulated", 0.12)
    found = load_calibration(load_rig(tmp_path / "rig.yaml"))
    np.testing.assert_allclose(found.array_position, truth.array_position, atol=0.001)
    np.testing.assert_allclose(found.offsets, truth.offsets, atol=3e-6)
    speeds = read_sweep(tmp_path / "sweep.npz", rig.array.count).arm[:, 7:]
    assert np.abs(speeds).max() <= rig.safety.transit_speed * 1.001
