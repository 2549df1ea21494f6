from dataclasses import replace

import cv2
import numpy as np
import pytest

from capsule_nav.anatomy.wall import clearance
from capsule_nav.optics import (
    OPTICAL_TO_CAPSULE,
    LensPose,
    camera_model,
    in_cone,
    lens_facing,
    pixel_rays,
    square_image,
)
from capsule_nav.perception.frame_check import FrameCheck
from capsule_nav.signals import CameraFrame
from capsule_nav.sim.camera import SimulatedCamera
from capsule_nav.sim.lens_poses import random_flight, random_lens_poses
from capsule_nav.vectors import as_vec

RADIUS = 0.04


def filming(rig, stomach, seed=0):
    return SimulatedCamera(rig, stomach, np.random.default_rng(seed))


def in_ball(sphere, ahead):
    """Looking along +x, from this far ahead of the middle."""
    return LensPose(sphere.mesh.centroid + np.array([ahead, 0, 0]), OPTICAL_TO_CAPSULE)


def through_jpeg(image):
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 70])[1], cv2.IMREAD_COLOR)


@pytest.fixture(scope="module")
def sphere(ball):
    return ball(RADIUS)


@pytest.fixture(scope="module")
def poses(rig, wall):
    return random_lens_poses(rig, wall, np.random.default_rng(0), 20)


@pytest.mark.parametrize("size", [(256, 144), (97, 130), (1280, 720)])
def test_depth_is_metres_along_the_axis_at_any_resolution(rig, sphere, size):
    rig = rig.changed({"camera": {"width": size[0], "height": size[1]}})
    image, depth = filming(rig, sphere).render(in_ball(sphere, 0), 0.0)
    cone = in_cone(camera_model(rig))
    assert (image.shape, image.dtype, depth.dtype) == ((size[1], size[0], 3), np.uint8, np.float32)
    distances = depth * np.linalg.norm(pixel_rays(camera_model(rig)), axis=-1)
    assert np.abs(distances[cone] - RADIUS).max() < 1e-4
    assert not depth[~cone].any()
    assert not image[~cone].any()
    assert FrameCheck(rig).trouble(CameraFrame(0.0, image)) is None


def test_edges_in_depth_are_edges_in_colour_to_the_pixel(rig, sphere):
    lens = in_ball(sphere, 0)
    plate = lens.to_base(np.array([[-4, -5, 12], [5, -4, 12], [4, 6, 12], [-6, 3, 12]]) / 1000)
    faces = np.vstack([sphere.faces, len(sphere.vertices) + np.array([[0, 1, 2], [0, 2, 3]])])
    vertices, progress = np.vstack([sphere.vertices, plate]), np.r_[sphere.progress, np.full(4, 0.9)]
    image, depth = filming(rig, replace(sphere, vertices=vertices, faces=faces, progress=progress)).render(lens, 0.0)
    near, red = (depth > 0.01) & (depth < 0.02), image[..., 2]
    assert near.sum() > 1500
    assert np.array_equal(near, red >= red[near].min())


def test_the_seed_decides_the_look_and_not_the_depth(rig, stomach, poses):
    first, again, other = (filming(rig, stomach, seed).render(poses[0], 0.0) for seed in (1, 1, 2))
    assert np.array_equal(first[0], again[0])
    assert np.array_equal(first[1], other[1])
    assert cv2.absdiff(first[0], other[0]).mean() > 3


def test_exposure_settles_in_a_few_frames_and_hides_the_distance(rig, sphere):
    camera = filming(rig, sphere)
    far = camera.render(in_ball(sphere, 0), 0.0)[0].mean()
    near = [camera.render(in_ball(sphere, 0.028), frame / 30)[0].mean() for frame in range(1, 15)]
    assert near[0] > 1.2 * far
    assert near[-1] == pytest.approx(far, rel=0.05)


