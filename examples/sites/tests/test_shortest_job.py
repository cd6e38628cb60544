"""`doctor` and the kit pass on a healthy site that bounds a job's time from below or above."""

import json
import re
import subprocess
import sys

import pytest
from examples.sites.tests.helpers import client, granted

from anybatch import JobSpec, RejectedError

POLARIS = {"shortest": 300, "longest": 3600}
QUICK = '[scheduler]\npoll_interval = "1s"\ngrace = "2s"\n'
PACKS = {"client_pack_keeps_verdicts_apart", "client_cancel_one_of_a_pack", "client_killed_pack"}
SHORT = {"client_warn_before", "client_pack_keeps_time_limits_apart"}
SHORT |= {"hooks_time_limit_is_named", "client_time_limit", "client_grow_after_timeout"}


@pytest.fixture
def unconfigured(tmp_path, monkeypatch):
    """Call it to put a configuration that knows none of the site's rules in the example's place."""

    def use():
        (tmp_path / "config.toml").write_text(QUICK)
        monkeypatch.setenv("ANYBATCH_CONFIG", str(tmp_path / "config.toml"))

    return use


def doctor(*options):
    argv = [sys.executable, "-m", "anybatch", "doctor", "--json", "--backend", "pbs", *options]
    done = subprocess.run(argv, capture_output=True, text=True)
    [finding] = (each for each in map(json.loads, done.stdout.splitlines()) if each["check"] == "test job")
    return done.returncode, finding


def kit(backend, checks, *options):
    """Each check's outcome, and the kit's output."""
    argv = [sys.executable, "-m", "anybatch.testing", backend, *options, "-v", "-k", " or ".join(checks)]
    output = subprocess.run(argv, capture_output=True, text=True).stdout
    return dict(re.findall(r"::test_(\w+) (?:<- \S+ )?([A-Z]+)", output)), output


def test_the_example_runs_a_job(site):
    assert granted(site("shortest-job", **POLARIS))["walltime"] == "00:10:00"


def test_a_shorter_job_is_refused_in_the_sites_words(site):
    cluster = site("shortest-job", **POLARIS)
    with pytest.raises(RejectedError, match="violates queue and/or server resource limits"):
        client().submit(JobSpec("true", time="2m"))
    assert not cluster.jobs()


@pytest.mark.parametrize(("shortest", "asked"), [(60, "00:02:00"), (300, "00:05:00"), (1800, "00:30:00")])
def test_doctor_finds_a_time_that_the_site_takes(site, unconfigured, shortest, asked):
    cluster = site("shortest-job", shortest=shortest)
    unconfigured()
    status, finding = doctor()
    assert (status, finding["status"]) == (0, "ok")
    assert [job.granted["walltime"] for job in cluster.jobs().values()] == [asked]


def test_doctor_keeps_a_time_that_it_was_given(site, unconfigured):
    cluster = site("shortest-job", **POLARIS)
    unconfigured()
    status, finding = doctor("--time", "1m")
    assert (status, cluster.jobs()) == (2, {})
    assert "violates" in finding["detail"]


def test_the_kit_skips_only_what_needs_a_shorter_job(site):
    site("shortest-job", **POLARIS)
    outcomes, output = kit("pbs", PACKS | SHORT, "--poll-interval", "1s")
    assert outcomes == dict.fromkeys(PACKS, "PASSED") | dict.fromkeys(SHORT, "SKIPPED"), output
    assert "the site takes no job this short" in output


@pytest.mark.parametrize("shortest", [60, 7200])
def test_the_kit_fails_if_a_shortest_job_does_not_explain_the_refusal(site, unconfigured, shortest):
    """A backend must round up to a whole minute, and some time must be taken."""
    site("shortest-job", shortest=shortest)
    unconfigured()
    outcomes, output = kit("pbs", ["hooks_time_limit_is_named"])
    assert outcomes == {"hooks_time_limit_is_named": "FAILED"}, output


def test_the_kits_packs_fit_a_short_queue(site, unconfigured):
    site("shortest-job", longest=300)
    unconfigured()
    outcomes, output = kit("pbs", PACKS, "--time", "2m")
    assert outcomes == dict.fromkeys(PACKS, "PASSED"), output


@pytest.mark.scheduler("slurm")
def test_the_kits_packs_fit_a_short_partition(tmp_path):
    outcomes, output = kit("slurm", PACKS, "--folder", str(tmp_path), "--queue", "short", "--time", "2m")
    assert outcomes == dict.fromkeys(PACKS, "PASSED"), output
