"""The three protocols of a UR controller, one connection each: RTDE, the dashboard and the script port."""

import struct
from typing import Any

from capsule_nav.devices.emulation.controller import Controller

HEADER = struct.Struct(">HB")
FORMATS = {"DOUBLE": "d", "INT32": "i", "UINT32": "I", "VECTOR6D": "6d"}
TYPES = {
    **dict.fromkeys(("timestamp", "speed_scaling", "target_speed_fraction"), "DOUBLE"),
    **dict.fromkeys(("actual_q", "actual_qd", "actual_TCP_pose", "external_force_torque"), "VECTOR6D"),
    **dict.fromkeys(("robot_status_bits", "safety_status_bits", "runtime_state"), "UINT32"),
    **{f"{side}put_int_register_{index}": "INT32" for side in ("in", "out") for index in range(48)},
    **{f"{side}put_double_register_{index}": "DOUBLE" for side in ("in", "out") for index in range(48)},
    "robot_mode": "INT32",
}


class Session:
    """Bytes in, bytes out."""

    greeting = b""

    def __init__(self, controller: Controller, others: "list[Session]") -> None:
        self.claimed: set[str] = set()  # input registers
        self._controller, self._others, self._pending = controller, others, b""

    def receive(self, data: bytes) -> bytes:
        raise NotImplementedError

    def stream(self, outputs: dict[str, Any], cycle: int) -> bytes:
        return b""


class Recipe:
    def __init__(self, names: bytes) -> None:
        self.names = names.decode().rstrip(",").split(",")
        self.types = [TYPES.get(name, "NOT_FOUND") for name in self.names]
        self._layout = struct.Struct(">" + "".join(FORMATS.get(kind, "") for kind in self.types))

    def pack(self, outputs: dict[str, Any]) -> bytes:
        values: list[float] = []
        for name, kind in zip(self.names, self.types, strict=True):
            values.extend(outputs[name] if kind == "VECTOR6D" else [outputs.get(name, 0)])
        return self._layout.pack(*values)

    def unpack(self, data: bytes) -> dict[str, Any]:
        """Of a vector, which ur_rtde puts last, only the first value."""
        return dict(zip(self.names, self._layout.unpack_from(data), strict=False))


class RtdeSession(Session):
    def __init__(self, controller: Controller, others: list[Session]) -> None:
        super().__init__(controller, others)
        self._inputs: list[Recipe] = []
        self._outputs, self._every, self._started = Recipe(b"timestamp"), 1, False

    def receive(self, data: bytes) -> bytes:
        self._pending += data
        replies = b""
        while len(self._pending) >= HEADER.size:
            size, kind = HEADER.unpack_from(self._pending)
            if size < HEADER.size:
                raise ValueError("not an RTDE packet")
            if len(self._pending) < size:
                break
            payload, self._pending = self._pending[HEADER.size : size], self._pending[size:]
            if chr(kind) == "U":
                self._controller.write(self._inputs[payload[0] - 1].unpack(payload[1:]))
            else:
                replies += _packet(chr(kind), self._answer(chr(kind), payload))
        return replies

    def stream(self, outputs: dict[str, Any], cycle: int) -> bytes:
        due = self._started and cycle % self._every == 0
        return _packet("U", b"\x01" + self._outputs.pack(outputs)) if due else b""

    def _answer(self, kind: str, payload: bytes) -> bytes:
        if kind == "v":
            return struct.pack(">4I", *self._controller.version)
        if kind == "O":
            self._every = max(int(1 / self._controller.cycle / struct.unpack_from(">d", payload)[0] + 1e-6), 1)
            self._outputs = Recipe(payload[8:])
            return b"\x01" + ",".join(self._outputs.types).encode()
        if kind == "I":
            recipe = Recipe(payload)
            if any(other.claimed.intersection(recipe.names) for other in self._others if other is not self):
                return b"\x00" + b",".join([b"IN_USE"] * len(recipe.names))
            self.claimed.update(recipe.names)
            self._inputs.append(recipe)
            return bytes([len(self._inputs)]) + ",".join(recipe.types).encode()
        if kind in "SP":
            self._started = kind == "S"
        return b"\x01"


def _packet(kind: str, payload: bytes) -> bytes:
    return HEADER.pack(HEADER.size + len(payload), ord(kind)) + payload


class DashboardSession(Session):
    greeting = b"Connected: Universal Robots Dashboard Server\n"

    def receive(self, data: bytes) -> bytes:
        *lines, self._pending = (self._pending + data).split(b"\n")
        if b"stop" in lines:
            self._controller.stop()
        answers = {
            b"PolyscopeVersion": "URSoftware " + ".".join(map(str, self._controller.version)),
            b"get serial number": "20195500000",
            b"is in remote control": str(self._controller.remote).lower(),
            b"stop": "Stopped",
        }
        return "".join(answers.get(line, "could not understand") + "\n" for line in lines).encode()


class ScriptSession(Session):
    def receive(self, data: bytes) -> bytes:
        *lines, self._pending = (self._pending + data).split(b"\n")
        if b"end" in lines:  # not indented, so it closes the program
            self._controller.play()
        return b""
