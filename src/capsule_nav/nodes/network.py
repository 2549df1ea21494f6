"""Keeps a graph on this host, and apart from other scans on it."""

import errno
import os
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from tempfile import NamedTemporaryFile

from capsule_nav.bags.topics import NAMESPACE
from capsule_nav.errors import InputError

# ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST would still listen on every interface. Without shared memory a killed node
# leaves nothing in /dev/shm. A lost datagram holds the lockstep until the next heartbeat, by default for 3 s. The
# buffer, which the kernel may cap, takes the burst in which a dozen nodes discover each other. Without the
# further announcements, nodes that start half a second apart take 3 s to meet.
LOOPBACK_PROFILE = b"""<?xml version="1.0" encoding="UTF-8"?>
<profiles xmlns="http://www.eprosima.com">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>loopback</transport_id>
      <type>UDPv4</type>
      <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>
      <receiveBufferSize>4194304</receiveBufferSize>
      <maxInitialPeersRange>100</maxInitialPeersRange>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="loopback" is_default_profile="true">
    <rtps>
      <useBuiltinTransports>false</useBuiltinTransports>
      <userTransports><transport_id>loopback</transport_id></userTransports>
      <builtin>
        <discovery_config>
          <initialAnnouncements>
            <count>20</count>
            <period><sec>0</sec><nanosec>100000000</nanosec></period>
          </initialAnnouncements>
        </discovery_config>
        <metatrafficUnicastLocatorList>
          <locator><udpv4><address>127.0.0.1</address></udpv4></locator>
        </metatrafficUnicastLocatorList>
        <initialPeersList><locator><udpv4><address>127.0.0.1</address></udpv4></locator></initialPeersList>
      </builtin>
    </rtps>
  </participant>
  <data_writer profile_name="prompt" is_default_profile="true">
    <times><heartbeatPeriod><sec>0</sec><nanosec>100000000</nanosec></heartbeatPeriod></times>
  </data_writer>
</profiles>
"""
LAST_DOMAIN = 232
_WIDENING = ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "ROS_LOCALHOST_ONLY", "FASTDDS_", "RMW_FASTRTPS_")


def check_rclpy(packages: Iterable[str] = ()) -> None:
    """Raises InputError if rclpy could not start, or one of these message packages is missing."""
    for package in ("rclpy", "std_srvs", *packages):
        if find_spec(package) is None:
            raise InputError(f"this needs {package}: source ROS 2 Jazzy, or pip install 'capsule_nav[ros]'")
    domain = os.environ.get("ROS_DOMAIN_ID") or "0"
    if not (domain.isdecimal() and int(domain) <= LAST_DOMAIN):
        raise InputError(f"ROS_DOMAIN_ID must be a number from 0 to {LAST_DOMAIN}, not {domain!r}")


@contextmanager
def on_loopback() -> Iterator[None]:
    """Within it, all that this process's environment says of discovery is replaced. Import rclpy only then."""
    before = dict(os.environ)
    with NamedTemporaryFile(prefix="capsule_nav_", suffix=".xml", buffering=0) as profile:
        profile.write(LOOPBACK_PROFILE)
        for name in before:
            if name.startswith(_WIDENING):
                del os.environ[name]
        os.environ.update(loopback_environment(Path(profile.name)))
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)


def loopback_environment(profile: Path) -> dict[str, str]:
    """This process's environment, with all it says of discovery replaced by a file that holds LOOPBACK_PROFILE."""
    return {name: value for name, value in os.environ.items() if not name.startswith(_WIDENING)} | {
        "RMW_IMPLEMENTATION": "rmw_fastrtps_cpp",
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
        "FASTRTPS_DEFAULT_PROFILES_FILE": str(profile),
        "FASTDDS_BUILTIN_TRANSPORTS": "SHM",  # Fast DDS carries on with these if it cannot load the profile
        "SKIP_DEFAULT_XML_FILE": "1",
    }


def claim_namespace() -> tuple[str, socket.socket]:
    """The first namespace that no scan on this host has. It is ours while any process holds the socket."""
    claim = socket.socket(socket.AF_UNIX)
    numbers, namespace = count(2), NAMESPACE
    while True:
        try:
            claim.bind(f"\0{namespace}")
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            namespace = f"{NAMESPACE}_{next(numbers)}"
        else:
            return namespace, claim