def test_the_pylorus_is_dark_and_the_fundus_bluish(rig, sphere):
    def middle_over_rim(landmark):
        centre, heading = sphere.mesh.centroid, landmark - sphere.mesh.centroid
        image = filming(rig, sphere).render(lens_facing(rig, centre - heading / 2, heading, (0.3, 0.5, 1)), 0.0)[0]
        return image[70:74, 126:130].mean(axis=(0, 1)) / image[40:104, [96, 160]].mean(axis=(0, 1))

    fundus, antrum = map(middle_over_rim, (sphere.fundus, sphere.antrum))
    assert antrum[2] < 0.6
    assert fundus[0] > 1.1 * fundus[2]


@pytest.mark.parametrize("kind", ["bubbles", "markers"])
def test_bubbles_and_markers_show(rig, sphere, kind):
    camera = filming(rig.changed({"disturbances": {kind: 100}}), sphere)
    with_them = camera.render(in_ball(sphere, 0), 0.0)[0]
    camera.marks = camera.marks.chosen(np.r_[: len(camera.marks.reach) - 103, -3:0])
    changed = cv2.absdiff(with_them, camera.render(in_ball(sphere, 0), 0.0)[0]).max(axis=-1) > 30
    assert 50 < changed.sum() < 4000


def test_a_wandering_flight_keeps_to_the_lumen_and_to_a_scans_speed(rig, wall):
    positions = np.array([lens.position for lens in random_flight(rig, wall, np.random.default_rng(0), 100, 0.1)])
    assert min(clearance(wall, as_vec(position), 0.0)[0] for position in positions) > -0.001
    assert 0.002 < np.linalg.norm(np.diff(positions, axis=0), axis=1).mean() < 0.012


def test_ordinary_frames_raise_no_alarm(rig, stomach, poses):
    """Also with the camera still, and with its lens near the wall, on it, and sunk into it."""
    camera, rng, checks = filming(rig, stomach), np.random.default_rng(0), (FrameCheck(rig), FrameCheck(rig))
    for lens, gap in zip(poses, np.linspace(-0.002, 0.004, len(poses)), strict=True):
        camera.restyle(rng)
        image, depth = camera.render(lens, 0.0)
        nose = LensPose(lens.position + (depth[72, 128] - gap) * lens.rotation[:, 2], lens.rotation)
        for frame in (image, camera.render(nose, 1.0)[0], camera.render(nose, 1.03)[0]):
            assert checks[0].trouble(CameraFrame(0.0, frame)) is None
            assert checks[1].trouble(CameraFrame(0.0, through_jpeg(frame))) is None


def test_an_occlusion_is_named_while_it_lasts(rig, stomach, poses):
    camera = filming(rig.changed({"disturbances": {"occlusions": [[1.0, 0.4]]}}), stomach)
    frames = [through_jpeg(camera.render(poses[0], time)[0]) for time in (0.97, 1.0, 1.39, 1.42)]
    assert [FrameCheck(rig).trouble(CameraFrame(0.0, frame)) for frame in frames] == [
        None,
        "occluded",
        "occluded",
        None,
    ]


@pytest.mark.parametrize(
    ("spoil", "name"),
    [
        (np.zeros_like, "dark"),
        (lambda image: image // 20, "dark"),
        (lambda image: np.full_like(image, 255), "white"),
        (lambda image: np.where(image > 0, 250, 0).astype(np.uint8), "white"),
        (np.copy, "frozen"),
        (square_image, "wrong-size"),
        (lambda image: image[:0], "corrupt"),
        (lambda image: None, "corrupt"),
        (lambda image: image[..., 0], "corrupt"),
        (lambda image: image / 255, "corrupt"),
        (lambda image: np.random.default_rng(0).integers(256, size=image.shape, dtype=np.uint8), "corrupt"),
        (lambda image: np.vstack([image[:80], np.full_like(image[80:], 128)]), "corrupt"),
    ],
)
def test_a_bad_frame_is_named_and_the_next_good_one_passes(rig, stomach, poses, spoil, name):
    camera, check = filming(rig, stomach), FrameCheck(rig)
    first, second = (camera.render(poses[0], time)[0] for time in (0.0, 0.1))
    assert [check.trouble(CameraFrame(0.0, image)) for image in (first, spoil(first), second)] == [None, name, None]
