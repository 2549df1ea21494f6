"""The emulated controller's sockets, on a loopback address of their own. Nothing here blocks."""

import os
import selectors
import socket
import struct
import time
from collections.abc import Sequence
from contextlib import ExitStack

from capsule_nav.devices.emulation.controller import Controller
from capsule_nav.devices.emulation.rtde import DashboardSession, RtdeSession, ScriptSession, Session
from capsule_nav.devices.robot_link import RTDE_PORT
from capsule_nav.errors import InputError
from capsule_nav.signals import ArmState

PORTS = {RTDE_PORT: RtdeSession, 29999: DashboardSession, 30003: ScriptSession}


class RobotServer:
    """ur_rtde's ports are fixed, so emulators share a machine by taking the first free of 127.0.0.2 to 127.0.0.254."""

    def __init__(self, controller: Controller, hosts: Sequence[int] = range(2, 255)) -> None:
        self.controller, self.frozen = controller, False
        self.sessions: list[Session] = []
        self._sockets: dict[socket.socket, Session] = {}
        self._selector, self._cycles = selectors.DefaultSelector(), 0
        # Starting somewhere else each time keeps a driver that outlived its emulator away from the next one.
        for index in range(os.getpid(), os.getpid() + len(hosts)):
            self.address = f"127.0.0.{hosts[index % len(hosts)]}"
            try:
                self._listeners = self._listen()
                return
            except OSError as error:
                cause = os.strerror(error.errno or 0)
        self._selector.close()
        ports = ", ".join(map(str, PORTS))
        raise InputError(f"the emulated robot cannot listen on ports {ports} ({cause}); stop URSim or what holds them")

    def serve(self) -> None:
        """Take in whatever has arrived. A frozen link carries nothing, but stays open."""
        for key, _ in [] if self.frozen else self._selector.select(0):
            link = key.fileobj
            assert isinstance(link, socket.socket)
            if link in self._sockets:
                self._receive(link)
            else:
                self._accept(link, key.data)

    def run_cycle(self, state: ArmState) -> None:
        now = time.monotonic()
        self.serve()
        outputs = self.controller.run_cycle(state, now)
        self._cycles += 1
        for link, session in [] if self.frozen else list(self._sockets.items()):
            self._send(link, session.stream(outputs, self._cycles))

    def hang_up(self, only_control: bool = False) -> None:
        for link, session in list(self._sockets.items()):
            if session.claimed or not only_control:
                self._drop(link)

    def close(self) -> None:
        self.hang_up()
        self._listeners.close()
        self._selector.close()

    def _listen(self) -> ExitStack:
        with ExitStack() as stack:
            listeners = [stack.enter_context(socket.create_server((self.address, port))) for port in PORTS]
            for listener, kind in zip(listeners, PORTS.values(), strict=True):
                self._selector.register(listener, selectors.EVENT_READ, kind)
            return stack.pop_all()

    def _accept(self, listener: socket.socket, kind: type[Session]) -> None:
        link, _ = listener.accept()
        link.setblocking(False)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._sockets[link] = session = kind(self.controller, self.sessions)
        self.sessions.append(session)
        self._selector.register(link, selectors.EVENT_READ)
        self._send(link, session.greeting)

    def _receive(self, link: socket.socket) -> None:
        try:
            if data := link.recv(65536):
                return self._send(link, self._sockets[link].receive(data))
        except (OSError, ValueError, LookupError, ArithmeticError, struct.error):
            pass  # like a real controller, it drops a client that it cannot understand
        self._drop(link)

    def _send(self, link: socket.socket, data: bytes) -> None:
        try:
            if data:
                link.sendall(data)
        except OSError:  # gone, or it has stopped reading
            self._drop(link)

    def _drop(self, link: socket.socket) -> None:
        self._selector.unregister(link)
        self.sessions.remove(self._sockets.pop(link))
        link.close()
