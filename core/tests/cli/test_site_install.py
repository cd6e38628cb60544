"""A site's rules reach every installation, and are never skipped in silence."""

import os
import shutil
import subprocess
import sys

import pytest
from core.tests.cli.helpers import PROGRAM, Result
from core.tests.sim import until

from anybatch import Client, JobSpec, RejectedError, Shell, SpecError, _config

POLICY = """
from anybatch import RejectedError, hookimpl
class Policy:
    @hookimpl
    def adjust(self, spec):
        if spec.command == ("hostname",):
            raise RejectedError("that command is not allowed")
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A site's folder, as `pip install --target` leaves it, and the variable that its module file sets."""
    (info := tmp_path / "site/policies/rules-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: rules\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[anybatch.policies]\nrules = rules_of_the_site:Policy\n")
    (info.parent / "rules_of_the_site.py").write_text(POLICY)
    (tmp_path / "site/config.toml").write_text('backend = "local"\n[limits]\ntime = "1h"\n')
    monkeypatch.setenv("ANYBATCH_SITE_DIR", str(tmp_path / "site"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path / "site"


def as_ordinary_user(*words):
    """Root reads any file, until it gives up that power."""
    drop = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    done = subprocess.run([*drop, *PROGRAM, *words], capture_output=True, text=True)
    return Result(done.returncode, done.stdout, done.stderr)


def test_the_sites_folder_gives_limits_and_policies_to_any_installation(site, cli, configure):
    configure('[limits]\ntime = "2d"')
    assert "not allowed" in cli("run", "--", "hostname").err
    assert f"limit of 1h in {site}/config.toml" in cli("run", "--time=2h", "--", "true").err
    assert "policy rules (rules 1.0)" in cli("doctor", "--no-job").out


def test_a_sites_folder_that_is_missing_is_an_error(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("ANYBATCH_SITE_DIR", str(tmp_path / "gone"))
    assert "ANYBATCH_SITE_DIR names" in cli("run", "--", "true").err
    assert "ANYBATCH_SITE_DIR names" in cli("doctor").out


def test_a_client_without_the_sites_folder_knows_that_it_lacks_a_policy(site, monkeypatch):
    submitter = Client()
    submitter.submit(JobSpec("true")).wait(60)
    route = submitter._context.cluster().route()
    monkeypatch.delenv("ANYBATCH_SITE_DIR")
    sys.path.remove(str(site / "policies"))
    senders = Client("local")._context.clusters.senders
    senders.get(route)
    assert senders.lacking_policies(route) == ["rules"]


@pytest.mark.parametrize(
    ("hidden", "beside_anybatch"),
    [("rules-1.0.dist-info", True), ("rules-1.0.dist-info/entry_points.txt", False), ("", False)],
)
def test_a_policy_that_cannot_be_read_stops_submission(site, monkeypatch, hidden, beside_anybatch):
    folder = site / "policies"
    if beside_anybatch:
        folder = folder.rename(site / "site-packages")
        (folder / "anybatch_other-1.0.dist-info").mkdir()
        (folder / "anybatch_other-1.0.dist-info/METADATA").write_text("Name: anybatch-other\nVersion: 1.0\n")
        monkeypatch.setenv("PYTHONPATH", str(folder))
    path, named = folder / hidden, folder / hidden.partition("/")[0]
    path.chmod(0)
    try:
        refused, doctor = as_ordinary_user("run", "--", "true"), as_ordinary_user("doctor", "--no-job")
    finally:
        path.chmod(0o700)
    assert (refused.status, doctor.status) == (2, 2)
    assert f"you may not read {named}" in refused.err
    assert f"you may not read {named}" in doctor.out
    assert "scheduler" in doctor.out and "Traceback" not in doctor.err


@pytest.mark.skipif(not shutil.which("zsh"), reason="needs zsh")
def test_completion_in_a_zsh_without_compinit(cli, tmp_path):
    script = cli("completion", "zsh").out + "print $_comps[anybatch]"
    env = os.environ | {"ZDOTDIR": str(tmp_path)}
    done = subprocess.run(["zsh", "-fc", script], capture_output=True, text=True, env=env)
    assert (done.stdout, done.stderr) == ("_anybatch_completion\n", "")


def test_a_comment_is_no_directive(cli):
    assert cli("run", "--shell", "#TODO - x\n#FIXME -v\ntrue") == Result(0, "", "")


def test_a_cleaned_job_cannot_be_controlled(cli):
    job = Client().submit(JobSpec("true"))
    job.wait(60)
    until(lambda: "removed 1 job" in cli("clean", job.id).out)
    for control in (lambda: job.signal("USR1"), lambda: job.set_priority(1), job.hold, job.release):
        with pytest.raises(SpecError, match="removed by `anybatch clean`"):
            control()


@pytest.mark.parametrize(("folder", "version"), [("policies", "2.0"), ("site-packages", "1.0")])
def test_a_second_copy_of_a_policy_stops_submission(site, cli, folder, version):
    (second := site / folder / f"rules-{version}.dist-info").mkdir(parents=True)
    (second / "METADATA").write_text(f"Metadata-Version: 2.1\nName: rules\nVersion: {version}\n")
    (second / "entry_points.txt").write_text("[anybatch.policies]\nrules = rules_of_the_site:Policy\n")
    sys.path.insert(0, str(second.parent))
    for said in (cli("run", "--", "true").err, cli("doctor", "--no-job").out):
        assert "rules is installed more than once" in said
        assert f"1.0 in {site}/policies" in said and f"{version} in {second.parent}" in said


def test_a_sites_folder_may_be_known_by_two_paths(site, cli, tmp_path):
    (tmp_path / "link").symlink_to(site / "policies")
    sys.path.insert(0, str(tmp_path / "link"))
    assert cli("run", "--", "true").status == 0


def test_a_policy_that_was_only_copied_there_stops_submission(site, cli):
    (site / "policies/helper.py").write_text("LIMIT = 3")
    assert cli("run", "--", "true").status == 0
    (site / "policies/mine.py").write_text(POLICY)
    assert f"{site}/policies/mine.py has no entry point" in cli("run", "--", "true").err


def test_doctor_names_a_users_value_that_the_site_overrules(site, cli, configure):
    configure('[limits]\ntime = "2d"\ncpus = 2')
    (warning,) = [line for line in cli("doctor", "--no-job").out.splitlines() if "is ignored" in line]
    assert 'limits.time = "2d"' in warning


@pytest.mark.parametrize(("own", "refused"), [("--qos=high", True), ("--qo=high", True), ("--hold", False)])
def test_a_users_extra_flags_keep_to_the_sites_forbidden_ones(site, configure, own, refused):
    table = "[scheduler.commands.echo]\n"
    (site / "config.toml").write_text(f'{table}extra_flags = ["--qos=low"]\nforbidden_flags = ["--qos"]')
    configure(f'{table}extra_flags = ["{own}"]')
    shell = Shell(commands=_config.load().scheduler.commands)
    if refused:
        with pytest.raises(RejectedError, match=f"take {own} out of your extra_flags"):
            shell.run(["echo"])
    else:
        assert shell.run(["echo"]).stdout == "--qos=low --hold\n"
