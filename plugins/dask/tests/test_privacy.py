"""What another user of the machine finds at the cluster's ports."""

import http.client
import json
import os
import socket
import sys
from urllib.parse import urlsplit

import dask
import distributed
import psutil
from plugins.dask.tests.helpers import PATIENCE, make

ROUTES = ["/", "/status", "/metrics", "/health", "/sitemap.json", "/json/identity.json", "/nonesuch"]
TASKS = "/info/task/secret-task.html"


def get(port, path, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    try:
        connection.request(method, path, headers=headers)
        answer = connection.getresponse()
        return answer.status, answer.read().decode(), answer.getheader("Set-Cookie")
    finally:
        connection.close()


def test_every_port_asks_for_the_key_or_the_token(caplog):
    with make(1, nanny=True) as cluster, distributed.Client(cluster) as client:
        task = client.submit(os.getpid, key="secret-task")
        worker_process = psutil.Process(task.result(PATIENCE))
        (worker,) = cluster.scheduler.workers.values()
        assert cluster.scheduler.local_directory not in client.submit(lambda: sys.path).result()
        link = urlsplit(client.dashboard_link)
        http_ports = {link.port, worker.services["dashboard"]}
        dask_ports = {
            urlsplit(each).port for each in (cluster.scheduler_address, worker.address, worker.nanny)
        }
        of_job = [*worker_process.net_connections(), *worker_process.parent().net_connections()]
        assert {each.laddr.port for each in of_job if each.status == "LISTEN"} <= http_ports | dask_ports

        status, page, cookie = get(link.port, f"{TASKS}?{link.query}")
        assert (status, "secret-task" in page) == (200, True)
        cookie = cookie.partition(";")[0]
        # Through a tunnel, the browser asks for another host and port.
        status, page, _ = get(link.port, "/json/counts.json", Cookie=cookie, Host="localhost:8787")
        assert json.loads(page)["tasks"] == 1
        assert get(worker.services["dashboard"], f"/health?{link.query}")[0] == 200

        caplog.clear()
        for port in http_ports:
            answers = [get(port, route) for route in [*ROUTES, TASKS, f"{TASKS}?token=", "/?token=%ff"]]
            answers += [get(port, TASKS, Cookie=cookie[:-1]), get(port, "/api/v1/retire_workers", "POST")]
            answers.append(get(port, "/eventstream", Upgrade="websocket", Connection="Upgrade"))
            ((status, page, new_cookie),) = set(answers)
            assert (status, new_cookie) == (403, None) and "cluster.dashboard_link" in page
        assert not [record for record in caplog.records if record.name.startswith("tornado")]

        for port in dask_ports:
            with socket.create_connection(("127.0.0.1", port), PATIENCE) as plain:
                plain.sendall(b"GET / HTTP/1.0\r\n\r\n")
                try:
                    answer = plain.recv(100)
                except ConnectionResetError:
                    answer = b""
                assert answer[:1] in (b"", b"\x15")  # nothing, or an alert of TLS


def test_a_scheduler_with_no_dashboard_and_no_tls_is_private_too():
    with make(dashboard_address=None, security=False) as cluster:
        assert get(cluster.scheduler.http_server.port, "/json/identity.json")[0] == 403


def test_a_configured_link_gets_the_token_and_each_cluster_has_its_own():
    with (
        dask.config.set({"distributed.dashboard.link": "/proxy/{port}/status?a=1"}),
        make() as one,
        make() as two,
    ):
        port = one.scheduler.http_server.port
        assert one.dashboard_link.startswith(f"/proxy/{port}/status?a=1&token=")
        assert get(port, f"/health?{urlsplit(two.dashboard_link).query}")[0] == 403
