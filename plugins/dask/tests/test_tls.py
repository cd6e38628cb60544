"""One broken TLS connection must cost no other. It shows with the OpenSSL 3.6 of conda-forge's Python."""

import asyncio
import os
import pickle
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import distributed
import pytest
from plugins.dask.tests.helpers import PATIENCE, make


def breaker(security):
    """A function that writes to a TLS peer that has gone. It travels by value."""

    def write_to_the_departed():
        near, far = socket.socketpair()
        with ThreadPoolExecutor(1) as pool:
            peer = pool.submit(security.get_connection_args("worker")["ssl_context"].wrap_socket, far)
            ours = security.get_listen_args("worker")["ssl_context"].wrap_socket(near, server_side=True)
        peer.result().close()
        with ours:
            try:
                ours.send(b"anybody there?")
            except OSError:
                return True
        return False

    return write_to_the_departed


def test_a_broken_connection_costs_no_other_in_any_process():
    with make(1, nanny=True) as cluster, distributed.Client(cluster) as dask:
        pid = dask.submit(os.getpid).result(PATIENCE)
        kept = dask.scatter("lost if the worker or the client is dropped")
        break_one = breaker(cluster.security)

        async def in_the_clients_loop():
            return break_one()

        for strike in (
            lambda: dask.run_on_scheduler(break_one),
            lambda: all(dask.run(break_one).values()),
            lambda: all(dask.run(break_one, nanny=True).values()),
            lambda: dask.sync(in_the_clients_loop),
        ):
            assert strike()
            assert dask.submit(lambda _: os.getpid(), kept, pure=False).result(PATIENCE) == pid
        # A nanny's connections are made anew as needed, so its loss of one is hard to see.
        patched = "hasattr(__import__('tornado.iostream').iostream.SSLIOStream.read_from_fd, '__wrapped__')"
        assert list(dask.run(eval, patched, {}, nanny=True).values()) == [True]
        assert len(cluster.jobs) == 1


def test_what_the_nodes_are_sent_needs_no_anybatch():
    with make() as cluster:
        scheduler = cluster.scheduler
        sent = [*scheduler.worker_plugins.values(), *scheduler.nanny_plugins.values()]
    code = (
        "import pickle, sys; sys.modules['anybatch'] = sys.modules['anybatch_dask'] = None\n"
        "for plugin in pickle.load(sys.stdin.buffer): pickle.loads(plugin)"
    )
    subprocess.run([sys.executable, "-c", code], input=pickle.dumps(sent), check=True)


@pytest.mark.parametrize("certificate", ["none", "another cluster's"])
def test_a_stranger_is_refused_and_disturbs_nobody(certificate):
    if certificate == "none":
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    else:
        context = distributed.Security.temporary().get_connection_args("client")["ssl_context"]
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE

    async def ask(address):
        async with distributed.rpc(address, connection_args={"ssl_context": context}, timeout=2) as scheduler:
            await scheduler.identity()

    with make() as cluster, distributed.Client(cluster) as dask:
        with pytest.raises(OSError):
            asyncio.run(ask(cluster.scheduler_address))
        assert dask.run_on_scheduler(os.getpid) == os.getpid()
