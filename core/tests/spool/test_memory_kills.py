"""The node's count of kills for memory is everybody's, and a cgroup's is closer to the job's own."""

import pytest
from core.tests.spool.test_script import run

from anybatch import State

# A process's list of cgroups, and the file with the count.
LAYOUTS = {
    "v1": ("5:cpu:/other\n4:memory:/job 1\n0::/\n", "memory/job 1/memory.oom_control"),
    "v2": ("0::/job 1\n", "job 1/memory.events"),
    "v2 above": ("0::/job 1/step/task\n", "job 1/memory.events"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("own_count", "state"), [(2, State.FAILED), (3, State.OUT_OF_MEMORY)])
def test_a_kill_outside_the_jobs_cgroup_is_not_its_own(sim, client, vmstat, layout, own_count, state):
    listed, name = LAYOUTS[layout]
    vmstat.with_name("cgroup").write_text(listed)
    counter = vmstat.with_name("cgroups") / name
    counter.parent.mkdir(parents=True)
    counter.write_text("oom_kill_disable 0\noom_kill 2\n")
    command = f"echo oom_kill 8 >{vmstat}; echo oom_kill {own_count} >'{counter}'; kill -9 $$"
    assert run(sim, client, command, memory="1G")[1].state is state
