"""A function on every rank."""

import os
import socket
import time

import pytest

from anybatch import Client
from anybatch_futures import Executor, JobError, result, sweep

WAYS = [
    ("local", "fork"),
    *(
        pytest.param(backend, launcher, marks=pytest.mark.scheduler(backend))
        for backend, launcher in [("slurm", "srun"), ("htcondor", "fork")]
    ),
]


@pytest.mark.parametrize(("backend", "launcher"), WAYS)
def test_results_come_in_rank_order_and_one_exception_is_the_futures(
    backend, launcher, tmp_path, monkeypatch
):
    def greet(how):
        """Rank 1 sends a word to rank 0, at the address where torch would meet."""
        rank = int(os.environ["RANK"])
        if how != "well":
            if rank == 0:
                time.sleep(600)
            if how == "exit":
                os._exit(5)
            raise KeyError(rank)
        master = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
        places = [int(os.environ[name]) for name in ("WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")]
        if rank == 0:
            with socket.socket() as other_job, pytest.raises(OSError, match="in use"):
                other_job.bind(master)
            with socket.create_server(master) as server:
                return server.accept()[0].recv(2), *places
        while (connection := socket.socket()).connect_ex(master):
            time.sleep(0.05)
        return connection.send(b"hi"), *places

    monkeypatch.chdir(tmp_path)
    config = {"scheduler": {"poll_interval": "1s"}, "backends": {"local": {"cpus": 16}}}
    client = Client(backend, config=config)
    with Executor(client, ranks=2, launcher=launcher) as executor:
        well, raising, exiting = (executor.submit(greet, how) for how in ("well", "raise", "exit"))
    expected = [(b"hi", 2, 0, 2), (2, 2, 1, 2)]
    assert well.result() == result(well.job.id, client) == expected
    assert repr(raising.exception()) == "KeyError(1)"
    assert "On rank 1 of 2" in str(raising.exception().__cause__)
    assert exiting.exception().info.exit_code == 5
    assert [(call.value, type(call.error)) for call in sweep(executor.id, client)] == [
        (expected, type(None)),
        (None, KeyError),
        (None, JobError),
    ]


def test_ranks_alone_launch_and_a_map_gives_a_list_for_each_call():
    client = Client("local", config={"backends": {"local": {"cpus": 16}}, "launchers": {"auto": "fork"}})
    with Executor(client, ranks=2) as executor:
        lists = executor.map(lambda word: word + os.environ["RANK"], "ab", chunksize=2)
        assert list(lists) == [["a0", "a1"], ["b0", "b1"]]
