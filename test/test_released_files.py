"""What release 0.2.0 wrote: its default rig, a calibration, a registration, and a run that was ended after 3.4 s."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import capsule_nav
from capsule_nav.magnetics.calibration import load_calibration, nominal_calibration
from capsule_nav.runs import folder
from capsule_nav.settings.registration import read_registration


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("release_0.2.0.zip"), tmp_path)
    return tmp_path


def test_its_rig_calibration_and_registration_open(stored):
    rig = capsule_nav.load_rig(stored / "rig.yaml").changed({"array": {"calibration": stored / "calibration.yaml"}})
    np.testing.assert_allclose(load_calibration(rig).sensor_positions, nominal_calibration(rig).sensor_positions)
    assert read_registration(stored / "registration.yaml").rotation == (0, 0, 0.25)


def test_its_run_scores_as_it_did_and_gets_a_report(stored):
    run = stored / "run"
    then, now = folder.read_summary(run), capsule_nav.score(run).figures
    for name in ("coverage", "duration", "tracking_mse", "localization_error"):
        assert now[name] == pytest.approx(then[name], rel=0.01)
    assert folder.rebuild(run)["coverage"] == pytest.approx(then["coverage"], rel=0.01)
    assert "An ellipsoid" in (run / folder.REPORT).read_text()
