"""`command_prefix` through a real sshd on loopback, as from inside a container."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from plugins.pbs.tests.helpers import batch, handle, replaying, row

from anybatch import Client, JobSpec, Shell, State, UnavailableError
from anybatch_pbs import PBS, _script

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
AWKWARD = [
    "a b",
    "it's",
    '"q"',
    "$(touch ran)",
    "`touch ran`",
    "a;b|c&d",
    "*",
    "~",
    "\\q",
    "é\n日本",
    "",
    "#x",
]

# Notes how it was called, and gives a real server's answer.
STAND_IN = f"""#!{sys.executable} -IS
import json, os, sys
folder, name = os.path.split(sys.argv[0])
argv = [name, *sys.argv[1:]]
with open(folder + "/calls", "a") as calls:
    print(json.dumps([argv, sys.stdin.read(), os.getcwd(), dict(os.environ)]), file=calls)
answers = json.load(open(folder + "/answers"))
answer = answers.get(" ".join(argv)) or answers[name]
sys.stdout.write(answer["stdout"])
sys.stderr.write(answer["stderr"])
sys.exit(answer["rc"])
"""

pytestmark = pytest.mark.skipif(not SSHD, reason="sshd is not installed")


@pytest.fixture
def far(tmp_path):
    """The far side's home folder, which is first on its PATH."""
    (folder := tmp_path / "far").mkdir()
    return folder


@pytest.fixture
def sshd(tmp_path, far):
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (tmp_path / "known").write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host\nAuthorizedKeysFile {tmp_path}/user.pub\n"
        "AuthenticationMethods publickey\nStrictModes no\nPidFile none\nPermitUserRC no\n"
        f'DisableForwarding yes\nSetEnv "PATH={far}:{os.environ["PATH"]}" HOME={far} PBS_QSTAT_EXECONLY=1\n'
    )
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # which sshd needs for privilege separation
    log = tmp_path / "sshd.log"
    log.touch()
    with subprocess.Popen([SSHD, "-D", "-f", tmp_path / "sshd_config", "-E", log]) as server:
        try:
            deadline = time.monotonic() + 60
            while "Server listening" not in log.read_text():
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            settings = ["BatchMode=yes", "IdentitiesOnly=yes", "IdentityAgent=none"]
            settings += [f"UserKnownHostsFile={tmp_path}/known", f"IdentityFile={tmp_path}/user"]
            options = [word for setting in settings for word in ("-o", setting)]
            server.prefix = ["ssh", "-F", "none", *options, "-p", str(port), "127.0.0.1"]
            yield server
        finally:
            server.terminate()


def install(far, **answers):
    answers["qstat --version"] = "openpbs/version:0"
    (far / "answers").write_text(json.dumps({command: row(name) for command, name in answers.items()}))
    for program in ("qsub", "qstat", "qdel"):
        (far / program).write_text(STAND_IN)
        (far / program).chmod(0o755)


def last_call(far):
    return json.loads((far / "calls").read_text().splitlines()[-1])


def test_awkward_arguments_arrive_as_they_would_without_ssh(sshd, far):
    install(far, qsub="openpbs/exit_3:0")
    native = [word for text in AWKWARD for word in ("-v", text)]
    awkward = batch(account="a 'b\" $HOME;", native=native, folder=Path("/spool", " ".join(AWKWARD)))
    direct, shell = replaying("openpbs/exit_3:0")
    backend = PBS(Shell(sshd.prefix))
    assert backend.detect()
    assert backend.submit(awkward) == direct.submit(awkward) == ["3.pbs01"]
    argv, stdin, cwd, _ = last_call(far)
    assert (argv, stdin, cwd) == (list(shell.calls[-1].argv), _script.text(awkward), "/")
    assert argv[-len(native) :] == native
    assert not (far / "ran").exists()


def test_an_elements_id_is_no_pattern_for_the_far_shell(sshd, far):
    install(far, qstat="openpbs/array_throttle:1", qdel="openpbs/array_qdel_whole:1")
    (far / "291.pbs01").touch()
    backend, job = PBS(Shell(sshd.prefix)), handle("29[1].pbs01")
    assert backend.monitor([job])[job].state is State.RUNNING
    environment = last_call(far)[3]
    assert (environment["TZ"], environment.get("PBS_QSTAT_EXECONLY")) == ("UTC0", None)
    backend.cancel([job])
    assert last_call(far)[0] == ["qdel", "29[1].pbs01"]


def test_ssh_going_down_is_an_outage(sshd, far):
    install(far, qstat="openpbs/unknown_id:3")
    backend, job = PBS(Shell(sshd.prefix)), handle("999999.pbs01")
    assert backend.monitor([job]) == {}
    sshd.terminate()
    sshd.wait()
    for hook, argument in [("monitor", [job]), ("cancel", [job]), ("submit", batch()), ("find", batch())]:
        with pytest.raises(UnavailableError):
            getattr(backend, hook)(argument)
    with pytest.raises(UnavailableError):
        PBS(Shell(sshd.prefix)).capabilities()


@pytest.mark.scheduler("pbs")
def test_real_jobs_through_ssh(sshd):
    client = Client(
        "pbs", config={"scheduler": {"command_prefix": sshd.prefix, "poll_interval": "2s", "grace": "10s"}}
    )
    prints, sleeps = client.submit_many([JobSpec(["printf", "%s|", *AWKWARD]), JobSpec("sleep 600")])
    assert prints.wait(timeout=240).state is State.SUCCEEDED
    assert prints.stdout.read_text() == "".join(f"{word}|" for word in AWKWARD)
    sleeps.cancel()
    assert sleeps.wait(timeout=240).state is State.CANCELLED
