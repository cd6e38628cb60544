"""A job starts as its command would in the submitter's shell."""

import contextlib

from anybatch._model.values import State
from anybatch.testing._context.check import expect, quote_end, read_text
from anybatch.testing._context.client import ClientContext
from anybatch.testing._differential import clients, differences, probe


async def same_as_in_the_shell(ctx: ClientContext) -> None:
    """A job differs from the shell only as listed: alone, packed, on a worker, and in another's retry."""
    bare_job = ctx.submit(probe.COMMAND, inherit_env=False)
    workers, in_pack = ctx.capabilities.shared_filesystem, {"time": ctx.time_in_pack(2)}
    clients.prepare(ctx.folder, ctx.suite.backend_name, ctx.own_settings(), in_pack, workers=workers)
    try:
        await _run_client(ctx, "submitter")
        await _run_client(ctx, "sender")
    finally:
        jobs = ctx.adopt(clients.job_ids(ctx.folder))
    for job in (bare_job, *jobs):
        await ctx.expect_end(job, State.SUCCEEDED)
    ctx.expect_attempts(jobs[-1], State.FAILED, State.SUCCEEDED)

    paths = (ctx.folder / "submitter.probe", ctx.folder / "sender.probe", bare_job.stdout)
    direct, sender, bare = (probe.parse(read_text(path)) for path in paths)
    lines = []
    for kind, job in zip(clients.kinds(workers=workers), jobs, strict=True):
        runs = differences.Runs(ctx.capabilities, direct, sender, bare, probe.parse(read_text(job.stdout)))
        lines += [f"In {kind}, {line}." for line in differences.unlisted(runs)]
    advice = "Say in Capabilities.inheritance what the scheduler hands on."
    if any("descriptors" in line for line in lines):
        advice += (
            " Descriptors are open files that it passes to its jobs: start its daemon with those closed."
        )
    expect(not lines, "\n".join([*lines, advice]))


async def _run_client(ctx: ClientContext, role: str) -> None:
    process = clients.start(role, ctx.folder)
    try:
        await ctx.wait_until(lambda: process.poll() is not None, f"the {role}'s client to finish")
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        process.wait()
    ctx.needs(process.returncode != clients.NOT_INSTALLED, "another process cannot load the backend")
    expect(process.returncode == 0, f"the {role}'s client failed.{quote_end(ctx.folder / f'{role}.log')}")


async def own_index(ctx: ClientContext) -> None:
    """The scheduler's index variable holds the job's own index, however it is run, or is unset."""
    meanings = ctx.capabilities.inheritance.array_variables or {}
    names = [name for name, meaning in meanings.items() if meaning == "index"]
    ctx.needs(names, "Inheritance.array_variables names no index")
    show = f'echo "${{{names[0]}-unset}}"'
    fails_once = ctx.spec(
        f'{show}; [ "$ANYBATCH_INDEX.$ANYBATCH_ATTEMPT" != 2.1 ]', retries=1, retry_on=["failed"]
    )
    jobs = ctx.submit_many([fails_once] * 2, indices=[2, 7])
    jobs += ctx.submit_many([ctx.spec(show, time=ctx.time_in_pack(2))] * 2, indices=[4, 5], pack=2)
    jobs.append(ctx.submit_lone(ctx.spec(show)))
    if ctx.capabilities.shared_filesystem:
        jobs += ctx.submit_many([ctx.spec(show)] * 2, indices=[0, 9], workers=1)
    for job, index in zip(jobs, (2, 7, 4, 5, "unset", 0, 9), strict=False):
        await ctx.expect_end(job, State.SUCCEEDED)
        ctx.expect_stdout(job, f"{index}\n")
