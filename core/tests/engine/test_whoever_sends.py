"""A job goes out as it was submitted, whoever sends it, and the site's current rules apply."""

import os
import shutil
from pathlib import Path

import pytest
from core.tests.engine.test_once import ONCE, states
from core.tests.sim import BACKENDS, FAST, Full, installed, rounds, until

from anybatch import Client, JobSpec, State, UnavailableError, hookimpl
from anybatch._config import sources


class Marking(Full):
    """Notes the options under which each batch was submitted."""

    def __init__(self, shell, project: str = "none", api_key: str = "valid"):
        self.project, self.api_key = project, api_key

    @hookimpl
    def capabilities(self):
        if self.api_key == "old" and Path("key replaced").exists():
            raise UnavailableError("no such key")
        return self.sim.able

    @hookimpl
    def submit(self, batch):
        self.sim.calls.append(f"project {self.project}")
        return super().submit(batch)


class Policy:
    @hookimpl
    def adjust(self, spec):
        return None


SIMS = BACKENDS | {"sim": f"{__name__}:Marking"}


@pytest.fixture(autouse=True)
def _marking(sim):
    with installed(backends=SIMS):
        yield


@pytest.fixture
def user_file():
    path = Path(os.environ["XDG_CONFIG_HOME"], "anybatch/config.toml")
    path.parent.mkdir(parents=True)
    return path


@pytest.fixture
def site_file(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "SYSTEM_FILE", tmp_path / "site.toml")
    return tmp_path / "site.toml"


def of_project(sim, name, **options):
    return sim.client(scheduler={"max_queued": 1}, config={"backends": {"sim": {"project": name, **options}}})


def projects(sim):
    return [call.split()[1] for call in sim.calls if call.startswith("project ")]


def test_each_project_keeps_its_options(sim):
    jobs = of_project(sim, "b").submit_many([ONCE] * 2) + of_project(sim, "c").submit_many([ONCE])
    sim.drive(of_project(sim, "a"), jobs)
    assert projects(sim) == ["b", "b", "c"]


def test_a_later_edit_of_the_users_file_changes_no_job(sim, user_file):
    user_file.write_text('[backends.sim]\nproject = "b"')
    job = sim.client().submit(JobSpec("false", retries=1))
    user_file.write_text('[backends.sim]\nproject = "a"')
    sim.drive(sim.client(), [job])
    assert projects(sim) == ["b", "b"]


def test_max_queued_holds_for_every_sender(sim):
    jobs = sim.client(scheduler={"max_queued": 2}).submit_many([ONCE] * 6)
    other = sim.client()
    rounds(sim, other)
    assert len(sim.live()) == 2
    sim.drive(other, jobs)
    assert max(batch.size for batch in sim.batches) == 2


def test_the_senders_max_queued_holds_no_job_of_another_back(sim):
    sim.down = True
    sim.client().submit_many([ONCE] * 6)
    sim.down = False
    other = sim.client(scheduler={"max_queued": 1})
    until(lambda: other.poll() or sim.batches)
    assert len(sim.live()) == 6


def test_the_pace_follows_the_submitters_file(sim, user_file):
    user_file.write_text("[scheduler]\nmax_queued = 1")
    client = sim.client()
    client.submit_many([ONCE] * 6)
    user_file.write_text("[scheduler]\nmax_queued = 5")
    until(lambda: client.poll() or len(sim.live()) == 5)


@pytest.mark.parametrize("in_outage", [False, True])
def test_a_renamed_profile_strands_no_job(sim, user_file, in_outage):
    text = '[profiles.{0}.scheduler]\nmax_queued = 1\n[profiles.{0}.backends.sim]\nproject = "b"'
    user_file.write_text(text.format("old"))
    with pytest.MonkeyPatch.context() as patch:
        if in_outage:
            patch.setattr(Marking, "capabilities", hookimpl(lambda self: sim.answer("capabilities")))
            sim.down = True
        jobs = sim.client(profile="old").submit_many([ONCE] * 3)
    sim.down = False
    user_file.write_text(text.format("new"))
    assert states(sim.drive(sim.client(), jobs)) == [State.SUCCEEDED] * 3
    assert projects(sim) == ["b"] * 3


def test_the_sites_current_limits_apply(sim, site_file):
    client = sim.client(scheduler={"max_queued": 1})
    jobs = client.submit_many([ONCE.replace(memory=size) for size in ("1G", "8G", "2G")])
    site_file.write_text('[limits]\nmemory = "4G"')
    infos = sim.drive(sim.client(), jobs)
    assert states(infos) == [State.SUCCEEDED, State.FAILED, State.SUCCEEDED]
    assert f"memory is above the limit that is now in {site_file}" in infos[1].reason


def test_a_client_that_runs_on_takes_up_the_sites_new_pace(sim, site_file):
    client = sim.client(scheduler={"max_queued": 3})
    client.submit_many([ONCE] * 30)
    site_file.write_text("[scheduler]\nmax_queued = 1")
    until(
        lambda: (
            client._context.clusters.senders.config(
                client.get("last.0")._row().group.route
            ).scheduler.max_queued
            == 1
        )
    )
    sim.run_all()
    rounds(sim, client)
    assert len(sim.live()) == 1


def test_secrets_stay_out_of_the_journal_and_leave_with_their_jobs(sim):
    client = of_project(sim, "b", api_key="hunter2hunter2")
    sim.drive(client, [client.submit(ONCE)])

    def holders(variable):
        files = [path for path in Path(os.environ[variable]).rglob("*") if path.is_file()]
        return [path for path in files if b"hunter2" in path.read_bytes()]

    assert holders("ANYBATCH_STATE_DIR") == []
    assert [path.stat().st_mode & 0o777 for path in holders("ANYBATCH_SPOOL_DIR")] == [0o600]
    client.clean()
    assert holders("ANYBATCH_SPOOL_DIR") == []


def test_a_key_that_was_replaced_is_the_senders(sim):
    jobs = of_project(sim, "b", api_key="old").submit_many([ONCE] * 2)
    Path("key replaced").touch()
    sim.drive(of_project(sim, "a", api_key="new"), jobs)
    assert projects(sim) == ["b", "b"]


def test_no_job_goes_out_once_its_settings_are_purged(sim):
    jobs = of_project(sim, "b").submit_many([ONCE] * 2)
    shutil.rmtree(Path(os.environ["ANYBATCH_SPOOL_DIR"], "settings"))
    assert states(sim.drive(of_project(sim, "a"), jobs)) == [State.SUCCEEDED, State.LOST]
    assert projects(sim) == ["b"]


def test_an_installation_without_the_submitters_policy_sends_nothing(sim, tmp_path):
    with (
        installed(backends=SIMS, policies={"rules": f"{__name__}:Policy"}),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr("sys.prefix", str(tmp_path))
        submitter = Client("sim", config={"scheduler": FAST | {"max_queued": 1}})
        jobs = submitter.submit_many([ONCE] * 2)
    sim.run_all()
    other = sim.client()
    until(lambda: "site policy rules" in (other.get(jobs[1].id).status().reason or ""))
    assert len(sim.batches) == 1
