"""A job gets the GPUs that it asked for, however the site counts.

IBM's manual: `bsub -gpu` counts for each task under RESOURCE_RESERVE_PER_TASK=Y or by `lsb.resources`, the
release notes of 10.1.0.9 add `/host`, and "Enabling jobs to use GPU resources" calls the syntax fixed.
"""

from dataclasses import replace

import pytest
from plugins.lsf.tests.helpers import LSF9, LSF10, VOLCLAVA, sent, value

from anybatch import SpecError

OLDER = replace(LSF10, version=(10, 1, 0, 6), conf={"LSB_GPU_NEW_SYNTAX": "extend"})
NEWEST = replace(LSF10, version=(10, 1, 0, 15))


def per_task(site):
    return replace(site, params={"RESOURCE_RESERVE_PER_TASK": "Y"})


@pytest.mark.parametrize(
    ("site", "options", "gpus", "expected"),
    [
        (per_task(NEWEST), {}, 1, "num=1/host"),
        (NEWEST, {}, 1, "num=1/host"),
        (replace(NEWEST, conf=None), {}, 1, "num=1/host"),
        (OLDER, {}, 1, "num=1"),
        (per_task(OLDER), {}, 8, "num=2"),
        (per_task(OLDER), {"gpus_per_slot": False}, 1, "num=1"),
    ],
)
def test_gpus_are_for_each_node(site, options, gpus, expected):
    assert value(sent(site, options, resources={"cpus": 4, "gpus": gpus}), "-gpu") == expected


@pytest.mark.parametrize(
    ("site", "message"),
    [
        (per_task(OLDER), "multiple of cpus"),
        (replace(OLDER, conf={}), "no way to ask"),
        (replace(NEWEST, conf={"LSB_GPU_NEW_SYNTAX": "n"}), "no way to ask"),
    ],
)
def test_what_the_cluster_cannot_give_is_refused(site, message):
    with pytest.raises(SpecError, match=message):
        sent(site, resources={"cpus": 4, "gpus": 1})


@pytest.mark.parametrize(
    ("site", "options", "amount"),
    [
        (per_task(LSF9), {}, "1"),
        (LSF9, {"reserve_per_slot": True}, "1"),
        (per_task(LSF10), {}, "1/host"),
        (per_task(LSF10), {"gpus_per_slot": False}, "1"),
        (per_task(LSF9), {"gpus_per_slot": True}, "0.25"),
        (per_task(VOLCLAVA), {}, "0.25"),  # it has one rule for all resources
    ],
)
def test_memory_for_each_slot_does_not_divide_a_gpu(site, options, amount):
    argv = sent(site, options | {"gpu_resource": "ngpus_excl_p"}, resources={"cpus": 4, "gpus": 1})
    assert value(argv, "-R") == f"rusage[ngpus_excl_p={amount}] span[hosts=1]"


@pytest.mark.parametrize(
    ("gpus", "native", "expected"),
    [
        (2, ["-gpu", "mode=shared:j_exclusive=yes"], "num=2/host:mode=shared:j_exclusive=yes"),
        (2, ["-gpu num=2:gmem=8G", "-gpu", "aff=no"], "num=2/host:gmem=8G:aff=no"),
        (2, ["-gpu", "-"], "num=2/host"),
        (None, ["-gpu", "num=3/task"], "num=3/task"),
        (None, ["-gpu", "-"], "-"),
    ],
)
def test_a_native_gpu_option_is_merged(gpus, native, expected):
    argv = sent(NEWEST, resources={"gpus": gpus}, native=native)
    assert (argv.count("-gpu"), value(argv, "-gpu")) == (1, expected)


@pytest.mark.parametrize("setting", ["num=1", "num=2/task", "gmodel=K80"])
def test_a_native_gpu_option_that_contradicts_the_job_is_refused(setting):
    with pytest.raises(SpecError, match="give only one"):
        sent(NEWEST, resources={"gpus": 2, "gpu_type": "V100"}, native=["-gpu", setting])
