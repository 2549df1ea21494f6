import numpy as np
import pytest
import SimpleITK as sitk
import trimesh
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from capsule_nav.anatomy.loading import load_registered_stomach, load_stomach, read_stomach
from capsule_nav.cli.register import register
from capsule_nav.errors import InputError
from capsule_nav.magnetics.keep_out import flown_rig
from capsule_nav.safety.readiness import check_hardware_rig
from capsule_nav.settings.rig import load_rig
from capsule_nav.signals import Placement

HEADER = "model_x,model_y,model_z,bench_x,bench_y,bench_z"
TO_FILE = Placement(Rotation.from_rotvec([1.0, -0.5, 2.0]).as_matrix(), 1000.0, np.array([300.0, 400.0, -900.0]))


@pytest.fixture(scope="module")
def on_bench():
    return trimesh.creation.icosphere(3).apply_scale([0.05, 0.1, 0.04]).apply_translation([-0.54, 0.02, 0.05])


@pytest.fixture(scope="module")
def model(on_bench, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "pig é.stl"
    trimesh.Trimesh(TO_FILE.apply(on_bench.vertices), on_bench.faces).export(path)
    return path


@pytest.fixture(scope="module")
def pairs(on_bench):
    """Five touched points, in mm."""
    touched = on_bench.vertices[[*on_bench.vertices.argmax(axis=0), *on_bench.vertices.argmin(axis=0)[:2]]]
    return np.hstack([TO_FILE.apply(touched), touched * 1e3])


def registered(model, pairs, folder, **options):
    np.savetxt(
        folder / "points.csv", pairs, delimiter=",", header=HEADER, comments="", newline="\r\n", encoding="utf-8-sig"
    )
    (folder / "rig.yaml").write_text("bench: {registration: place.yaml}")
    register(model, folder / "points.csv", folder / "place.yaml", folder / "rig.yaml", **options)
    return load_rig(folder / "rig.yaml")


def test_the_stomach_lands_where_it_was_touched_and_the_residual_pads_the_keep_out(
    model, on_bench, pairs, tmp_path, capsys
):
    slip = np.zeros_like(pairs)
    slip[2, 5] = 2.5
    rig = registered(model, pairs + slip, tmp_path)
    assert "Residual  2.0 mm" in capsys.readouterr().out
    stomach = load_registered_stomach(model, rig).stomach
    assert KDTree(stomach.vertices).query(on_bench.vertices)[0].max() < 0.001
    assert stomach.volume == pytest.approx(on_bench.volume, rel=1e-4)
    flown = flown_rig(rig, rig.profiles.fast)
    assert flown.epm.clearance - rig.epm.clearance == pytest.approx(0.002, abs=1e-4)
    assert flown_rig(flown, rig.profiles.fast) == flown
    assert "pig" not in (tmp_path / "place.yaml").read_text()

    on_bench.export(tmp_path / "other.stl")
    with pytest.raises(InputError, match="another stomach"):
        load_registered_stomach(tmp_path / "other.stl", rig)
    with pytest.raises(InputError, match="not made with --units cm"):
        load_registered_stomach(model, rig, units="cm")
    with pytest.raises(InputError, match="already exists"):
        registered(model, pairs, tmp_path)


SPOILS = {
    "at least 4": lambda pairs: pairs[[0, 1, 2, 2]],
    "one line": lambda pairs: np.linspace(pairs[1], pairs[4], 5),
    "one plane": lambda pairs: pairs[[0, 1, 3, 4]],
    "mirror image better": lambda pairs: pairs * (1, 1, 1, 1, -1, 1),
    "0.001 times": lambda pairs: pairs * (1, 1, 1, 1e-3, 1e-3, 1e-3),
    "point 3 is": lambda pairs: pairs + np.outer(np.arange(5) == 2, (0, 0, 0, 0, 20, 0)),
    "RAS": lambda pairs: pairs * (-1, -1, 1, 1, 1, 1),
    "base_link": lambda pairs: pairs * (1, 1, 1, -1, -1, 1),
    "line 2: model_x must be a number": lambda pairs: pairs * np.nan,
    "line 2 has 5 values": lambda pairs: pairs[:, :5],
}


@pytest.mark.parametrize("cause", SPOILS)
def test_points_that_would_misplace_it_are_refused(model, pairs, tmp_path, cause):
    with pytest.raises(InputError, match=cause):
        registered(model, SPOILS[cause](pairs), tmp_path)
    assert not (tmp_path / "place.yaml").exists()


def test_marks_beside_the_stomach_must_be_declared(model, on_bench, tmp_path):
    marks = trimesh.bounds.corners(on_bench.bounds)
    pairs = np.hstack([TO_FILE.apply(marks), marks])
    with pytest.raises(InputError, match="add --fiducials"):
        registered(model, pairs, tmp_path, bench_units="m")
    rig = registered(model, pairs, tmp_path, bench_units="m", fiducials=True)
    assert load_registered_stomach(model, rig).stomach.mesh.bounds == pytest.approx(on_bench.bounds, abs=1e-6)


def test_a_label_map_keeps_its_place_and_size(rig, tmp_path):
    z, y, x = np.mgrid[:40, :50, :60]
    image = sitk.GetImageFromArray((np.hypot(np.hypot(x - 35, y - 22), (z - 19) * 1.5) < 16).astype(np.uint8))
    image.SetSpacing((3.0, 3.0, 4.5))
    image.SetOrigin((100.0, -50.0, 700.0))
    image.SetDirection(Rotation.from_rotvec([0.3, 0.2, 1.0]).as_matrix().ravel())
    sitk.WriteImage(image, tmp_path / "labels.nrrd")
    stomach = read_stomach(tmp_path / "labels.nrrd", rig, None, None, 0.0).stomach
    assert stomach.mesh.center_mass * 1e3 == pytest.approx(image.TransformIndexToPhysicalPoint((35, 22, 19)), abs=0.3)
    assert stomach.volume == pytest.approx(4 / 3 * np.pi * 0.048**3, rel=0.05)


def test_an_actual_stomach_keeps_its_difference_from_the_planned_one(rig, model, on_bench, tmp_path):
    trimesh.load(model).apply_translation([6.0, 0.0, 8.0]).export(tmp_path / "actual.stl")
    loaded = load_stomach(model, rig, volume=on_bench.volume * 1.1**3, actual=tmp_path / "actual.stl")
    assert np.linalg.norm(loaded.actual.mesh.centroid - loaded.stomach.mesh.centroid) == pytest.approx(0.011, abs=1e-5)
    trimesh.load(model).apply_translation([200.0, 0.0, 0.0]).export(tmp_path / "actual.stl")
    with pytest.raises(InputError, match="not in the same coordinates"):
        load_stomach(model, rig, actual=tmp_path / "actual.stl")


def test_hardware_needs_everything_in_the_users_own_file(tmp_path):
    with pytest.raises(InputError, match=r"give --rig .* array\.calibration, bench\.registration, medium"):
        check_hardware_rig(None)
    path, capsule = tmp_path / "rig.yaml", "capsule: {mass: 0.006, volume: 3.5e-6, diameter: 0.012, length: 0.035}\n"
    path.write_text(capsule + "array: {calibration: a.yaml}\nbench: {registration: null}")
    with pytest.raises(InputError, match=r"give bench\.registration, medium;"):
        check_hardware_rig(path)
    path.write_text(capsule + "array: {calibration: a.yaml}\nbench: {registration: b.yaml}")
    check_hardware_rig(path, medium_given=True)
