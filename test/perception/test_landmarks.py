import pickle
from dataclasses import fields, replace

import cv2
import numpy as np
import pytest

from capsule_nav.cli.templates import templates as templates_command
from capsule_nav.errors import InputError
from capsule_nav.optics import OPTICAL_TO_CAPSULE, LensPose, View, square_image
from capsule_nav.perception.contours import hu_distance, largest_contour
from capsule_nav.perception.identification import identify_by_shape
from capsule_nav.perception.landmarks import LandmarkFinder
from capsule_nav.perception.templates import NAMES, SHIPPED, load_templates
from capsule_nav.runs.trajectory import Trajectory
from capsule_nav.sim.camera import SimulatedCamera
from capsule_nav.sim.lens_poses import random_lens_poses
from capsule_nav.studies.depth_study import filmed
from capsule_nav.studies.perception_study import study_flight, summary
from capsule_nav.vectors import normalized

FLAT = np.full((48, 48), 0.03)


def turned_to(lens, point):
    ahead = normalized(point - lens.position)
    right = normalized(np.cross(ahead, [0, 0, 1]))
    return LensPose(lens.position, np.column_stack([right, np.cross(ahead, right), ahead]))


def shot(camera, lens, time=0.0):
    camera.reset_exposure()
    image, depth = camera.render(lens, time)
    return View(time, square_image(image), lens, 0.05), square_image(depth, 144)[1::3, 1::3]


def painted(axes, position=(0, 0, 0), colour=(26, 31, 62)):
    """A dark ellipse with these half axes in millimetres, on a flat wall 30 mm along +x."""
    image, per_millimetre = np.full((144, 144, 3), (85, 100, 170), np.uint8), 58.3 / 30
    centre = np.rint(72 + 1000 * per_millimetre * np.array(position[1:])).astype(int)
    cv2.ellipse(image, centre.tolist(), [round(axis * per_millimetre) for axis in axes], 20, 0, 360, colour, -1)
    return View(0.0, image, LensPose(np.array(position, float), OPTICAL_TO_CAPSULE), 0.05)


def after(rig, views, depth=FLAT):
    finder = LandmarkFinder(rig)
    for view in views:
        finder.update(view, depth)
    return finder.landmarks


def passing(axes):
    return [painted(axes, (0, side, 0)) for side in (-0.004, 0, 0.004, 0.008)]


@pytest.fixture(scope="module")
def approaches(rig, stomach, wall):
    rng = np.random.default_rng(0)
    return {name: random_lens_poses(rig, wall, rng, 8, facing=getattr(stomach, name)) for name in NAMES}


def test_the_hu_distance_is_equation_7_and_ignores_place_size_and_turn():
    shape = np.array([[0, 0], [90, 0], [100, 25], [30, 20], [10, 70]], np.float32)
    other = np.array([[0, 0], [120, 10], [40, 30], [35, 60], [-5, 40]], np.float32)
    first, second = (cv2.HuMoments(cv2.moments(outline)).ravel() for outline in (shape, other))
    counted = np.minimum(np.abs(first), np.abs(second)) > 1e-5
    terms = np.abs(np.sign(first) / np.log10(np.abs(first)) - np.sign(second) / np.log10(np.abs(second)))
    assert hu_distance(shape, [other]) == pytest.approx(terms[counted].sum())
    assert hu_distance(shape, [other, 2 * shape @ np.float32([[0.6, -0.8], [0.8, 0.6]]) + 7]) < 1e-4


def test_the_papers_method_names_the_largest_contour_by_its_shape_alone():
    templates = load_templates(None)
    assert cv2.contourArea(largest_contour(painted((10, 10)).image)) == pytest.approx(np.pi * 19**2, rel=0.1)
    names = [identify_by_shape(painted(axes).image, templates) for axes in ((10, 10), (3, 3), (14, 9))]
    assert [match.name for match in names] == ["antrum", "antrum", "fundus"]
    assert identify_by_shape(painted((25, 2)).image, templates) is None
    assert identify_by_shape(np.zeros((144, 144, 3), np.uint8), templates) is None


