"""The real OpenCV on a stream."""

import time
from contextlib import closing
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from capsule_nav.devices.camera_driver import CameraDriver
from capsule_nav.devices.emulation.camera_stream import MjpegServer
from capsule_nav.devices.faults import DeviceFault
from capsule_nav.devices.lens import Lens, write_ideal_calibration
from capsule_nav.errors import InputError
from capsule_nav.optics import camera_model, in_cone

CALIBRATION = """image_width: 640
image_height: 480
camera_name: capsule
camera_matrix:
  rows: 3
  cols: 3
  data: [{focal}, 0., 325.,
         0., {focal}, 236.,
         0., 0., 1.]
distortion_model: {model}
distortion_coefficients:
  rows: 1
  cols: {count}
  data: [{coefficients}]
rectification_matrix: {{rows: 3, cols: 3, data: [1, 0, 0, 0, 1, 0, 0, 0, 1]}}
"""


def calibration(folder, focal=200.0, model="plumb_bob", coefficients="-0.15, 0.02, 1e-3, -1e-3, 0"):
    text = CALIBRATION.format(focal=focal, model=model, coefficients=coefficients, count=coefficients.count(",") + 1)
    (folder / "camera.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    return folder / "camera.yaml"


@pytest.mark.parametrize(
    ("model", "coefficients"),
    [
        ("plumb_bob", "-0.15, 0.02, 1e-3, -1e-3, 0"),
        ("rational_polynomial", "0.1, 0.01, 0, 0, 0, 0.3, 0.01, 0"),
        ("equidistant", "0.05, -0.01, 0, 0"),
    ],
)
def test_a_spot_lands_where_the_ideal_camera_would_see_it(rig, tmp_path, model, coefficients):
    ideal = camera_model(rig)
    lens = Lens(calibration(tmp_path, 200.0, model, coefficients), ideal)
    project = (cv2.fisheye if model == "equidistant" else cv2).projectPoints
    matrix, terms = np.array([[200.0, 0, 325], [0, 200, 236], [0, 0, 1]]), np.array(coefficients.split(","), float)
    rows, columns = np.indices((480, 640))
    for pixel in np.array([[127.5, 71.5], [185.0, 60.0], [90.0, 118.0]]):
        ray = ideal.rays_through(pixel).reshape(1, 1, 3)
        column, row = project(ray, np.zeros(3), np.zeros(3), matrix, terms)[0].ravel()
        spot = 255 * np.exp(-((columns - column) ** 2 + (rows - row) ** 2) / 18)
        seen = lens.undistort(np.dstack([spot] * 3).astype(np.uint8))[..., 0]
        centre = (np.indices(seen.shape) * seen).sum(axis=(1, 2)) / seen.sum()
        assert centre[::-1] == pytest.approx(pixel, abs=0.15)
    assert (lens.undistort(np.full((480, 640, 3), 99, np.uint8))[..., 0] == 99 * in_cone(ideal)).all()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"focal": 400.0, "coefficients": "0, 0, 0, 0, 0"}, r"sees a cone of 6[01]\.\d°.* is 102.0°"),
        ({"coefficients": "-0.4, 0, 0, 0, 0"}, r"sees a cone of 8[45]\.\d°"),
        ({"coefficients": "0, 0, 0, 0"}, "plumb_bob has 5 distortion_coefficients, not 4"),
        ({"model": "omni"}, "distortion_model"),
        ({"focal": 0.0}, "positive focal lengths"),
        ({"focal": ".nan"}, "finite"),
    ],
)
def test_an_unusable_calibration_is_refused(rig, tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        Lens(calibration(tmp_path, **changes), camera_model(rig))


@pytest.fixture
def camera(patient_rig, tmp_path, repeating, monkeypatch):
    """Each frame is a little brighter than the last. `sent` holds when each brightness left."""
    monkeypatch.delenv("OPENCV_FFMPEG_CAPTURE_OPTIONS", raising=False)
    write_ideal_calibration(camera_model(patient_rig), tmp_path / "ideal.yaml")
    server = MjpegServer()
    devices = {"camera_source": server.url, "camera_calibration": tmp_path / "ideal.yaml"}
    camera = SimpleNamespace(rig=patient_rig.changed({"devices": devices}), sent={}, on=True)

    def show(number):
        if not camera.on:
            server.close()
        elif server.watched():
            camera.sent[brightness := 4 * number % 256] = time.monotonic()
            server.show(np.full((144, 256, 3), brightness, np.uint8))

    with closing(server), repeating(show, 1 / 30):
        yield camera


@pytest.mark.real_time
def test_a_slow_reader_gets_the_newest_frame_once_and_a_loss_latches(camera, until):
    with CameraDriver(camera.rig) as driver:
        first = until(driver.read)
        arrived = driver.frames
        until(lambda: driver.frames >= arrived + 8)
        frames = [first, driver.read(), *(until(driver.read) for _ in range(5))]
        levels = np.array([4 * round(frame.image[72, 128, 0] / 4) for frame in frames])
        assert (levels[1] - levels[0]) % 256 >= 4 * 8 and np.diff(levels).all()
        assert all(frame.time > camera.sent[level] for frame, level in zip(frames, levels, strict=True))
        camera.on = False
        with pytest.raises(DeviceFault, match="camera-loss"):
            until(lambda: driver.read() and False)
        with pytest.raises(DeviceFault, match="camera-loss"):
            driver.read()


@pytest.mark.real_time
def test_the_cameras_own_delay_is_taken_off_the_stamp(camera, until):
    with CameraDriver(camera.rig.changed({"devices": {"camera_delay": 0.5}})) as driver:
        assert until(driver.read).time <= time.monotonic() - 0.5


@pytest.mark.real_time
def test_frames_of_another_size_than_calibrated_are_refused(camera, tmp_path):
    with pytest.raises(DeviceFault, match="camera-mismatch: frames are 256 x 144"):
        CameraDriver(camera.rig.changed({"devices": {"camera_calibration": calibration(tmp_path)}}))


def test_a_missing_camera_or_calibration_is_named(rig, tmp_path):
    devices = {}
    for added, cause in (
        ({}, "set devices.camera_source"),
        ({"camera_source": str(tmp_path / "video")}, "set devices.camera_calibration"),
        ({"camera_calibration": calibration(tmp_path)}, "cannot be opened"),
    ):
        devices |= added
        with pytest.raises(DeviceFault, match=cause):
            CameraDriver(rig.changed({"devices": devices}))
