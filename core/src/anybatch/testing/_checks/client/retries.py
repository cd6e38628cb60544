"""Further attempts of a job that failed."""

from anybatch._model.values import State
from anybatch.testing._context.client import ClientContext


async def retries(ctx: ClientContext) -> None:
    """A job ends with its last attempt, and each attempt keeps its own end."""
    commands = ('[ "$ANYBATCH_ATTEMPT" = 2 ]', "exit $ANYBATCH_ATTEMPT")
    recovers, fails = ctx.submit_many(
        [ctx.spec(command, retries=1, retry_on=["failed"]) for command in commands]
    )
    await ctx.expect_end(recovers, State.SUCCEEDED)
    ctx.expect_attempts(recovers, State.FAILED, State.SUCCEEDED)
    await ctx.expect_end(fails, State.FAILED, 2)
    ctx.expect_attempts(fails, State.FAILED, State.FAILED)
