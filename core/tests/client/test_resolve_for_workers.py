"""What a job is given, and refused, when it is meant for workers."""

from datetime import timedelta

from anybatch import Client, JobSpec, SpecError


def test_the_workers_time_takes_the_place_of_a_configured_one(tmp_path, monkeypatch):
    (tmp_path / "config.toml").write_text('[defaults]\ntime = "1h"')
    monkeypatch.setenv("ANYBATCH_CONFIG", str(tmp_path / "config.toml"))
    client, specs = Client("local"), [JobSpec("true"), JobSpec("true", time="5m")]
    times = [spec.time for spec in client.resolve(specs, workers=1, worker_time="30m")]
    assert times == [None, timedelta(minutes=5)]
    assert next(client.resolve(specs, workers=1)).time == timedelta(hours=1)
    assert "2 jobs" in client.preview(specs, workers=1, worker_time="30m")


def test_resolve_tells_which_jobs_no_worker_can_run():
    specs = [JobSpec("true", time="1h"), JobSpec("true", restartable=True), JobSpec("true"), JobSpec(None)]
    found = Client("local").resolve(specs, workers=1, worker_time="30m")
    assert [type(each) for each in found] == [SpecError, SpecError, JobSpec, JobSpec]
