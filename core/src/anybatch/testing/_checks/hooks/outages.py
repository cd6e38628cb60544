"""A scheduler that does not answer, or answers nonsense."""

import contextlib
import shlex
from collections.abc import Iterator

from anybatch._model.values import Handle
from anybatch._plugins.shell import Reply
from anybatch.errors import AnybatchError, UnavailableError
from anybatch.testing._context.backend import Fault
from anybatch.testing._context.check import Unsupported, expect
from anybatch.testing._context.hooks import HookContext

# Faults, by how a message describes the command.
FAILURE: dict[str, Fault] = {"fails": lambda call: Reply(call.argv, 1, "", "Connection refused\n")}
TIMEOUT: dict[str, Fault] = {"runs out of time": lambda call: None}
GARBAGE: dict[str, Fault] = {
    "prints nonsense": lambda call: Reply(call.argv, 0, "<h1>Bad Gateway</h1>\n", "")
}
OUTAGES = FAILURE | TIMEOUT

_MOST_COMMANDS = 20  # of one cancel


async def outage_is_not_an_empty_queue(ctx: HookContext) -> None:
    """When commands fail, hang or print nonsense, hooks raise `UnavailableError` and invent nothing."""
    batch = ctx.make_batch(ctx.forever)
    [job] = await ctx.submit(batch)
    hooks = ctx.suite.new_backend()
    hooks.capabilities()
    with hooks.intercept() as calls:
        await ctx.call(hooks.monitor, [job])
    ctx.needs_commands(calls, "monitor")

    def complaint(hook: str, how: str, answer: object) -> str:
        return (
            f"when every command {how}, {hook} answered {answer!r}. An outage is not an empty queue: "
            "raise reply.unavailable() unless the scheduler gave an answer that you can read"
        )

    for how, fault in (OUTAGES | GARBAGE).items():
        with hooks.intercept(fault):
            with _allow_only_unavailable("monitor", how):
                states = hooks.monitor([job])
                expect(job in states and not states[job].state.ended, complaint("monitor", how, states))
            with _allow_only_unavailable("exit_info", how):
                ends = hooks.exit_info([job])
                expect(not ends, complaint("exit_info", how, ends))
            if hooks.has("find"):
                with _allow_only_unavailable("find", how):
                    found = hooks.find(batch)
                    expect(found == [job.id], complaint("find", how, found))
    expect(
        job in await ctx.call(hooks.monitor, [job]), "monitor lost a job after an outage: remember no failure"
    )
    for how, fault in OUTAGES.items():
        with hooks.intercept(fault) as calls, _allow_only_unavailable("cancel", how):
            hooks.cancel([job])
            ctx.needs_commands(calls, "cancel")
            raise AssertionError(complaint("cancel", how, None))


async def failed_cancel_is_not_called_done(ctx: HookContext) -> None:
    """Whichever of its commands fails, `cancel` raises unless it has stopped the job."""
    job = None
    for number in range(1, _MOST_COMMANDS):
        if job is None:
            batch = ctx.make_batch(ctx.forever)
            [job] = await ctx.submit(batch)
            await ctx.wait_for_running(batch, [job])
        with ctx.hooks.intercept(FAILURE["fails"], only=number) as calls:
            has_raised = _cancel_raises(ctx, job)
        ctx.needs_commands(calls, "cancel")
        if len(calls) < number:
            return  # each has had its turn
        if has_raised and number == 1:
            continue  # nothing has reached the job
        if has_raised:
            await ctx.call(ctx.hooks.cancel, [job])
        else:
            await ctx.wait_until_gone(
                job,
                advice=f"`{shlex.join(calls[number - 1].argv)}` failed, and cancel returned all the same. "
                "The core asks again only after an error: raise reply.unavailable() unless the job has ended",
            )
        job = None


def _cancel_raises(ctx: HookContext, job: Handle) -> bool:
    """After any of anybatch's errors, the core still owes the cancel."""
    with _allow_only_unavailable("cancel", "fails"), contextlib.suppress(AnybatchError):
        ctx.hooks.cancel([job])
        return False
    return True


@contextlib.contextmanager
def _allow_only_unavailable(hook: str, how: str) -> Iterator[None]:
    """Ignore an `UnavailableError`, which is the right answer, and fail the check at any other error."""
    try:
        yield
    except UnavailableError:
        pass
    except (AssertionError, Unsupported):
        raise
    except Exception as error:
        raise AssertionError(
            f"when a command {how}, {hook} raised {error!r}. The outcome is unknown, and the core will try "
            "again: raise reply.unavailable()"
        ) from error


async def unanswered_submit_is_not_repeated(ctx: HookContext) -> None:
    """A submit with no readable answer raises `UnavailableError`, and is not sent again."""
    for how, fault in (TIMEOUT | GARBAGE).items():
        batch = ctx.make_batch("exit 0")
        with ctx.hooks.intercept(fault, about=batch) as calls, _allow_only_unavailable("submit", how):
            jobs = ctx.track(batch, ctx.hooks.submit(batch))
            ctx.needs_commands(calls, "submit")
            raise AssertionError(
                f"when its command {how}, submit returned {[job.id for job in jobs]}. Check the shape of an "
                "id, and raise reply.unavailable() for anything else"
            )
        sent = [(call.argv, call.stdin) for call in calls]
        expect(
            len(sent) == len(set(sent)),
            "submit sent the same command again, so a job could run twice. Leave retries to the core",
        )
