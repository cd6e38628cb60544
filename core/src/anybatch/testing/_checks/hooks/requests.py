"""What reaches the scheduler: few commands, and every resource."""

import contextlib
from typing import Any

from anybatch._model.values import Batch
from anybatch.errors import QueueFullError, RejectedError, SpecError, UnavailableError
from anybatch.testing._checks.samples import RESOURCE_VALUES, request_for
from anybatch.testing._context.check import expect
from anybatch.testing._context.hooks import HookContext


async def jobs_are_asked_about_in_bulk(ctx: HookContext) -> None:
    """`monitor` and `exit_info` need fewer commands than there are jobs."""
    jobs = []
    for _ in range(6):
        jobs += await ctx.submit(ctx.make_batch("exit 0"))
    for hook in ("monitor", "exit_info"):
        await ctx.call(getattr(ctx.hooks, hook), jobs[:1])  # what a backend asks only once does not count
        with ctx.hooks.intercept() as calls:
            getattr(ctx.hooks, hook)(jobs)
        if hook == "monitor":  # exit_info may have nothing to ask
            ctx.needs_commands(calls, hook)
        expect(
            len(calls) < len(jobs),
            f"{hook} ran {len(calls)} commands for {len(jobs)} jobs. Ask about all of them in one command, "
            "and split long lists with Shell.chunks",
        )
        await ctx.wait_until_gone(*jobs)


async def no_resource_is_dropped(ctx: HookContext) -> None:
    """Each field in `Capabilities.resources` changes what is sent, or is refused."""
    probe = ctx.make_batch("exit 0")
    through_shell = bool(_sent(ctx, probe))
    ctx.needs(
        through_shell or ctx.hooks.has("preview"), "the backend runs no command and has no preview hook"
    )

    def request_text(name: str, value: Any) -> str:
        batch = ctx.make_batch("exit 0", **request_for(name, value))
        text = _sent(ctx, batch) if through_shell else ctx.hooks.preview(batch)
        return text.replace(batch.token, "")  # any two batches differ in their tokens

    for name in sorted(RESOURCE_VALUES.keys() & set(ctx.capabilities.resources)):
        one, other = RESOURCE_VALUES[name]
        try:
            first = request_text(name, one)
            second = request_text(name, other)
        except (SpecError, RejectedError):
            continue
        expect(
            first != second,
            f"submit sends the same for {name}={one} and {name}={other}. Pass "
            f"batch.resources.{name} to the scheduler, or take {name!r} out of Capabilities.resources so "
            "that such a job is refused",
        )


def _sent(ctx: HookContext, batch: Batch) -> str:
    """The commands and files of a submit, which is kept from the scheduler if it goes through the shell."""
    with ctx.hooks.intercept(lambda call: None, about=batch) as calls, contextlib.suppress(UnavailableError):
        ctx.track(batch, ctx.hooks.submit(batch))
    if not calls:
        return ""
    files = [path.read_text(errors="replace") for path in sorted(batch.folder.iterdir()) if path.is_file()]
    commands = [(call.argv, call.stdin, call.env) for call in calls]
    return repr([commands, files])


async def unknown_queue_is_rejected(ctx: HookContext) -> None:
    """A refusal is `RejectedError`, in the scheduler's words."""
    ctx.needs_resource("queue")
    batch = ctx.make_batch("exit 0", queue="no_such_queue")
    try:
        ctx.track(batch, ctx.hooks.submit(batch))
    except (RejectedError, SpecError) as error:
        expect(str(error).strip(), "the refusal has no words: raise RejectedError(reply.message)")
    except (UnavailableError, QueueFullError) as error:
        raise AssertionError(
            f"an unknown queue raised {error!r}, so the core would try for ever: raise RejectedError"
        ) from error
    else:
        raise AssertionError(
            "a job for an unknown queue was accepted. Pass batch.resources.queue on, or take 'queue' out of "
            "Capabilities.resources"
        )
