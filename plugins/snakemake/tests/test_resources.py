import random
from datetime import timedelta

import pytest

from anybatch import JobSpec, SpecError
from snakemake_executor_plugin_anybatch._resources import to_fields, under_one_name

M = 2**20
ONE = {"nodes": 1, "cpus_per_rank": 2}


def fields(resources, backend="slurm"):
    return {name: value for name, value in to_fields(resources, 2, backend).items() if value is not None}


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        ({"api_calls": 3, "tasks": 1}, ONE),
        ({"mem_mb": 4096, "disk_mb": 10}, ONE | {"memory": 4096 * M, "disk": 10 * M}),
        ({"mem_mb": 5, "runtime": 90}, ONE | {"memory": 256 * M, "time": timedelta(minutes=90)}),
        ({"queue": "'long'", "account": 1234}, ONE | {"queue": "long", "account": "1234"}),
        ({"mem_mb": 1000, "mem_mb_per_cpu": 300}, ONE | {"memory": 600 * M}),
        ({"cpus_per_task": -1}, {"nodes": 1}),
        ({"gpu_model": "a100"}, ONE | {"gpus": 1, "gpu_type": "a100"}),
        ({"gpu": 0, "gpu_model": "a100"}, ONE),
        ({"gres": "gpu:2080ti:2"}, ONE | {"gpus": 2, "gpu_type": "2080ti"}),
        ({"gres": "gpu", "gpu_model": "a100"}, ONE | {"gpus": 1, "gpu_type": "a100"}),
        ({"gres": "gpu:2", "nodes": 2}, {"nodes": 2, "ranks": 2, "cpus_per_rank": 2, "gpus": 2}),
        ({"gpu": 2, "cpus_per_gpu": 4}, {"nodes": 1, "cpus_per_rank": 8, "gpus": 2}),
        ({"gpu": 4, "tasks_per_gpu": 1}, {"ranks": 4, "cpus_per_rank": 2, "gpus": 1}),
        ({"gpu": 1, "tasks": 4}, ONE | {"ranks": 4, "gpus": 1}),
        ({"tasks": 4, "mem_mb": 4000}, {"ranks": 4, "cpus_per_rank": 2, "memory": 1000 * M}),
        (
            {"nodes": 2, "tasks_per_node": 3, "mem_mb_per_cpu": 100},
            {"nodes": 2, "ranks": 6, "ranks_per_node": 3, "cpus_per_rank": 2, "memory": 600 * M},
        ),
        (
            {"qos": "high", "gres": "tmp:9G", "slurm_extra": "--comment='a b' -x n1"},
            ONE | {"native": {"slurm": ["--qos=high", "--gres=tmp:9G", "--comment=a b", "-x", "n1"]}},
        ),
    ],
)
def test_resources_become_fields(resources, expected):
    assert fields(resources) == expected


@pytest.mark.parametrize(
    ("resources", "backend", "message"),
    [
        ({"constraint": "avx"}, "sge", "constraint is Slurm's.*--anybatch-ignore constraint"),
        ({"slurm_extra": "--exclusive"}, "lsf", "slurm_extra is not known for lsf"),
        ({"clusters": "b"}, "slurm", r"\[backends.slurm\]"),
        ({"slurm_qos": "high"}, "slurm", "slurm_qos is not known"),
        ({"slurm_extra": "--comment='a"}, "slurm", "cannot be split"),
        ({"tasks": "many"}, "slurm", "tasks takes a whole number"),
        ({"gpu": 3, "nodes": 2}, "slurm", "multiple of nodes"),
    ],
)
def test_what_cannot_be_honoured_is_refused(resources, backend, message):
    with pytest.raises(SpecError, match=message):
        fields(resources, backend)


def test_any_counts_give_the_whole_job_its_gpus_or_a_refusal():
    dice = random.Random(0)
    names = ("nodes", "tasks", "tasks_per_node", "tasks_per_gpu", "cpus_per_task", "cpus_per_gpu", "gpu")
    for _ in range(300):
        resources = {name: dice.choice((0, 1, 2, 4, 6)) for name in dice.sample(names, 3)}
        try:
            spec = JobSpec("true", **fields(resources))
        except SpecError:
            continue
        assert (spec.gpus or 0) * (spec.nodes or spec.ranks) == resources.get("gpu", 0), resources


def test_a_rules_own_resource_beats_a_default_under_another_name():
    defaults = {"partition": "main", "mem_mb_per_cpu": 300, "gres": "gpu:1", "account": "lab", "qos": "high"}
    own = {"slurm_partition": "short", "mem_mb": 8000, "gpus": 2, "slurm_account": "mine"}
    expected = {"queue": "short", "mem_mb": 8000, "gpu": 2, "account": "mine", "qos": "high"}
    assert under_one_name(defaults | own, own) == expected
    with pytest.raises(SpecError, match="two resources give the queue"):
        under_one_name(defaults | own, defaults | own)
