"""Both ends of the operator's services."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rclpy
from rclpy.node import Node
from std_srvs.srv import Trigger

from capsule_nav.errors import InputError
from capsule_nav.nodes.table import NO_LOG_FILES, SERVICES

FINDING, ANSWERING = 5.0, 30.0


class Services:
    def __init__(self, node: Node) -> None:
        self._services = {name: node.create_service(Trigger, name, lambda *_: None) for name in SERVICES}

    def answer(self, handle: Callable[[str], str]) -> None:
        """Does not wait. `handle` returns the answer to a request, or raises InputError to refuse it."""
        for name, service in self._services.items():
            request, header = service.handle.service_take_request(Trigger.Request)
            if request is not None:
                try:
                    response = Trigger.Response(success=True, message=handle(name))
                except InputError as refusal:
                    response = Trigger.Response(success=False, message=str(refusal))
                service.send_response(response, header)


def call(namespace: str, name: str) -> str:
    """Returns the answer. Raises InputError if the request is refused, or no scan is there."""
    with operator_node(namespace) as node:
        client = node.create_client(Trigger, name)
        if not client.wait_for_service(FINDING):
            raise InputError(f"no scan offers {namespace}/{name}; is it running, on this host and ROS_DOMAIN_ID?")
        future = client.call_async(Trigger.Request())
        rclpy.spin_until_future_complete(node, future, timeout_sec=ANSWERING)
        if not future.done():
            raise InputError(f"the scan did not answer {namespace}/{name}, and may yet obey it")
        if not future.result().success:
            raise InputError(future.result().message)
        return future.result().message


@contextmanager
def operator_node(namespace: str) -> Iterator[Node]:
    rclpy.init(args=NO_LOG_FILES)
    try:
        yield rclpy.create_node("operator", namespace=namespace, start_parameter_services=False)
    finally:
        rclpy.try_shutdown()
