"""Reaching a UR controller through ur_rtde, whose constructors and blocking calls have no useful timeout."""

import socket
import time
from collections.abc import Callable
from typing import Any

from capsule_nav.devices.faults import DeviceFault
from capsule_nav.settings.rig import Rig

RTDE_PORT = 30004
CYCLE = {"ur5": 0.008, "ur5e": 0.002}
HOST_LATENCY = 0.010  # the part of the loop's latency that passes before a command is sent
ATTEMPTS, PAUSE, ANSWER_TIMEOUT = 3, 0.3, 1.0
ASK_PROTOCOL_2 = b"\x00\x05V\x00\x02"


def connect(rig: Rig, interface: Callable[[str], Any]) -> Any:
    """Calls `interface` with the robot's address, a bounded number of times."""
    address = rig.devices.robot_address
    if not address:
        raise DeviceFault("arm-unavailable", "set devices.robot_address to the robot's address; it has no default")
    for attempt in range(ATTEMPTS):
        time.sleep(PAUSE if attempt else 0.0)
        try:
            with socket.create_connection((address, RTDE_PORT), ANSWER_TIMEOUT) as probe:
                probe.sendall(ASK_PROTOCOL_2)
                if not probe.recv(4):
                    raise ConnectionError("it hung up")
            return interface(address)
        except (OSError, RuntimeError, ValueError) as error:
            cause = " ".join(str(error).split())
    if "already in use" in cause:
        raise DeviceFault(
            "arm-in-use",
            "the robot's RTDE input registers are taken, by a fieldbus (disable EtherNet/IP, PROFINET and MODBUS under "
            "Installation, and restart it) or by another RTDE client (stop it: only one program may own the arm)",
        )
    if "remote control" in cause:
        raise DeviceFault("arm-local-mode", "switch the pendant to Remote Control")
    raise DeviceFault(
        "arm-unreachable",
        f"no RTDE link to {address} after {ATTEMPTS} attempts ({cause}); check the robot's power, the cable, "
        "devices.robot_address, and that the RTDE service is enabled",
    )
