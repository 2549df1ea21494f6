from dataclasses import replace

import numpy as np
import onnx
import pytest

from capsule_nav.errors import InputError
from capsule_nav.optics import VIEW_SIZE, Pinhole, View, in_cone, pixel_rays, square_image
from capsule_nav.perception.depth import DepthEstimator
from capsule_nav.perception.depth_network import DEPTH_SIZE, SHIPPED_NETWORK
from capsule_nav.sim.camera import SimulatedCamera
from capsule_nav.sim.lens_poses import random_flight
from capsule_nav.studies import depth_study as study


@pytest.fixture(scope="module")
def shots(rig, stomach, wall):
    camera = SimulatedCamera(rig, stomach, np.random.default_rng(0))
    lenses = random_flight(rig, wall, np.random.default_rng(0), 40, 0.1)
    frames = [camera.render(lens, 0.1 * index) for index, lens in enumerate(lenses)]
    views = [View(0.1 * index, square_image(frames[index][0]), lens, 0.02) for index, lens in enumerate(lenses)]
    return [(view, depth) for view, (_, depth) in zip(views, frames, strict=True)]


def scale_of(depth, truth):
    return np.nanmedian(depth / study.at_depth_pixels(truth))


def test_estimator_beats_the_network_which_beats_brightness_fitted_to_the_same_frames(rig, shots):
    network = DepthEstimator(rig).network
    whole = study.score_depth(rig, *zip(*study.through_jpeg(shots, 80), strict=True))
    alone = study.errors_of(rig, lambda view: network.predict(view.image), shots)
    assert whole.rmse < alone.rmse < study.errors_of(rig, study.brightness_baseline(rig, shots), shots).rmse
    assert whole.rmse < 0.0018 and abs(whole.bias) < 0.0005
    assert SHIPPED_NETWORK.stat().st_size < 5e6


@pytest.mark.parametrize("factor", [0.5, 2.0])
def test_scale_comes_from_the_poses_and_is_kept_while_the_capsule_hovers(rig, shots, factor):
    estimator = DepthEstimator(rig)
    predict = estimator.network.predict
    estimator.network.predict = lambda image: factor * predict(image)
    estimator.estimate(shots[0][0])
    assert estimator.sigma.min() > 0.15
    scales = [scale_of(estimator.estimate(view), truth) for view, truth in shots[1:20]]
    assert np.median(scales[5:]) == pytest.approx(1, abs=0.02)
    assert estimator.sigma.max() < 0.08
    view, truth = shots[19]
    hovering = [estimator.estimate(replace(view, time=view.time + 20 + 0.1 * index)) for index in range(30)]
    assert scale_of(hovering[-1], truth) == pytest.approx(scales[-1], abs=0.02)


@pytest.mark.parametrize("brightest", [1, 256])
def test_blank_or_random_frames_give_numbers_in_the_cone_and_no_confidence(rig, shots, brightest):
    estimator, rng = DepthEstimator(rig), np.random.default_rng(0)
    for view, _ in shots[:8]:
        depth = estimator.estimate(replace(view, image=rng.integers(brightest, size=view.image.shape, dtype=np.uint8)))
        assert depth.dtype == np.float32
        assert (np.isfinite(depth) == in_cone(Pinhole(DEPTH_SIZE, DEPTH_SIZE, 1.0))).all()
        assert estimator.sigma.min() > 0.15


def test_errors_count_the_true_range_only_and_are_not_rescaled(rig, shots):
    truth = np.full((VIEW_SIZE, 2 * VIEW_SIZE), 0.02)
    truth[:72] = 0.07
    errors = study.errors_of(rig, lambda view: np.full((DEPTH_SIZE, DEPTH_SIZE), 0.017), [(shots[0][0], truth)] * 2)
    assert (errors.rmse, errors.bias) == pytest.approx((0.003, -0.003))
    assert errors.pixels == pytest.approx(np.pi / 4 * DEPTH_SIZE**2, rel=0.01)


def test_truth_is_read_along_the_estimates_own_rays():
    model = Pinhole(1280, 720, 1.8)
    expected = pixel_rays(model.square(DEPTH_SIZE))
    np.testing.assert_allclose(study.at_depth_pixels(pixel_rays(model)[..., 0]), expected[..., 0], atol=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": "2"}, "format_version 2"),
        ({"scale": "relative"}, "relative, not metric"),
        ({"field_of_view": "2.4435"}, "140°.*102°"),
        ({"field_of_view": "wide"}, "not a depth network"),
    ],
)
def test_a_network_that_does_not_fit_is_refused_by_name(rig, tmp_path, change, message):
    model = onnx.load(SHIPPED_NETWORK)
    onnx.helper.set_model_props(model, {entry.key: entry.value for entry in model.metadata_props} | change)
    onnx.save(model, tmp_path / "depth.onnx")
    with pytest.raises(InputError, match=message):
        DepthEstimator(rig.changed({"camera": {"depth_network": tmp_path / "depth.onnx"}}))