@pytest.mark.parametrize(("seed", "depth_error"), [(0, 0.9), (1, 1.0), (2, 1.1)])
def test_both_are_located_from_the_images_within_their_covariance(rig, stomach, approaches, seed, depth_error):
    camera, finder = SimulatedCamera(rig, stomach, np.random.default_rng(seed)), LandmarkFinder(rig)
    for lens in approaches["fundus"] + approaches["antrum"]:
        view, depth = shot(camera, lens)
        for sighting in finder.update(view, depth * depth_error):
            assert np.linalg.norm(sighting.position - getattr(stomach, sighting.name)) < 0.015
    for name in NAMES:
        found = finder.landmarks[name]
        error = found.position - getattr(stomach, name)
        assert np.linalg.norm(error) < 0.008
        assert error @ np.linalg.solve(found.covariance, error) < 9
        assert np.linalg.eigvalsh(found.covariance).max() < 0.01**2


def test_a_wall_with_everything_but_the_landmarks_gives_none(rig, stomach, wall, approaches):
    rng = np.random.default_rng(3)
    camera = SimulatedCamera(rig.changed({"disturbances": {"bubbles": 80, "markers": 20}}), stomach, rng)
    camera.marks, finder = camera.marks.chosen(slice(-2)), LandmarkFinder(rig)
    for lens in approaches["fundus"] + approaches["antrum"] + random_lens_poses(rig, wall, rng, 60):
        assert finder.update(*shot(camera, lens)) == []
    assert finder.landmarks == {}


def test_depth_tells_the_pylorus_from_a_clot_a_slit_and_a_tunnel(rig):
    assert after(rig, passing((5, 5)))["antrum"].position == pytest.approx([0.03, 0, 0], abs=0.001)
    assert after(rig, passing((5, 5)), 0.35 * FLAT) == {}
    assert after(rig, passing((7, 1.5))) == {}
    tunnel = cv2.circle(FLAT.copy(), (24, 24), 3, 0.08, -1)
    assert after(rig, [painted((5, 5))] * 4) != {}
    assert after(rig, [painted((5, 5))] * 4, tunnel) == {}


def test_sightings_must_agree_in_space(rig):
    view = painted((5, 5))
    scattered = [replace(view, lens=replace(view.lens, position=np.array([0, 0.03 * step, 0]))) for step in range(60)]
    finder, sizes = LandmarkFinder(rig), []
    for moved in scattered:
        assert finder.update(moved, FLAT) == []
        sizes.append(len(pickle.dumps(finder)))
    assert sizes[-1] == sizes[20]


def test_uncertain_roll_widens_a_landmark_about_the_optical_axis_only(rig):
    views = [painted((5, 5), (0, 0.018, 0))] * 6
    sure, unsure = (after(rig, [replace(view, roll_sigma=roll) for view in views])["antrum"] for roll in (0, 0.5))
    assert np.diag(unsure.covariance - sure.covariance) == pytest.approx([0, 0, (0.5 * 0.018) ** 2], abs=1e-5)
    assert sure.covariance[0, 0] > (0.1 * 0.03) ** 2


@pytest.mark.filterwarnings("error")
def test_blank_frames_and_unusable_depth_give_nothing(rig):
    view = painted((5, 5))
    for level in (0, 255):
        assert after(rig, [replace(view, image=np.full_like(view.image, level))] * 4) == {}
    for depth in (np.nan, np.inf, 0, -0.03):
        assert after(rig, passing((5, 5)), np.full((20, 20), depth)) == {}


