"""Our end of `server.py`: Gazebo as a child process that takes one step for each order."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import Pipe
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from capsule_nav.arm.kinematics import JOINT_NAMES
from capsule_nav.errors import InputError
from capsule_nav.sim.gazebo.install import CONFIG, gazebo_environment, gazebo_prefix
from capsule_nav.vectors import Array

# An order: six joint speeds, the force and torque at the capsule's centre, and the lamp's strength.
FORCE, TORQUE, LAMP, ORDER_SIZE = 6, 9, 12, 13
# A state: six joint angles, two poses as position and x y z w quaternion, and the motion of the capsule's centre.
FLANGE, CAPSULE, VELOCITY, RATE = 6, 13, 20, 23
FRAME_PATIENCE = 120.0  # the first frame compiles shaders
MESA_HINT = "its camera needs Mesa: apt install libegl-mesa0 libgl1-mesa-dri"


class GazeboError(InputError):
    """Gazebo ended or hung, which is mostly a matter of its installation."""


class GazeboProcess:
    """It takes `folder` over, which holds world.sdf, and removes it when it ends. So it does when its owner dies."""

    def __init__(self, folder: Path, angles: Array, gui: bool) -> None:
        self._folder, self._log = folder, TemporaryFile()  # noqa: SIM115
        (self._steps, far_steps), (self._images, far_images) = Pipe(), Pipe()
        environment, descriptors = gazebo_environment(folder), [far_steps.fileno(), far_images.fileno()]
        script = [gazebo_prefix() / "bin" / "python", "-I", Path(__file__).with_name("server.py")]
        with far_steps, far_images:
            self._server = self._start(
                [*script, folder, *map(str, descriptors), *JOINT_NAMES], environment, pass_fds=descriptors, group=0
            )
        self._window = None
        if gui:
            desktop = {"XAUTHORITY": str(Path.home() / ".Xauthority")}
            desktop |= {name: os.environ[name] for name in ("DISPLAY", "XAUTHORITY") if name in os.environ}
            command = ["gz", "sim", "-g", "--gui-config", CONFIG / "window.config"]
            self._window = self._start(command, environment | desktop, pass_fds=[], group=self._server.pid)
        with self._explained():
            self._steps.send_bytes(angles.tobytes())
            self.state = np.frombuffer(self._steps.recv_bytes())

    @property
    def pid(self) -> int:
        return self._server.pid

    @property
    def cpu_seconds(self) -> float:
        """Of the server's threads so far."""
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def step(self, order: Array) -> Array:
        with self._explained():
            self._steps.send_bytes(order.tobytes())
            self.state = np.frombuffer(self._steps.recv_bytes())
        return self.state

    def next_image(self) -> tuple[float, Array]:
        """Waits for it. Gives its time on Gazebo's clock, and its RGB bytes."""
        with self._explained():
            if not self._images.poll(FRAME_PATIENCE):
                raise TimeoutError
            data = self._images.recv_bytes()
        return float(np.frombuffer(data, count=1)[0]), np.frombuffer(data, np.uint8, offset=8)

    def close(self) -> None:
        if self._log.closed:
            return
        os.killpg(self._server.pid, signal.SIGKILL)  # the window is in the server's group
        for process in filter(None, (self._server, self._window)):
            process.wait()
        for handle in (self._steps, self._images, self._log):
            handle.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _start(
        self, command: list, environment: dict[str, str], pass_fds: list[int], group: int
    ) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            pass_fds=pass_fds,
            process_group=group,
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError):
            self._log.seek(0)
            lines = self._log.read().decode(errors="replace").splitlines()
            self.close()
            # It misses a marker for the lamp whenever that is set.
            last = next((line for line in reversed(lines) if line.strip() and "find visual" not in line), "no message")
            hint = f" ({MESA_HINT})" if "ogre" in last.lower() else ""
            raise GazeboError(f"Gazebo stopped{hint}: {last}") from None
