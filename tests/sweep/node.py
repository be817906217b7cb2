"""`ray start` for a worker node on loopback.

The setting that keeps Ray on loopback also makes `ray start` refuse to join a cluster.
"""

from ray._private import ray_constants, services
from ray.scripts.scripts import main

ray_constants.ENABLE_RAY_CLUSTER = True
services.get_node_ip_address = lambda address=None: "127.0.0.1"
main()
