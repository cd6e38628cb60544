"""What a backend declares, and one job's way from `submit` through `monitor` to `exit_info`."""

import re

from anybatch._model.fields import RESOURCES
from anybatch._model.values import State
from anybatch.testing._checks.samples import AWKWARD_FOLDER
from anybatch.testing._context.check import expect
from anybatch.testing._context.hooks import HookContext


async def capabilities_are_consistent(ctx: HookContext) -> None:
    """What `capabilities` declares is complete, and the same for every instance."""
    declared = ctx.capabilities
    unknown = set(declared.resources) - set(RESOURCES)
    expect(not unknown, f"Capabilities.resources takes the fields of Resources: remove {sorted(unknown)}")
    expect(
        declared.max_array_size == 1 or declared.index_variable,
        "an array's elements cannot tell which they are: set Capabilities.index_variable",
    )
    expect(
        declared.shared_filesystem or ctx.hooks.has("find"),
        "with no shared file system, only `find` keeps a job from running twice: add that hook",
    )
    expect(
        ctx.suite.new_backend().capabilities().site == declared.site,
        "Capabilities.site differs between two instances, so no client could carry on for another: "
        "name the cluster",
    )


async def script_runs_once(ctx: HookContext) -> None:
    """`submit` runs the script once, also from a folder with an awkward name."""
    for folder in ("plain", AWKWARD_FOLDER):
        batch = ctx.make_batch('echo ran >>"$out/ran"', subfolder=folder)
        [job] = await ctx.submit(batch)
        await ctx.wait_until_gone(job)
        runs = await ctx.read_output(batch, 0, "ran", f"the script in {batch.folder} did not run")
        expect(runs == "ran\n", "the script ran more than once: submit it once, and never try again")


async def ids_keep_their_own_ends(ctx: HookContext) -> None:
    """`exit_info` gives each job its own exit code, also in a new instance."""
    codes = (0, 3, 4)
    jobs = []
    for code in codes:
        jobs += await ctx.submit(ctx.make_batch(f"exit {code}"))
    for job in jobs:
        await ctx.wait_for_end(job)
    for order in (jobs, jobs[::-1]):
        answer = await ctx.call(ctx.suite.new_backend().exit_info, order)
        for job, code in zip(jobs, codes, strict=True):
            end = answer.get(job)
            expect(
                end or not ctx.capabilities.enforces,
                f"a new instance's exit_info left out job {job.id}, which has ended. Report it, and keep "
                "no state in the backend: each call may come from a new process",
            )
            if end is None:
                continue
            state = State.FAILED if code else State.SUCCEEDED
            expect(
                end.state == state and end.exit_code == code,
                f"job {job.id} exited with {code}, but exit_info gave {end}. Match the scheduler's rows to "
                "handles by id, never by position, and give the script's own code",
            )
            expect(
                all(when is None or when.tzinfo for when in (end.started, end.ended)),
                f"exit_info gave a time with no zone: {end}. Use datetime.astimezone() on local times",
            )


async def killed_script_is_a_failure(ctx: HookContext) -> None:
    """A script that dies of SIGKILL is `failed`: no success, and no cause that nobody named."""
    [job] = await ctx.submit(ctx.make_batch("kill -KILL $$"))
    end = await ctx.wait_for_end(job)
    expect(
        end.state is State.FAILED and end.exit_code != 0,
        f"a script that killed itself ended as {end}. Give State.FAILED with the signal, and name a cause "
        "only when the scheduler does",
    )


async def live_job_is_listed(ctx: HookContext) -> None:
    """`monitor` lists a job from its submit on, also in a new instance, and `exit_info` does not."""
    batch = ctx.make_batch(ctx.forever)
    [job] = await ctx.submit(batch)
    status = (await ctx.call(ctx.suite.new_backend().monitor, [job])).get(job)
    expect(
        status and not status.state.ended,
        f"right after the submit, a new instance's monitor gave {status} for job {job.id}. Return the id "
        "that the scheduler lists, and keep no state in the backend",
    )
    await ctx.wait_for_running(batch, [job])
    end = (await ctx.call(ctx.hooks.exit_info, [job])).get(job)
    expect(end is None, f"exit_info gave {end} for a running job: leave out jobs that have not ended")


async def unknown_job_is_left_out(ctx: HookContext) -> None:
    """A job that the scheduler does not know is left out of every answer, and is never a success."""
    [real] = await ctx.submit(ctx.make_batch(ctx.forever))
    # An id of the right shape, whose number the scheduler has not reached.
    unused_id = re.sub(r"\d+", lambda number: str(int(number[0]) + 900_000), real.id, count=1)
    missing = ctx.stale_handle(real, unused_id)
    for hook in ("monitor", "exit_info"):
        for handles in ([missing], [missing, real]):
            answer = await ctx.call(getattr(ctx.hooks, hook), handles)
            expect(
                missing not in answer,
                f"{hook} gave {answer.get(missing)} for a job that never existed. Leave out a handle that "
                "the scheduler does not know: absence is not success",
            )
            if hook == "monitor" and real in handles:
                expect(
                    real in answer,
                    "one unknown id made monitor lose a live job: read the rest of the scheduler's answer",
                )


async def reused_id_is_a_stranger(ctx: HookContext) -> None:
    """A job with our id and another token is neither reported nor cancelled."""
    batch = ctx.make_batch(ctx.forever)
    [real] = await ctx.submit(batch)
    old = ctx.stale_handle(real, real.id)
    advice = "Ids are reused: send Batch.name or Batch.token with the job, and compare it with Handle.token"
    expect(
        old not in await ctx.call(ctx.hooks.monitor, [old]), f"monitor took another job for ours. {advice}"
    )
    await ctx.wait_for_running(batch, [real])
    await ctx.call(ctx.hooks.cancel, [old])
    await ctx.expect_stays_live([real], f"cancel stopped another job that had the same id. {advice}")
