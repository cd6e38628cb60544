"""Whole jobs and graphs. Where files are carried, the node cannot see the submit folder or the spool."""

import contextlib
from types import SimpleNamespace

import pytest
from plugins.htcondor.tests.helpers import until

from anybatch import Client, JobSpec, State

pytestmark = pytest.mark.scheduler("htcondor")

ODD = "a b,c&%\"'$(x)é"


@contextlib.contextmanager
def site(root, *, shared):
    """A client, and a maker of specs. The submit folder, the spool and the journal are all in `root`."""
    config = {
        "scheduler": {"poll_interval": "1s"},
        "backends": {"htcondor": {"shared_filesystem": shared}},
        "defaults": {"native": {"htcondor": [] if shared else [f'+TestbedHide = "{root}"']}},
    }
    (cwd := root / "work").mkdir()
    client = Client("htcondor", state_dir=root / "state", spool_dir=root / "spool", config=config)
    try:
        yield SimpleNamespace(
            client=client,
            root=root,
            cwd=cwd,
            spec=lambda command, **fields: JobSpec(command, cwd=cwd, **fields),
        )
    finally:
        client.cancel(client.jobs())


@pytest.fixture(scope="module")
def blind(tmp_path_factory):
    with site(tmp_path_factory.mktemp("blind"), shared=False) as at:
        for name, text in {
            "data/deep/x": "x\n",
            f"data/{ODD}": "odd\n",
            ODD: "top\n",
            "typed": "in\n",
        }.items():
            (at.cwd / name).parent.mkdir(parents=True, exist_ok=True)
            (at.cwd / name).write_text(text)
        (at.cwd / "data/empty").mkdir()
        (at.cwd / "data/link").symlink_to("deep")
        for tool in (at.cwd / "tool", at.root / "far"):
            tool.write_text('#!/bin/sh\necho "tool $1"\n')
            tool.chmod(0o755)
        specs = {
            "look": at.spec(["ls", "-d", str(at.cwd), str(at.root / "spool")]),
            "files": at.spec(
                ["bash", "-ec", 'cp -R data got; cat "$0" - >"$0.out"; echo out; echo err >&2', ODD],
                inputs=["data", ODD],
                outputs=["got", f"{ODD}.out"],
                stdin="typed",
                stderr="logs/{name}.err",
                name="files",
            ),
            "near": at.spec(["./tool", "near"]),
            "far": at.spec([str(at.root / "far"), "far"]),
            "line": at.spec("./tool line | cat"),
            "early": at.spec("echo why >&2; exit 77", outputs=["never"]),
            "forgot": at.spec("true", outputs=["never"]),
            "slow": at.spec("echo so far | tee saved; sleep 600", time="4s", outputs=["saved"]),
            "cut": at.spec(
                "for n in {1..20}; do head -c 200000 /dev/zero >big$n; done",
                outputs=[f"big{n}" for n in range(1, 21)],
                native={"htcondor": ["max_transfer_output_mb = 3"]},
            ),
        }
        specs["lacks"] = at.spec("echo ran", inputs=["absent"], after=[specs["near"]])
        at.jobs = dict(zip(specs, at.client.submit_many(specs.values()), strict=True))
        yield at


def test_the_job_cannot_see_the_submit_folder_or_the_spool(blind):
    job = blind.jobs["look"]
    assert job.wait(240).exit_code == 2
    assert job.stderr.read_text().count("No such file or directory") == 2


def test_inputs_outputs_and_streams_travel(blind):
    job = blind.jobs["files"]
    assert job.wait(240).state is State.SUCCEEDED
    got = blind.cwd / "got"
    assert {str(path.relative_to(got)): path.is_file() and path.read_text() for path in got.rglob("*")} == {
        "deep": False,
        "deep/x": "x\n",
        "link": False,
        "link/x": "x\n",
        "empty": False,
        ODD: "odd\n",
    }
    assert (blind.cwd / f"{ODD}.out").read_text() == "top\nin\n"
    assert (job.stdout.read_text(), (blind.cwd / "logs/files.err").read_text()) == ("out\n", "err\n")


@pytest.mark.parametrize("name", ["near", "far", "line"])
def test_the_program_travels(blind, name):
    assert blind.jobs[name].wait(240).state is State.SUCCEEDED
    assert blind.jobs[name].stdout.read_text() == f"tool {name}\n"


@pytest.mark.parametrize(
    ("name", "code", "file"), [("early", 77, "never"), ("forgot", 0, "never"), ("lacks", 1, "absent")]
)
def test_a_missing_file_is_named_and_the_code_is_kept(blind, name, code, file):
    end = blind.jobs[name].wait(240)
    assert (end.state, end.exit_code) == (State.FAILED, code)
    assert file in end.reason


def test_a_job_at_its_time_limit_still_sends_back_what_it_has(blind):
    assert blind.jobs["slow"].wait(240).state is State.TIMEOUT
    assert blind.jobs["slow"].stdout.read_text() == (blind.cwd / "saved").read_text() == "so far\n"


def test_a_transfer_that_breaks_off_is_no_success(blind):
    end = blind.jobs["cut"].wait(240)
    assert end.state is State.FAILED
    assert "max total download bytes exceeded" in end.reason
    assert not list(blind.cwd.glob("big*"))


def diamond(at, tag, first):
    """Each job adds its letter to what its parents wrote."""
    a, b, c, d = (f"{tag}-{letter}" for letter in "abcd")
    top = at.spec(f"echo a >{a}; {first}", outputs=[a])
    sides = [at.spec(f"(cat {a}; echo {n[-1]}) >{n}", after=[top], inputs=[a], outputs=[n]) for n in (b, c)]
    bottom = at.spec(f"cat {b} {c} >part; mv part {d}", after=sides, inputs=[b, c], outputs=[d])
    return at.client.submit_many([top, *sides, bottom])


@pytest.mark.parametrize("shared", [True, False], ids=["shared", "carried"])
def test_a_diamond_finishes_under_the_keeper(tmp_path, shared):
    with site(tmp_path, shared=shared) as at:
        good, bad = diamond(at, "good", "sleep 2"), diamond(at, "bad", "exit 3")
        assert good[-1].native_id is None
        assert at.client.detach()
        result = at.cwd / "good-d"  # a client does nothing between calls, so this is the keeper's work
        until(lambda: result.exists() and result.read_text() == "a\nb\na\nc\n", 240)
        ends = at.client.wait(good + bad, 240)
        assert [end.state for end in ends] == [*["succeeded"] * 4, "failed", *["skipped"] * 3]
        assert all(bad[0].id in end.reason for end in ends[5:])
        assert [job.native_id for job in bad[1:]] == [None] * 3
        assert [path.name for path in at.cwd.glob("bad-*")] == ["bad-a"]
