from dataclasses import replace

import numpy as np
import pytest
import typer
import yaml
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

from capsule_nav.cli.calibrate import calibrate
from capsule_nav.errors import InputError
from capsule_nav.learning.pose_examples import pose_examples
from capsule_nav.localization.pose_tracker import PoseTracker
from capsule_nav.localization.sweep import Sweep, read_sweep, write_sweep
from capsule_nav.localization.sweep_fit import fit_sweep
from capsule_nav.magnetics.calibration import load_calibration, nominal_calibration, save_calibration
from capsule_nav.settings.rig import load_rig
from capsule_nav.sim.calibration_sweep import simulated_sweep, uncalibrated
from capsule_nav.sim.scripted_bench import Magnets, ScriptedBench, wandering_flight
from capsule_nav.studies.localization_study import track


@pytest.fixture(scope="module")
def hidden(rig):
    return uncalibrated(rig, np.random.default_rng(0))


@pytest.fixture(scope="module")
def sweep(rig, hidden):
    return Sweep.of(*simulated_sweep(rig, np.random.default_rng(1), *hidden))


@pytest.fixture(scope="module")
def found(rig, sweep):
    return fit_sweep(rig, sweep).calibration


def frames_of(sweep, frames):
    return Sweep(sweep.arm, *(values[frames] for values in sweep[1:]))


def run(*arguments):
    app = typer.Typer()
    app.command()(calibrate)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_recovers_the_hidden_errors(rig, hidden, found):
    (magnets, errors), nominal = hidden, nominal_calibration(rig)
    common_gain = 1 + errors.gains.mean()  # cannot be told from the magnets' strength
    axes = Rotation.from_rotvec(errors.alignments).inv().as_matrix()
    earth = found.responses @ (rig.array.earth_field @ found.rotation)
    np.testing.assert_allclose(found.offsets - earth, errors.offsets, atol=0.5e-6)
    np.testing.assert_allclose(found.responses * common_gain, axes * (1 + errors.gains[:, :, None]), atol=1e-3)
    np.testing.assert_allclose(found.array_position, nominal.array_position + errors.shift, atol=5e-5)
    np.testing.assert_allclose(found.array_rotation, errors.turn, atol=3e-4)
    np.testing.assert_allclose(found.epm_position, magnets.epm_position, atol=5e-5)
    np.testing.assert_allclose(found.epm_moment / common_gain, magnets.epm_moment, atol=0.05)
    assert found.clock_offset == pytest.approx(errors.clock, abs=5e-5)
    assert found.capsule_moment / common_gain == pytest.approx(magnets.capsule_moment, rel=0.003)


def test_tracking_needs_the_file_that_the_rig_names(rig, hidden, found, tmp_path):
    save_calibration(found, tmp_path / "bench.yaml")
    (tmp_path / "rig.yaml").write_text("array: {calibration: bench.yaml}")
    rng = np.random.default_rng(2)
    angles, poses = wandering_flight(rig, rng, 10.0)
    events = list(ScriptedBench(rig, rng, *hidden).play(angles, poses))
    fixes = track(PoseTracker(load_rig(tmp_path / "rig.yaml")), events)
    assert np.mean([np.linalg.norm(fix.position - poses(fix.time)[:3]) for fix in fixes]) < 0.001
    assert not any(track(PoseTracker(rig), events[:50]))


def test_training_and_the_scripted_bench_suit_a_rig_that_names_its_calibration(rig, found, tmp_path):
    save_calibration(found, tmp_path / "bench.yaml")
    calibrated = rig.changed({"array": {"calibration": tmp_path / "bench.yaml"}})
    images = (pose_examples(each, np.random.default_rng(0), 5, lambda: None)[0] for each in (rig, calibrated))
    np.testing.assert_array_equal(*images)
    magnets = Magnets.drawn(calibrated, np.random.default_rng(0))
    np.testing.assert_allclose(magnets.epm_moment, found.epm_moment, atol=1.5)
    assert magnets.capsule_moment == found.capsule_moment


def test_reports_a_dead_sensor(rig, sweep):
    sweep = frames_of(sweep, slice(None, None, 8))
    assert fit_sweep(rig, sweep._replace(field=sweep.field * (np.arange(25) != 4)[:, None])).dead_sensors == [4]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda s: s._replace(time=s.time + 1000), "clocks may differ"),
        (lambda s: s._replace(field=s.field[:, np.random.default_rng(0).permutation(25)]), "misses the model"),
        (lambda s: frames_of(s, ~s.with_capsule), "does not show the capsule"),
        (lambda s: s._replace(field=s.field * 100), "saturated"),
    ],
)
def test_refuses_a_sweep_that_cannot_be_fitted(rig, sweep, spoil, cause):
    with pytest.raises(InputError, match=cause):
        fit_sweep(rig, spoil(frames_of(sweep, slice(None, None, 12))))


def test_refuses_a_sweep_that_moves_too_little(rig, sweep):
    with pytest.raises(InputError, match="does not determine"):
        fit_sweep(rig, frames_of(sweep, slice(40, 250)))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda s: s._replace(field=s.field * 1e6), "in tesla"),
        (lambda s: s._replace(field=s.field[:, :16]), "shape"),
        (lambda s: s._replace(age=s.age * np.nan), "not finite"),
        (lambda s: s._replace(arm=s.arm[::-1]), "must rise"),
        (lambda s: s._replace(time=np.array(["noon"])), "archive of numbers"),
    ],
)
def test_names_what_is_wrong_with_a_recording(sweep, tmp_path, spoil, cause):
    write_sweep(spoil(frames_of(sweep, slice(10))), tmp_path / "sweep.npz")
    with pytest.raises(InputError, match=cause):
        read_sweep(tmp_path / "sweep.npz", 25)


def test_refuses_a_calibration_of_another_rig_or_format(rig, found, tmp_path):
    path = tmp_path / "bench.yaml"
    named = rig.changed({"array": {"calibration": path}})
    for change, cause in (({"sensors": found.sensors * 2}, "layout"), ({"offsets": found.offsets[1:]}, "24 rows")):
        save_calibration(replace(found, **change), path)
        with pytest.raises(InputError, match=cause):
            load_calibration(named)
    path.write_text(yaml.safe_dump({**yaml.safe_load(path.read_text()), "format_version": 2}))
    with pytest.raises(InputError, match="format_version"):
        load_calibration(named)


def test_command_writes_a_calibration_and_overwrites_nothing(rig, tmp_path):
    recording, out = tmp_path / "sweep.npz", tmp_path / "bench.yaml"
    assert "5.0 mm and 2.0" in run(recording, "--simulate", "--out", out).output
    written = out.read_bytes()
    assert abs(load_calibration(rig.changed({"array": {"calibration": out}})).clock_offset) > 0.009
    for arguments in (("--out", out), ("--simulate", "--out", tmp_path / "new.yaml"), ("--out", recording, "--force")):
        with pytest.raises(InputError, match="name another file"):
            run(recording, *arguments)
    assert out.read_bytes() == written
