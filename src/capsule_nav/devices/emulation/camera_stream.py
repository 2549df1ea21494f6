"""The capsule's camera as a Motion JPEG stream on loopback, rendered in a process of its own."""

import multiprocessing
import os
import signal
import socket
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import cv2
import numpy as np

from capsule_nav.anatomy.stomach import Stomach
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import TrueState
from capsule_nav.sim.camera import SimulatedCamera
from capsule_nav.sim.film import true_lens
from capsule_nav.vectors import Array

QUALITY = (cv2.IMWRITE_JPEG_QUALITY, 95)
SEND_TIMEOUT = 1.0
CAMERA_DELAY = 0.015  # about what rendering and streaming a frame take on an idle host


class MjpegServer:
    """Multipart JPEG over bare TCP: FFmpeg would take an http URL to the user's proxy."""

    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setblocking(False)
        self._viewers: list[socket.socket] = []
        self.url = "tcp://{}:{}".format(*self._listener.getsockname())

    def watched(self) -> bool:
        with suppress(BlockingIOError):
            viewer, _ = self._listener.accept()
            viewer.settimeout(SEND_TIMEOUT)
            viewer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._viewers.append(viewer)
        return bool(self._viewers)

    def show(self, image: Array) -> None:
        jpeg = cv2.imencode(".jpg", image, QUALITY)[1].tobytes()
        part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg)
        for viewer in list(self._viewers):
            try:
                viewer.sendall(part)
            except OSError:
                self._viewers.remove(viewer)
                viewer.close()

    def close(self) -> None:
        for link in (*self._viewers, self._listener):
            link.close()


class CameraStream:
    def __init__(self, rig: Rig, stomach: Stomach, seed: int, first: TrueState, start_method: str) -> None:
        context: Any = multiprocessing.get_context(start_method)
        self._pipe, far_end = context.Pipe()
        arguments = (far_end, self._pipe, rig, stomach, seed, first)
        self._process = context.Process(target=_film, args=arguments, daemon=True)
        self._process.start()
        far_end.close()
        self._rate, self._last = rig.camera.frame_rate, -1
        self.url: str = self._pipe.recv()
        self._idle = True

    def follow(self, truth: TrueState, epoch: float) -> None:
        """Has a frame made if one is due, unless the renderer is busy. The twin's clock began at the host's `epoch`."""
        number = int(truth.time * self._rate)
        if number > self._last and not self._pipe.closed:
            self._last = number
            try:
                if self._idle or (self._pipe.poll() and self._pipe.recv()):
                    self._idle = False
                    self._pipe.send((truth, epoch + truth.time))
            except (EOFError, OSError):
                self.cut()

    def cut(self) -> None:
        self._pipe.close()

    def close(self) -> None:
        self.cut()
        self._process.kill()
        self._process.join()


def _film(pipe: Connection, near_end: Connection, rig: Rig, stomach: Stomach, seed: int, truth: TrueState) -> None:
    near_end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # it ends when the pipe does
    os.nice(10)
    cv2.setNumThreads(1)
    camera, server = SimulatedCamera(rig, stomach, np.random.default_rng([seed, 4])), MjpegServer()
    camera.render(true_lens(rig, truth), truth.time)
    with suppress(EOFError, OSError):
        pipe.send(server.url)
        while True:
            truth, exposed_at = pipe.recv()
            if server.watched():
                image = camera.render(true_lens(rig, truth), truth.time)[0]
                # The driver dates a frame by its arrival, so one that a busy host has held up would get a wrong pose.
                if time.monotonic() < exposed_at + CAMERA_DELAY + rig.safety.stale_after:
                    server.show(image)
            pipe.send(True)
    server.close()