def test_templates_from_a_users_frames_find_the_landmarks(rig, stomach, approaches, tmp_path, capsys):
    camera = SimulatedCamera(rig, stomach, np.random.default_rng(4))
    for name in NAMES:
        (folder := tmp_path / "mes vidéos" / name).mkdir(parents=True)
        for index, lens in enumerate(approaches[name][:4]):
            camera.reset_exposure()
            image = camera.render(turned_to(lens, getattr(stomach, name)), 0.0)[0]
            cv2.imwrite(str(folder / f"{index}.JPG"), cv2.resize(image, (640, 360)))
    cv2.imwrite(str(folder / "blank.png"), np.zeros((90, 90), np.uint8))
    templates_command(tmp_path / "mine.yaml", folder.parent)
    assert "blank.png" in capsys.readouterr().err
    mine, shipped = (load_templates(path).antrum.ranges for path in (tmp_path / "mine.yaml", None))
    assert mine["length"] == shipped["length"]
    assert mine["darkness"] != shipped["darkness"]

    finder = LandmarkFinder(rig.changed({"camera": {"templates": tmp_path / "mine.yaml"}}))
    for lens in approaches["fundus"] + approaches["antrum"]:
        finder.update(*shot(camera, lens))
    assert all(np.linalg.norm(finder.landmarks[name].position - getattr(stomach, name)) < 0.008 for name in NAMES)

    with pytest.raises(InputError, match="already exists"):
        templates_command(tmp_path / "mine.yaml", folder.parent)
    with pytest.raises(InputError, match="folders named fundus and antrum"):
        templates_command(tmp_path / "other.yaml", tmp_path)
    (folder / "empty.png").touch()
    with pytest.raises(InputError, match=r"empty\.png: not a readable image"):
        templates_command(tmp_path / "other.yaml", folder.parent)
    assert not (tmp_path / "other.yaml").exists()


def test_templates_from_the_twin_are_like_the_shipped_ones(tmp_path):
    templates_command(tmp_path / "twin.yaml", stomachs=1, seed=100)
    shipped = load_templates(None).by_name
    for name, template in load_templates(tmp_path / "twin.yaml").by_name.items():
        for trait in ("darkness", "blueness", "length"):
            low, high = shipped[name].ranges[trait]
            assert low < np.mean(template.ranges[trait]) < high


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format_version: 1", "format_version: 2", "format_version"),
        ("length:", "lenght:", "unknown trait 'lenght'"),
        ("length: [", "length: [-", "above 0"),
        ("    darkness:", "#", "lack darkness"),
        ("  - [", "  - [1, ", "pairs of column and row"),
    ],
)
def test_a_spoilt_template_file_is_refused(tmp_path, old, new, cause):
    (tmp_path / "bad.yaml").write_text(SHIPPED.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=cause):
        load_templates(tmp_path / "bad.yaml")


def test_the_study_counts_what_is_due_and_what_is_empty(rig, stomach, wall, approaches):
    lenses = approaches["antrum"] + random_lens_poses(rig, wall, np.random.default_rng(0), 12)
    headings, ups = (np.array([sign * lens.rotation[:, axis] for lens in lenses]) for sign, axis in ((1, 2), (-1, 1)))
    centres = np.array([lens.position for lens in lenses]) - rig.capsule.half_length * headings
    columns = {field.name: centres for field in fields(Trajectory)}
    columns |= {"heading": headings, "estimated_heading": headings, "up": ups, "estimated_up": ups}
    flight = Trajectory(**columns | {"time": np.arange(len(lenses)) / 10, "roll_sigma": np.zeros(len(lenses))})
    result = study_flight(rig, stomach, flight, filmed(rig, stomach, flight, np.random.default_rng(0)))
    assert sum("antrum" in frame.due & frame.hits["fused"] for frame in result.frames) >= 2
    assert [frame.claims["fused"] for frame in result.frames if frame.is_empty].count(0) >= 5
    assert not any(frame.is_empty and frame.due for frame in result.frames)
    assert "antrum found in 1 of 1 scans" in summary([result])
