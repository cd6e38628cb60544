"""What reaches a job and comes back: text, environment, streams and files."""

import os
import random
from unittest import mock

from anybatch._model.values import State
from anybatch.testing._checks.samples import AWKWARD_FOLDER
from anybatch.testing._context.check import expect
from anybatch.testing._context.client import ClientContext

# Pieces of text that a shell, a scheduler or its directives would read as more than text.
FRAGMENTS = [
    *(" ", "  ", "'", '"', "\\", "\\q"),
    *("$HOME", "${x}", "$(touch ran)", "`touch ran`", "$$(x)", "$ENV(HOME)"),
    *("%j", "%J", "%", "*", "~", ";", "&", "|", ",", "=", ">", "!", "-n", "#", "\t", "é", "日本語", "🙂"),
    *("\n", "\n#SBATCH --hold\n", "\n#$ -h\n", "\n#PBS -h\n", "\n#BSUB -H\n", "\nqueue 2\n", "\r\n"),
]


async def awkward_text(ctx: ClientContext) -> None:
    """Arguments, variables and names arrive unchanged, and none of them is run."""
    seeded = random.Random(0)
    texts = ["".join(FRAGMENTS)]
    for _ in range(3):
        texts.append("".join(seeded.choices(FRAGMENTS, k=5)))
    show = ["bash", "-c", 'printf "%s\\0" "$TEXT" "$@"', "show"]
    specs = [ctx.spec([*show, text, "", *FRAGMENTS], env={"TEXT": text}, name=text[:100]) for text in texts]
    for job, text in zip(ctx.submit_many(specs), texts, strict=True):
        await ctx.expect_end(job, State.SUCCEEDED)
        ctx.expect_stdout(job, "".join(f"{word}\0" for word in (text, text, "", *FRAGMENTS)))
        expect(job.spec.name == text[:100], f"the name {text[:100]!r} became {job.spec.name!r}")
    expect(not (ctx.folder / "ran").exists(), "text was run as a command")


async def awkward_folders(ctx: ClientContext) -> None:
    """The working folder, the spool and the output path may hold any character."""
    cwd = ctx.folder / AWKWARD_FOLDER
    cwd.mkdir()
    spec = ctx.spec("echo here | tee made", cwd=cwd, stdout=f"{AWKWARD_FOLDER}/log", outputs=["made"])
    [job] = ctx.submit_many([spec], ctx.own_client(spool=f"spool {AWKWARD_FOLDER}"))
    await ctx.expect_end(
        job, State.SUCCEEDED, advice="Keep Batch.folder out of directives, or escape it there."
    )
    ctx.expect_file(cwd / "made", "here\n")
    ctx.expect_file(cwd / AWKWARD_FOLDER / "log", "here\n")


async def environment(ctx: ClientContext) -> None:
    """A job sees the submitter's variables unless told not to, its own `env`, and who it is."""
    show = 'echo "${KIT_OUTER-unset} $KIT_OWN $ANYBATCH_JOB_ID $ANYBATCH_ATTEMPT $ANYBATCH_CPUS"'
    show += '; [ -n "$ANYBATCH_HOSTS" ]'
    cpus = 1 if "cpus" in ctx.capabilities.resources else None
    with mock.patch.dict(os.environ, KIT_OUTER="outer"):
        jobs = [
            ctx.submit(show, env={"KIT_OWN": "own"}, inherit_env=each, cpus=cpus) for each in (True, False)
        ]
    for job, outer in zip(jobs, ("outer", "unset"), strict=True):
        await ctx.expect_end(job, State.SUCCEEDED)
        ctx.expect_stdout(
            job, f"{outer} own {job.id} 1 1\n", "Keep the submitter's variables from the scheduler."
        )


async def streams(ctx: ClientContext) -> None:
    """stdout and stderr are kept apart or joined, in the spool or where the job says."""
    command = "echo out; echo err >&2"
    named = ctx.spec(command, stdout="logs/{id}.out", stderr="logs/{id}.err")
    jobs = ctx.submit_many([ctx.spec(command), named, ctx.spec(command, join_output=True)])
    for job in jobs:
        await ctx.expect_end(job, State.SUCCEEDED)
    ctx.expect_stdout(jobs[0], "out\n")
    ctx.expect_file(jobs[0].stderr, "err\n")
    ctx.expect_file(ctx.folder / "logs" / f"{jobs[1].id}.out", "out\n")
    ctx.expect_file(ctx.folder / "logs" / f"{jobs[1].id}.err", "err\n")
    ctx.expect_stdout(jobs[2], "out\nerr\n")


async def stdin(ctx: ClientContext) -> None:
    """A job reads the file named in `stdin`, and otherwise nothing."""
    (ctx.folder / "in").write_text("text\n")
    jobs = ctx.submit_many([ctx.spec(["cat"], stdin="in"), ctx.spec(["cat"])])
    for job, text in zip(jobs, ("text\n", ""), strict=True):
        await ctx.expect_end(job, State.SUCCEEDED)
        ctx.expect_stdout(job, text)


async def inputs_and_outputs(ctx: ClientContext) -> None:
    """A command finds its `inputs` and leaves its `outputs`, and an early failure keeps its code."""
    (ctx.folder / "data").mkdir()
    (ctx.folder / "data" / "a b").write_text("one\n")
    (ctx.folder / "c").write_text("two\n")
    command = "mkdir result && cat 'data/a b' c >result/both"
    specs = [
        ctx.spec(command, inputs=["data", "c"], outputs=["result"]),
        ctx.spec("exit 3", outputs=["never"]),
    ]
    copies, fails = ctx.submit_many(specs)
    await ctx.expect_end(copies, State.SUCCEEDED, advice="Carry both folders of each entry in Batch.files.")
    ctx.expect_file(ctx.folder / "result" / "both", "one\ntwo\n")
    await ctx.expect_end(fails, State.FAILED, 3)
