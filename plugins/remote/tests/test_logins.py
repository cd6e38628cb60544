"""Shells, second factors, jump hosts, and what the login node has installed."""

import os
import shutil
import subprocess
import zipfile
from io import BytesIO

import pytest
from plugins.remote.tests.helpers import Gate, Terminal, anybatch, start, submit, write
from testbeds.login import PASSWORD, Login

from anybatch import Client, ConfigError, UnavailableError
from anybatch_remote._ssh import bundle

pytestmark = pytest.mark.scheduler("slurm")


def configure(text):
    write({f"{os.environ['XDG_CONFIG_HOME']}/anybatch/config.toml": f"[remotes.cluster]\n{text}"})


def test_tcsh_is_a_login_shell_like_any_other(use):
    with Login(shell=shutil.which("tcsh")) as login:
        use(login)
        configure("setup = ['setenv LOADED by-setup']")
        done = anybatch("run", "--shell", "echo $SITE_LOGIN $LOADED $SHELL '!x'")
    assert done.stdout == f"yes by-setup {shutil.which('tcsh')} !x\n"


def test_a_second_factor_is_typed_once_and_only_on_a_terminal(use):
    with Login(second_factor=True) as login:
        use(login)
        assert "a person must log in to cluster" in anybatch("status", status=2).stderr
        assert "a person must log in to jumped" in anybatch("status", "--remote", "jumped", status=2).stderr
        with pytest.raises(ConfigError, match="in a terminal"):
            Client().jobs()
        assert "Failed password" not in (login.root / "login1.log").read_text()
        with Terminal("status") as terminal:
            terminal.expect("password:")
            terminal.type(f"{PASSWORD}\n")
            assert terminal.status() == 0
        gate = Gate(login)
        id = submit("--shell", gate.wait)
        assert [job.id for job in Client().jobs()] == [id]
        assert login.logins() == 1

        with Terminal("wait", id) as terminal:
            terminal.expect("0/1")
            login.wire.cut()
            terminal.expect("password:")
            terminal.type(f"{PASSWORD}\n")
            gate.open()
            assert terminal.status() == 0
        assert "log in again" in terminal.shown and login.logins() == 2


def test_a_wait_says_that_a_person_must_log_in_and_goes_on_when_one_has(login, gate):
    waiting = start("run", "--shell", f"echo started; {gate.wait}")
    assert waiting.stdout.readline() == "started\n"
    login.allow_key(False)
    login.wire.cut()
    assert "a person must log in to cluster" in waiting.stderr.readline()
    login.allow_key()
    gate.open()
    anybatch("status")
    assert "answers again" in waiting.communicate()[1] and waiting.returncode == 0


def test_the_users_jump_host_and_host_key_check_apply(login):
    assert "slurm *" in anybatch("backends", "--remote", "jumped").stdout
    assert "Host key verification failed" in anybatch("status", "--remote", "stranger", status=2).stderr


def test_a_host_that_never_answered_is_an_error_at_once(login):
    login.wire.target = None
    login.wire.cut()
    with pytest.raises(UnavailableError, match="cannot reach cluster"):
        Client().jobs()


def test_a_python_is_found_named_or_loaded(use):
    with Login() as login:
        use(login)
        for name in ("python", "python3", *(f"python3.{minor}" for minor in range(11, 16))):
            login.write(f"bin/{name}", "#!/bin/sh\necho Python 3.6.8; exit 1\n", 0o755)
        with pytest.raises(ConfigError, match=r"(?s)no Python 3\.11.*3\.6\.8.*module load python"):
            Client().jobs()
        configure("setup = ['cd /absent']")
        with pytest.raises(ConfigError, match=r"(?s)a line of `setup` failed.*/absent: No such file"):
            Client().jobs()
        for settings in ("python = '/usr/bin/python3'", "setup = ['PATH=/usr/bin:$PATH']"):
            configure(settings)
            assert Client().backend == "slurm"


def test_a_sites_own_installation_is_used_and_must_be_able_to_talk(use):
    with Login() as login:
        use(login)
        site = login.root / "site"
        subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", site], check=True)
        (packages,) = site.glob("lib/*/site-packages")
        with zipfile.ZipFile(BytesIO(bundle.build())) as code:
            code.extractall(packages, [name for name in code.namelist() if "anybatch_remote" not in name])
        write({site / "etc/anybatch/config.toml": "limits.cpus = 2"})
        login.write("bin/anybatch", f'#!/bin/sh\nexec {site}/bin/python -m anybatch "$@"\n', 0o755)
        assert f"limit of 2 in {site}" in anybatch("run", "-c", "3", "--", "true", status=2).stderr
        assert anybatch("run", "--", "echo", "ran").stdout == "ran\n"

        (facts,) = packages.glob("anybatch-*.dist-info/METADATA")
        facts.write_text("Name: anybatch\nVersion: 9.1.0\n")
        with pytest.raises(ConfigError, match=r"has anybatch 9\.1\.0 .* cannot talk"):
            Client().jobs()
        login.write("bin/anybatch", '#!/bin/sh\n[ "$1" = --version ] && echo anybatch 0.1.0\n', 0o755)
        with pytest.raises(ConfigError, match=r"has anybatch 0\.1\.0 .* cannot talk"):
            Client().jobs()
