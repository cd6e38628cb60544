"""Keeps the scripts of a group's jobs in its folder, and gives the commands that run them from there.

scripts/HASH/NAME   a copy or a stand-in. Each distinct one is there once
scripts/jobs.N      which script each job has, for 1,000 jobs
"""

import codecs
import dataclasses
import hashlib
import itertools
import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anybatch._spool import files, layout
from anybatch._spool.scripts import interpreters, stand_ins
from anybatch._spool.scripts.calls import Call
from anybatch._spool.scripts.setting import Setting

MAX_BYTES = 4 * 1024 * 1024

_LOGIN_OPTION = re.compile("--login|-[A-Za-z]*l[A-Za-z]*")
_HEAD_BYTES = 1024  # in which nearly every binary has a NUL


@dataclass(frozen=True, slots=True)
class KeptScript:
    """A job's script as it was at the submit.

    Attributes:
        call: Where the job's command names it.
        copy: The copy's path.
        stand_in: The file to run in the script's place. It is the copy, if its language has none.
        words_before: What the stand-in needs before its interpreter.
        first_line: The words of the `#!` line, if the script is itself the program.
        is_read_in_pieces: Bash reads it as it runs, and the stand-in can take its place unnoticed.
        setting: An encoded `Setting`, for a job script. Such a one always runs from its copy.
        is_read_late: Its interpreter takes so long to start that an edit could come after the job script's
            look at it. The stand-in can take its place unnoticed, and always does.
    """

    call: Call
    copy: str
    stand_in: str
    words_before: Sequence[str]
    first_line: Sequence[str]
    is_read_in_pieces: bool
    setting: str | None = None
    is_read_late: bool = False

    def carried_to(self, copy: str, from_command: str) -> "KeptScript":
        """On a node that may lack the script's folder, the copy runs under its own name, `from_command`."""
        return dataclasses.replace(
            self,
            copy=copy,
            stand_in=from_command,
            words_before=(),
            is_read_in_pieces=False,
            is_read_late=False,
        )

    def fields_for_stand_in(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """The job's fields, with the stand-in where its command has the script."""
        call, command = self.call, fields["command"]
        in_place = [*self.first_line, self.stand_in]
        if isinstance(command, str):
            before = "".join(f"{shlex.quote(word)} " for word in self.words_before)
            middle = f"{before}{command[call.program_at : call.start]}{shlex.join(in_place)}"
            return {**fields, "command": f"{command[: call.program_at]}{middle}{command[call.stop :]}"}
        words = [*fields.get("prefix", ()), *command]
        words[call.start : call.stop] = in_place
        words[call.program_at : call.program_at] = self.words_before
        return {**fields, "prefix": (), "command": words}


@dataclass(frozen=True, slots=True)
class Wanted:
    """A script to keep.

    Attributes:
        path: Where it is on this host.
        is_execed: The command is a list that starts with it, so bash's `exec` starts it.
        setting: An encoded `Setting`, for a job script.
    """

    call: Call
    path: str
    is_execed: bool
    setting: str | None = None


def read_script(path: str) -> bytes | None:
    """A file's text, or `None` if it is missing, too large or a binary."""
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > MAX_BYTES:
            return None
        with open(path, "rb") as file:
            text = file.read(_HEAD_BYTES)
            if b"\0" not in text:
                text += file.read()
    except OSError:  # the job will say so
        return None
    return None if b"\0" in text else text


def cleaned(text: bytes) -> bytes:
    """A job script without what an editor on Windows or an old Mac adds, and no interpreter expects."""
    text = text.removeprefix(codecs.BOM_UTF8)
    if b"\n" not in text.rstrip():
        return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text.replace(b"\r\n", b"\n") if text.partition(b"\n")[0].endswith(b"\r") else text


def keep(root: Path, group: str, wanted: Mapping[int, Wanted]) -> None:
    """Copy these scripts to a new group's folder. They are given by their jobs' positions, in order."""
    folder = layout.scripts_folder(root, group)
    kept = {}
    with files.writing(root):
        os.mkdir(folder, 0o700)
        for each in set(wanted.values()):
            if (text := read_script(each.path)) is not None:
                kept[each] = dataclasses.astuple(_keep_one(folder, each, text))
        for shard, positions in itertools.groupby(wanted, lambda position: position // layout.SHARD):
            numbers: dict[Wanted, int] = {}
            jobs = {
                at: numbers.setdefault(wanted[at], len(numbers)) for at in positions if wanted[at] in kept
            }
            stored = {"scripts": [kept[each] for each in numbers], "jobs": jobs}
            files.write(f"{folder}/jobs.{shard}", json.dumps(stored))


def _keep_one(folder: str, wanted: Wanted, text: bytes) -> KeptScript:
    call, name = wanted.call, os.path.basename(wanted.path)
    chosen: Sequence[str] = ()
    if wanted.setting:
        text = cleaned(text)
        # A script that was pasted often has blanks before its `#!`.
        chosen = Setting.decode(wanted.setting).interpreter or interpreters.of_first_line(text.lstrip())
    first_line = [] if call.interpreter else list(chosen) or interpreters.of_first_line(text)
    words = call.interpreter or interpreters.behind_env(first_line)
    language = interpreter.language if (interpreter := interpreters.named(words[0])) else "other"
    if wanted.setting and language in ("bash", "sh") and any(map(_LOGIN_OPTION.fullmatch, words[1:])):
        # A stand-in needs BASH_SOURCE in the environment, which breaks the profiles and what they start.
        # So the copy runs under its own name, as it does under a scheduler.
        language = "other"
    copy = _store(folder, name, text)
    stand_in = stand_ins.text_for(stand_ins.Script(text, language, words, call.typed, wanted.is_execed, copy))
    # The files that a login shell reads first would see the wrong BASH_SOURCE, and -v would print our code.
    has_plain_options = not any(word.startswith("-") and {"l", "v"} & set(word) for word in words[1:])
    return KeptScript(
        call=call,
        copy=copy,
        stand_in=copy if stand_in is None else _store(folder, name, stand_in),
        words_before=stand_ins.words_before(language),
        first_line=first_line,
        is_read_in_pieces=language == "bash" and call.is_direct and has_plain_options,
        setting=wanted.setting,
        is_read_late=language == "python" and call.is_direct,
    )


def _store(folder: str, name: str, text: bytes) -> str:
    """Under its own name, since some interpreters go by the extension."""
    path = Path(folder, hashlib.sha256(text).hexdigest()[:20], name)
    if not path.exists():
        path.parent.mkdir(0o700, exist_ok=True)
        path.touch(0o700)
        path.write_bytes(text)
    return str(path)


class KeptScripts:
    """Reads which scripts a group's jobs have."""

    def __init__(self, root: Path | str, group: str) -> None:
        self._folder = layout.scripts_folder(root, group)
        self._shards: dict[int, dict[int, KeptScript]] = {}

    def of_job(self, position: int) -> KeptScript | None:
        shard = position // layout.SHARD
        if shard not in self._shards:
            self._shards[shard] = self._read(shard)
        return self._shards[shard].get(position)

    def _read(self, shard: int) -> dict[int, KeptScript]:
        try:
            stored = json.loads(Path(self._folder, f"jobs.{shard}").read_bytes())
        except FileNotFoundError:  # none of these jobs has one
            return {}
        scripts = [KeptScript(Call(*call), *rest) for call, *rest in stored["scripts"]]
        return {int(position): scripts[number] for position, number in stored["jobs"].items()}
