"""The capsule's camera, through OpenCV."""

import os
import time

import cv2

from capsule_nav.devices.faults import DeviceFault
from capsule_nav.devices.feed import Feed
from capsule_nav.devices.lens import Lens
from capsule_nav.optics import camera_model
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import CameraFrame

OPEN_TIMEOUT = 5.0
SILENCE = 1.0  # a radio link drops out for moments, and the scan can wait for the camera
# By default FFmpeg studies a stream for seconds, and then plays those seconds late.
PROMPT_STREAM = "fflags;nobuffer|flags;low_delay|fpsprobesize;0|analyzeduration;100000|rtsp_flags;prefer_tcp"


class CameraDriver(Feed[CameraFrame]):
    def __init__(self, rig: Rig) -> None:
        super().__init__(kept=1)
        source, calibration = rig.devices.camera_source, rig.devices.camera_calibration
        if source is None:
            raise DeviceFault("camera-unavailable", "set devices.camera_source to the camera's device or URL")
        if calibration is None:
            raise DeviceFault("camera-uncalibrated", "set devices.camera_calibration to its ROS calibration file")
        self.frames = 0  # that have arrived, handed out or not
        self._lens, self._delay = Lens(calibration, camera_model(rig)), rig.devices.camera_delay
        self._silence, self._arrived = SILENCE + rig.safety.stale_after + 2 / rig.camera.frame_rate, time.monotonic()
        self._capture = self._open(source, rig.camera.frame_rate)
        # The source is not quoted, since a URL may hold a password.
        if not self._capture.isOpened():
            raise DeviceFault("camera-unavailable", "devices.camera_source cannot be opened; is it on, and not in use?")
        self._start(DeviceFault("camera-loss", "the camera opens but sends no frames; check the capsule's power"))

    def read(self, timeout: float = 0.0) -> CameraFrame | None:
        """The newest frame, undistorted, unless it has been handed out already. Waits up to `timeout` for one."""
        for frame in self._take(timeout):
            return CameraFrame(frame.time, self._lens.undistort(frame.image))
        if time.monotonic() - self._arrived > self._silence:  # V4L2 would wait ten seconds to say so
            self._fault = DeviceFault("camera-loss", f"no frame for {self._silence:.1f} s; check the capsule's power")
        self.check()
        return None

    def _open(self, source: int | str, frame_rate: float) -> cv2.VideoCapture:
        if isinstance(source, str) and "://" in source:
            os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", PROMPT_STREAM)
            options = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, round(OPEN_TIMEOUT * 1e3)]
            options += [cv2.CAP_PROP_READ_TIMEOUT_MSEC, round(self._silence * 1e3)]
            options += [cv2.CAP_PROP_N_THREADS, 1]  # each further decoding thread holds back a frame
            return cv2.VideoCapture(source, cv2.CAP_FFMPEG, options)
        capture = cv2.VideoCapture(int(source) if str(source).isdecimal() else source, cv2.CAP_V4L2)
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, self._lens.size[0])
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self._lens.size[1])
        capture.set(cv2.CAP_PROP_FPS, frame_rate)
        return capture

    def _poll(self) -> None:
        if not self._capture.grab():
            raise DeviceFault("camera-loss", "the camera has stopped sending; check its cable and the capsule's power")
        self._arrived = time.monotonic()
        decoded, image = self._capture.retrieve()
        if not decoded:
            return
        if image.shape[1::-1] != self._lens.size:
            sizes = "frames are {} x {}, but the calibration is for {} x {}".format(
                *image.shape[1::-1], *self._lens.size
            )
            raise DeviceFault("camera-mismatch", f"{sizes}; calibrate at the size that the camera sends")
        self.frames += 1
        self._deliver([CameraFrame(self._arrived - self._delay, image)])

    def _release(self) -> None:
        self._capture.release()
