"""Without a shared file system: lays out what travels to a job, and delivers what comes back.

in.N/run, in.N/part      the script's text        out.N/SLOT          the record
in.N/work.SLOT/          the working folder       out.N/SLOT.out|err  the streams
in.N/SLOT.stdin|program                           out.N/SLOT.K        output number K
"""

import contextlib
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from anybatch._model.values import ExitInfo, State, Transfer
from anybatch._spool import layout as spool
from anybatch._spool.exit_record import Record
from anybatch._spool.script import Part

# A scheduler that stops a job brings nothing back. So the script keeps the job's time limit itself, and
# the scheduler's is longer by this much, which is also the time that the files have to travel.
EXTRA_TIME = timedelta(minutes=30)

_ON_EVERY_NODE = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/")


def transfers(folder: str, size: int) -> tuple[Transfer, ...]:
    """What the backend carries for each element."""
    return tuple(Transfer(Path(folder, f"in.{n}"), Path(folder, f"out.{n}")) for n in range(size))


def _link(source: str, target: str) -> None:
    """Mirror a file or a folder as real folders and links to files. What is missing is left out."""
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
        for entry in os.listdir(source):
            if not (
                os.path.islink(path := f"{source}/{entry}")
                and f"{os.path.realpath(source)}/".startswith(f"{os.path.realpath(path)}/")
            ):
                _link(path, f"{target}/{entry}")
    elif os.path.isfile(source) and not os.path.lexists(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.symlink(source, target)


def _program(fields: Mapping[str, Any]) -> str:
    """The program, if the command names it by a path."""
    command = fields.get("prefix") or fields["command"]
    if isinstance(command, str):
        match = re.match(r"\s*([\w.+-]+(?:/[\w.+-]+)+)(?:\s|;|$)", command)
        return match[1] if match else ""
    return command[0] if "/" in command[0] and not command[0].startswith(_ON_EVERY_NODE) else ""


def stage(folder: str, part: Part, element: int) -> Part:
    """Gather one job's files, and return the part with the paths that it has on the node."""
    box, slot = f"{folder}/in.{element}", part.slot
    os.makedirs(box, 0o700, exist_ok=True)
    for path in part.fields.get("inputs", ()):
        _link(f"{part.cwd}/{path}", f"{box}/work.{slot}/{path}")
    copy, program = "", _program(part.fields)
    if program and os.path.isfile(source := os.path.join(part.cwd, program)):
        relative = os.path.normpath(program)
        # A program from outside the working folder is used only if the node has none at that path.
        place = f"{slot}.program" if relative.startswith(("/", "../")) else f"work.{slot}/{relative}"
        _link(source, f"{box}/{place}")
        copy = '"$_ab_folder"/' + shlex.quote(place)
    _link(part.stdin, f"{box}/{slot}.stdin")
    return replace(
        part,
        cwd=f'"$_ab_folder"/work.{slot}',
        stdin=os.devnull if part.stdin == os.devnull else f'"$_ab_folder"/{slot}.stdin',
        stdout=f'"$_ab_carried"/{slot}.out',
        stderr=f'"$_ab_carried"/{slot}.err' if part.stderr else "''",
        program_copy=copy,
    )


def write(folder: str, run: str, texts: Sequence[str]) -> None:
    """Add the script's text to each element's files."""
    spool.write(f"{folder}/run", run)
    for element, text in enumerate(texts):
        os.symlink(f"{folder}/run", f"{folder}/in.{element}/run")
        spool.write(f"{folder}/in.{element}/part", f"{text}:\n")


def _move(source: str, target: str) -> None:
    if not os.path.exists(source):  # not written, or delivered already
        return
    target = os.path.realpath(target)  # through a link, as the command itself would write
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
        for entry in os.listdir(source):
            _move(f"{source}/{entry}", f"{target}/{entry}")
    elif os.path.exists(target) and not os.path.isfile(target):  # such as /dev/null
        shutil.copyfile(source, target)
    else:
        shutil.move(source, target)


def broke_off(word: ExitInfo | None) -> bool:
    """Whether the scheduler stopped the element, so that what came back may be a part, or cut short."""
    if word is None or word.state is State.SUCCEEDED:
        return False
    return word.state is not State.FAILED or (word.exit_code is None and word.signal is None)


def deliver_streams(claim: str, streams: tuple[str, str], attempt: int) -> None:
    """Move a job's stdout and stderr to where they belong."""
    for source, target in zip((f"{claim}.out", f"{claim}.err"), streams, strict=True):
        with contextlib.suppress(OSError):
            if attempt > 1 and os.path.exists(source) and os.path.isfile(target):
                os.replace(target, f"{target}.attempt{attempt - 1}")
            _move(source, target)


def deliver(claim: str, record: Record, fields: Mapping[str, Any]) -> Record:
    """Move a job's outputs to where they belong. One that cannot be put there is missing."""
    for number, path in enumerate(fields.get("outputs", ())):
        try:
            _move(f"{claim}.{number}", os.path.join(fields["cwd"], path))
        except OSError:
            record = record.with_missing_output(number)
    return record
