"""The whole plugin contract.

A backend is a class under the entry point group `anybatch.backends`. The core calls it with a `Shell`
and the keys of `[backends.NAME]` as keywords; a constructor that names `state_dir` also gets that
folder. It must do no I/O there. Hooks may be called from several threads and processes at once, and
each call may come from a new process.

A hook that cannot do its work says which of three things happened. None of them changes a job's state.

- No answer is `UnavailableError`. The core waits, and tries again.
- An answer that cannot be read is `UnreadableError`. If that lasts, the core reports it as a fault of the
  backend. A field that cannot be read costs only that field: leave it out, and raise nothing.
- "You may not", such as an expired login, is `ConfigError`. The command stops and shows the message.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pluggy

from anybatch._model.directives import Reading, Script
from anybatch._model.values import Action, Batch, Capabilities, Defaults, ExitInfo, Handle, Request, Status

if TYPE_CHECKING:
    from anybatch._model.spec import JobSpec

hookimpl = pluggy.HookimplMarker("anybatch")
"""Marks a method as the implementation of a hook."""

_hookspec = pluggy.HookspecMarker("anybatch")

# The hooks that every backend must have.
REQUIRED = ("submit", "monitor", "cancel", "exit_info")


@_hookspec(firstresult=True)
def submit(batch: Batch) -> list[str]:  # type: ignore[empty-body]
    """Submit the batch once, and return one native id per element, in order.

    When it is certain that nothing was submitted, say why: `RejectedError` if this job will never be
    taken, `QueueFullError` at a submit limit, `QueueClosedError` for any other refusal that will pass,
    `ArrayTooLargeError` if smaller arrays will do, `UnknownParentError` if it is `Batch.after` that is
    refused, and `SpecError` for a request that cannot be expressed.
    Tell them apart by the scheduler's own messages, never by words that a site's plugin or wrapper adds.
    """


@_hookspec(firstresult=True)
def monitor(handles: Sequence[Handle]) -> Mapping[Handle, Status]:  # type: ignore[empty-body]
    """Say where these jobs stand, with as few calls as the scheduler allows.

    Leaving a handle out means "the scheduler answered and does not know it". Ended jobs may be left
    out. A state word that you do not know keeps the job alive. A job that waits for `Batch.after` or
    for a throttle is `pending`; `held` is for a person's hold.
    """


@_hookspec(firstresult=True)
def cancel(handles: Sequence[Handle]) -> None:
    """Stop these jobs and no others, not even a stranger's with a reused id. An ended job is no error."""


@_hookspec(firstresult=True)
def exit_info(handles: Sequence[Handle]) -> Mapping[Handle, ExitInfo]:  # type: ignore[empty-body]
    """Say how these jobs ended. Leave out those that have not, or of which nothing is known yet.

    Give `timeout`, `out_of_memory`, `node_failure`, `preempted` or `cancelled` only when the scheduler
    names that cause, and `skipped` when it dropped the job because of `Batch.after`. Any other end is
    `succeeded` or `failed`, with the script's code or signal if there is one.
    """


@_hookspec(firstresult=True)
def capabilities() -> Capabilities:  # type: ignore[empty-body]
    """Optional. Say what the backend can do. Asked once by every client, so keep it cheap."""


@_hookspec(firstresult=True)
def detect() -> bool:  # type: ignore[empty-body]
    """Optional. Whether this scheduler's commands are present, even if it is down. Submit nothing."""


@_hookspec(firstresult=True)
def find(batch: Batch) -> list[str] | None:
    """Optional. The ids of a batch whose `submit` gave no answer, or `None` if it is not known.

    Nothing more is submitted until this answers. So raise only if the queue cannot be listed. If you also
    ask accounting, give it a few seconds, and take its failure for `None`.
    """


@_hookspec(firstresult=True)
def fetch(handle: Handle, into: Path) -> None:
    """Optional, with no shared file system. Copy the contents of the job's `out.N` into this empty folder.

    It is called once `monitor` no longer lists the job as live, and no verdict comes before it returns. The
    core then renames the folder to `Transfer.fetch`. Leave it empty if the job left nothing, or is not
    known. After an error it is called again, so keep the scheduler's copy.
    """


@_hookspec(firstresult=True)
def control(handles: Sequence[Handle], action: Action, value: str | int | None) -> None:
    """Optional. Hold, release, signal or reorder these jobs. An ended job is no error.

    `value` is a signal's name, such as `"USR1"`, or the new priority. Where there is a choice, send a
    signal to the script alone, which passes it on. Raise `RejectedError` if the scheduler refuses.
    """


@_hookspec(firstresult=True)
def cancel_elsewhere(site: str, handles: Sequence[Handle]) -> Literal["stopped", "gone"] | None:
    """Optional, for a backend whose sites come and go. Stop these jobs of another site, and wait for that.

    Answer `"stopped"` once they have ended, `"gone"` if that site runs nothing any more, and `None` if you do
    not know it. The jobs then end as `cancelled`, so raise `UnavailableError` while they may be running.
    """


@_hookspec(firstresult=True)
def preview(batch: Batch) -> str:  # type: ignore[empty-body]
    """Optional. What `submit` would send besides the script, for `--dry-run`. Write and submit nothing.

    Refuse what `submit` would, and pass the command to `Shell.refuse_forbidden`.
    """


@_hookspec(firstresult=True)
def defaults(environment: Mapping[str, str], own: Request, configured: Request) -> Defaults | None:
    """Optional. What the submitter's variables, such as `SBATCH_ACCOUNT`, add to a job. Submit nothing.

    They rank beneath what the job itself asks for, `own`, and above `[defaults]`, `configured`. The result
    is stored with the job. `submit` may run in another client, so it must hide these variables from the
    scheduler's command. Raise `SpecError` for a variable that can be neither followed nor ignored.
    """


@_hookspec(firstresult=True)
def interpret(request: Request) -> Mapping[str, Any] | None:
    """Optional. What the scheduler will really be asked, for the site's `[limits]` and policies.

    Return those fields of `Resources` that `native`, or the way in which you send the request, makes
    different: the most that each may come to, or `None` for no bound. `cpus`, `memory`, `disk` and `gpus`
    are for one node. Leave what is malformed to `submit`. If the scheduler is down, say what you can.
    """


@_hookspec(firstresult=True)
def read_script(script: Script) -> Reading | None:
    """Optional. Read a job script as this scheduler would, or return `None` if it has no directive of yours.

    It is also asked for jobs that go to another backend, on hosts without your scheduler, so run no command.
    Raise `ScriptLine.error` for a line that the scheduler would refuse.
    """


@_hookspec(firstresult=True)
def adjust(spec: "JobSpec") -> Mapping[str, Any] | None:
    """For policies. Return the fields to change, or raise to refuse the job with that message."""
