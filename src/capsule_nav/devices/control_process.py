"""ur_rtde's control interface, in a process of its own.

Its calls can block for minutes, and when the link drops it reconnects unasked and can crash. A process can be timed
out and kept from reconnecting, and its death is only a fault.
"""

import os
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

STATUS_RATE = 62.5  # this link reads only whether the script is ready, and each packet costs CPU
CONNECT_TIMEOUT = 10.0
STANDARD_STREAMS = 3


class ControlProcess:
    def __init__(self, address: str) -> None:
        self._calls = 0
        self._pipe, far_end = Pipe()
        with far_end:
            command, quiet = [sys.executable, "-P", __file__, str(far_end.fileno())], subprocess.DEVNULL
            self._process = subprocess.Popen(
                command, pass_fds=[far_end.fileno()], stdin=quiet, stdout=quiet, stderr=quiet
            )
        try:
            self.call("connect", address, timeout=CONNECT_TIMEOUT)
        except BaseException:
            self.close()
            raise

    def call(self, method: str, *arguments: object, timeout: float) -> Any:
        """Raises ur_rtde's error as a RuntimeError, or a ConnectionError once it has died or failed to answer."""
        self._calls += 1
        with suppress(EOFError, OSError):
            self._pipe.send((self._calls, method, arguments))
            while self._pipe.poll(timeout):
                number, answer = self._pipe.recv()
                if number != self._calls:  # to a call that Ctrl-C cut short
                    continue
                if isinstance(answer, RuntimeError):
                    raise answer
                return answer
        self.close()
        raise ConnectionError("ur_rtde gave no answer")

    def close(self) -> None:
        self._pipe.close()
        self._process.kill()
        self._process.wait()


def _serve(pipe: Connection) -> None:
    from rtde_control import RTDEControlInterface

    robot: Any = None
    while True:
        number, method, arguments = pipe.recv()
        try:
            if method == "connect":
                # With this flag alone it uploads no script, so a connection that is refused stops no program.
                robot, answer = RTDEControlInterface(*arguments, STATUS_RATE, RTDEControlInterface.FLAG_NO_WAIT), None
                # It can open no further socket. Its endless reconnecting would feed the watchdog of a moving arm.
                resource.setrlimit(resource.RLIMIT_NOFILE, (STANDARD_STREAMS, STANDARD_STREAMS))
            else:
                answer = robot.isConnected() and getattr(robot, method)(*arguments)
        except (RuntimeError, ValueError) as error:
            answer = RuntimeError(str(error))
        pipe.send((number, answer))


if __name__ == "__main__":
    for ending in (signal.SIGINT, signal.SIGTERM):  # the driver still has to stop the arm; this ends with its pipe
        signal.signal(ending, signal.SIG_IGN)
    try:
        _serve(Connection(int(sys.argv[1])))
    finally:
        os._exit(0)
