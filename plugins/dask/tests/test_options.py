import json
import socket
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import distributed
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plugins.dask.tests.helpers import IDLE, local, make

from anybatch import Client, SpecError
from anybatch_dask import _credentials, _failure, _job_spec, _network
from anybatch_dask._options import WorkerOptions


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cores": 4}, "use cpus"),
        ({"walltime": "1h"}, "use time"),
        ({"memroy": "1G"}, "memory"),
        ({"memory": "4000"}, "4000"),
        ({"gpus": 1}, "gpus"),
        ({"retries": 2}, "replacements"),
        ({"nodes": 2}, "one node"),
        ({"command": None}, "worker_command"),
        ({"processes": 0}, "processes must be a whole number"),
        ({"threads": 1.5}, "threads must be a whole number"),
        ({"n_workers": 10**9}, "n_workers"),
        ({"time": "1m", "retire_within": "1m"}, "less than time"),
        ({"death_timeout": "60"}, "death_timeout"),
        ({"worker_args": "--no-nanny"}, "must be a list"),
        ({"worker_args": ["--nthreads", 2]}, "list of strings"),
        ({"worker_args": ["a\0b"]}, "NUL"),
        ({"python": []}, "empty"),
        ({"python": "python3", "worker_command": ["dask", "worker"]}, "not both"),
        ({"interface": "lo"}, "not both"),
        ({"host": None, "interface": "nonesuch0"}, "choose from .*lo"),
        ({"host": ""}, "by which nodes reach"),
        ({"security": "yes"}, "security must be"),
        ({"security": distributed.Security(require_encryption=True)}, "tls_worker_cert"),
        ({"scheduler_options": {"port": 1}}, "cannot hold 'port'"),
        ({"scheduler_options": {"nonesuch": 1}}, "nonesuch"),
        ({"client": 5}, "anybatch.Client"),
    ],
)
def test_bad_options_are_refused_with_their_cause(options, message):
    with pytest.raises(SpecError, match=message):
        make(**options)
    assert not local().jobs()


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SpecError, match="in use"):
        make(port=taken.getsockname()[1])


def test_bad_amounts_are_refused():
    with make(worker_command=IDLE) as cluster:
        with pytest.raises(SpecError, match="whole number"):
            cluster.scale(-1)
        with pytest.raises(SpecError, match="jobs' memory"):
            cluster.scale(memory="1G")
        with pytest.raises(SpecError, match="above the maximum"):
            cluster.adapt(minimum=3, maximum_jobs=2)
        assert not cluster.jobs


def test_configured_defaults_shape_the_workers():
    defaults = {"cpus": 6, "memory": "3G", "time": "8m", "retries": 5}
    client = Client("local", config={"defaults": defaults, "backends": {"local": {"cpus": 8}}})
    found = _job_spec.prepare(client, WorkerOptions(fields={}, processes=3))
    assert (found.threads, found.worker_memory, found.time_limit, found.retire_within) == (2, 2**30, 480, 120)
    assert next(client.resolve([found.template])).retries in (0, None)


@pytest.fixture(scope="module")
def plain():
    return _job_spec.prepare(local(), WorkerOptions(fields={}))


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), max_size=4))
def test_arguments_reach_the_worker_as_they_are(plain, words):
    line = _job_spec.command(
        replace(plain, program=["printf", r"%s\0"], worker_args=words), "tls://x:1", "127.0.0.1", {}
    )
    output = subprocess.check_output(["/bin/bash", "-c", f"ANYBATCH_JOB_ID=k3f9x2.7; {line}"]).decode()
    assert output.split("\0")[-len(words) - 2 : -1] == ["--name=k3f9x2.7", *words]


@pytest.mark.parametrize(
    ("ip", "changes", "expected"),
    [
        ("127.0.0.1", {}, ["--host=127.0.0.1"]),
        ("192.0.2.1", {}, []),
        ("192.0.2.1", {"interface": "ib0"}, ["--interface=ib0"]),
        ("127.0.0.1", {"worker_args": ["--interface=lo"]}, ["--interface=lo"]),
    ],
)
def test_where_workers_are_told_to_listen(plain, ip, changes, expected):
    words = _job_spec.command(replace(plain, **changes), f"tls://{ip}:1", ip, {}).split()
    assert [word for word in words if word.startswith(("--host", "--interface"))] == expected
    assert "--dashboard-address=127.0.0.1:0" in words


@pytest.mark.parametrize(
    ("backend", "own", "cards", "expected"),
    [
        ("local", "192.0.2.1", {"eth0": "192.0.2.1"}, "127.0.0.1"),
        ("slurm", "192.0.2.2", {"eth0": "192.0.2.1", "eth1": "192.0.2.2"}, "192.0.2.2"),
        ("slurm", "127.0.1.1", {"lo": "127.0.0.1", "down": "192.0.2.9", "eth0": "192.0.2.1"}, "192.0.2.1"),
        ("slurm", "127.0.1.1", {"lo": "127.0.0.1"}, "127.0.0.1"),
    ],
)
def test_the_default_address(monkeypatch, backend, own, cards, expected):
    addresses = {name: [SimpleNamespace(family=socket.AF_INET, address=ip)] for name, ip in cards.items()}
    stats = {name: SimpleNamespace(isup=name != "down") for name in cards}
    names = SimpleNamespace(
        AF_INET=socket.AF_INET, gethostname=lambda: "login", gethostbyname={"login": own}.get
    )
    monkeypatch.setattr(_network, "socket", names)
    monkeypatch.setattr(
        _network, "psutil", SimpleNamespace(net_if_addrs=addresses.copy, net_if_stats=stats.copy)
    )
    assert _network.scheduler_ip(backend, None, None) == expected


def test_a_wildcard_is_no_address_for_workers():
    with pytest.raises(SpecError, match="by which nodes reach"):
        _network.scheduler_ip("slurm", "0.0.0.0", None)


def test_own_credentials_are_read_from_their_files(tmp_path):
    (tmp_path / "ca").write_text("authority")
    (tmp_path / "both").write_text("certificate and key")
    own = distributed.Security(tls_ca_file=str(tmp_path / "ca"), tls_worker_cert=str(tmp_path / "both"))
    assert _credentials.worker_files(own) == {"tls-ca-file": "authority", "tls-cert": "certificate and key"}
    (tmp_path / "ca").unlink()
    with pytest.raises(SpecError, match="cannot read tls_ca_file"):
        _credentials.worker_files(own)


def test_python_may_be_a_command(tmp_path):
    script = f"import json, sys; json.dump(sys.argv[1:], open({str(tmp_path / 'argv')!r}, 'w'))"
    with make(1, python=[sys.executable, "-c", script], replacements=0) as cluster:
        cluster.jobs[0].wait()
        start = ["-m", "distributed.cli.dask_worker", cluster.scheduler_address]
    assert json.loads((tmp_path / "argv").read_text())[:3] == start


@given(st.binary(max_size=200))
def test_any_log_is_safe_to_print(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "dask-log"
    path.write_bytes(data + b"\x1b[2J end")
    text = _failure.file_tail(path, 50)
    assert text.endswith("[2J end") and len(text) <= 50
    assert not set(text) & set("\x1b\x07\r\x9b\0")
