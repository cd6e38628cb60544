"""Prints the seconds that HyperQueue takes to start, and to run a command so many times on two cores.

Its server listens on every interface. So run this in a network namespace that has only loopback.
"""

import socket
import sys
import time

from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig

if [name for _, name in socket.if_nameindex()] != ["lo"]:
    raise SystemExit("this needs a network namespace of its own: unshare --net")

count, *command = sys.argv[1:]
began = time.perf_counter()
with LocalCluster(worker_config=WorkerConfig(cores=2)) as cluster:
    client, job = cluster.client(), Job()
    for _ in range(int(count)):
        job.program(command, stdout=None, stderr=None)
    if not client.wait_for_jobs([client.submit(job)]):
        raise SystemExit("jobs of HyperQueue failed")
    print(time.perf_counter() - began)
