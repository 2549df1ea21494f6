"""A Ray node that stays on loopback, and is killed when its input closes: `ray_node.py FOLDER [HEAD_ADDRESS]`.

`ray start` will not do. It takes 127.0.0.1 for the machine's outward address, or else refuses a second node. And even
with the dashboard and the usage statistics off, the dashboard's process asks cloud metadata servers where it runs.
"""

import os
import sys
from unittest.mock import patch

os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}

from ray._private.node import Node
from ray._private.parameter import RayParams

folder, head = sys.argv[1], next(iter(sys.argv[2:]), None)
# A dead node refuses the check at once, and a slow one has a minute to answer.
health = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 200, "health_check_timeout_ms": 60_000}
settings = RayParams(
    node_ip_address="127.0.0.1",
    gcs_address=head,
    temp_dir=folder,
    num_cpus=1,
    num_gpus=0,
    resources={"TPU": 0},  # not looked for, since that too asks a metadata server
    object_store_memory=80 * 2**20,
    min_worker_port=0,
    max_worker_port=0,
    dashboard_agent_listen_port=0,
    include_dashboard=False,
    include_log_monitor=False,
    no_monitor=True,
    _system_config=None if head else health | {"memory_monitor_refresh_ms": 0, "agent_register_timeout_ms": 300_000},
)
with patch.object(Node, "start_api_server"):
    node = Node(settings, head=not head, shutdown_at_exit=False, spawn_reaper=False)
try:
    print(node.gcs_address, flush=True)
    sys.stdin.read()
finally:
    node.kill_all_processes(check_alive=False, allow_graceful=False, wait=True)
