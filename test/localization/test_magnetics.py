import magpylib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsule_nav.magnetics.dipole import dipole_field, dipole_force, dipole_torque
from capsule_nav.magnetics.flight import flight_model, hover_offset
from capsule_nav.magnetics.inversion import aligned_force, moment_direction, offset_for_force
from capsule_nav.vectors import as_vec, heading_of, normalized

CASES = np.random.default_rng(1).normal(size=(5, 3, 3)) * [[0.1], [100], [0.5]]


@pytest.mark.parametrize(("offset", "source", "target"), CASES)
def test_field_force_and_torque_match_magpylib(offset, source, target):
    magnet = magpylib.misc.Dipole(moment=source)
    energy_slope = [
        (magnet.getB(offset + step) - magnet.getB(offset - step)) @ target / 2e-6 for step in np.eye(3) * 1e-6
    ]
    vectors = as_vec(offset), as_vec(source), as_vec(target)
    np.testing.assert_allclose(dipole_field(*vectors[:2]), magnet.getB(offset), rtol=1e-7)
    np.testing.assert_allclose(dipole_force(*vectors), energy_slope, rtol=1e-5)
    np.testing.assert_allclose(dipole_torque(*vectors), np.cross(target, magnet.getB(offset)), rtol=1e-7)


@given(st.floats(-4, 4), st.floats(-1.5, 1.5), st.floats(-0.02, 0.02), st.floats(-0.02, 0.02), st.floats(0.01, 0.1))
def test_inversion_gives_the_wanted_force_and_heading(rig, yaw, pitch, x, y, z):
    heading, coupling = heading_of(yaw, pitch), flight_model(rig).coupling
    offset = offset_for_force((x, y, z), heading, coupling)
    source = as_vec(rig.epm.moment * np.array(moment_direction(offset, heading)))
    force = dipole_force(offset, source, as_vec(rig.capsule.moment * np.array(heading)))
    np.testing.assert_allclose(normalized(np.array(dipole_field(offset, source))), heading, atol=1e-9)
    np.testing.assert_allclose(force, (x, y, z), atol=1e-3 * np.linalg.norm([x, y, z]))
    np.testing.assert_allclose(aligned_force(offset, heading, coupling), force, atol=1e-12)


@pytest.mark.parametrize(("medium", "level", "upright"), [("water", 0.168, 0.200), ("air", 0.135, 0.161)])
def test_hover_distances_are_those_of_side_by_side_and_coaxial_dipoles(rig, medium, level, upright):
    model = flight_model(rig.changed({"medium": medium}))
    assert hover_offset(model, (1.0, 0.0, 0.0)) == pytest.approx((0, 0, -level), abs=6e-4)
    assert hover_offset(model, (0.0, 0.0, 1.0)) == pytest.approx((0, 0, -upright), abs=6e-4)
