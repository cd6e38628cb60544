"""Finds the script that a command starts. Nothing here touches the disk."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from anybatch._spool.scripts import interpreters, shell_words
from anybatch._spool.scripts.shell_words import Token

# Programs that start the rest of their command line.
_LAUNCHERS = frozenset(
    {"command", "env", "exec", "ionice", "nice", "nohup", "numactl", "stdbuf", "taskset", "time", "timeout"}
    | {"aprun", "ibrun", "jsrun", "mpiexec", "mpirun", "srun", "xvfb-run"}
    | {"apptainer", "conda", "mamba", "micromamba", "pixi", "poetry", "singularity", "uv"}
)
# What may come before a script in a line. Any other command might be the one that writes that script.
_PREPARATIONS = frozenset(
    {".", "export", "ml", "module", "set", "source", "ulimit", "umask", "unset"}
    | {"cat", "date", "echo", "hostname", "mkdir", "nvidia-smi", "printf", "pwd", "sleep", "zcat"}
)
_ACTIVATORS = ("conda", "mamba", "micromamba")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_LAUNCHERS_OWN = re.compile(r"-.*|[0-9][0-9.,-]*[smhd]?|\$.*|\"\$.*|\w+=.*|run|exec|.*\.sif")
_CHANGES_FOLDER = re.compile(r"\b(?:cd|pushd|chdir)\b|--(?:pwd|cwd|wdir|workdir|directory)\b")
_SOURCES = re.compile(r"(?:^|[\s;&])(?:source|\.)\s")
_MOST_WORDS = 200  # before the script


class Call(NamedTuple):
    """Where a command names its script.

    The places count characters in a string, and the words of the prefix and the command in a list.

    Attributes:
        typed: The script's path as the interpreter gets it.
        folder: Where the line goes first with `cd`, or "".
        interpreter: The interpreter and its options, or nothing if the script is itself the program.
        program_at: Where the interpreter starts, or else the script.
        start: Where the script's word starts.
        stop: Where it ends.
        is_direct: The job's own shell starts it, in a folder that is certain.
    """

    typed: str
    folder: str
    interpreter: tuple[str, ...]
    program_at: int
    start: int
    stop: int
    is_direct: bool

    @property
    def path(self) -> str:
        """The script's path from the job's `cwd`."""
        return os.path.join(self.folder, self.typed)


def find(fields: Mapping[str, Any]) -> Call | None:
    """The file that a job starts first, if the command says which. It may yet prove to be a binary."""
    command, prefix = fields["command"], fields.get("prefix", ())
    if isinstance(command, str):
        call = _in_line(command)
    elif prefix:
        call = _in_words((*prefix, *command), 0)
        if not (call and call.interpreter):  # which a prefix such as `python -u` gives
            call = _in_words(command, len(prefix))
    else:
        call = _in_words(command, 0)
    if call is None or not (prefix or "setup" in fields):
        return call
    setup = "\n".join(fields.get("setup", ()))
    if os.path.basename(call.typed) in setup:  # which may write it
        return None
    if not os.path.isabs(call.path) and _CHANGES_FOLDER.search(" ".join([setup, *prefix])):
        return None
    return call._replace(is_direct=False) if prefix or _SOURCES.search(setup) else call


def _in_words(words: tuple[str, ...], first: int) -> Call | None:
    if not _may_lead_to_a_script(words[0]):
        return None
    tokens = (Token(word, at, at + 1) for at, word in enumerate(words[:_MOST_WORDS], first))
    return _in_command(next(tokens), tokens, is_shell=False)


def _may_lead_to_a_script(program: str) -> bool:
    return "/" in program or program in _LAUNCHERS or interpreters.named(program) is not None


def _in_line(line: str) -> Call | None:
    """It passes over the commands that only prepare, such as `module load x && cd run &&`."""
    tokens, folder = shell_words.tokens(line), ""
    for first in tokens:
        if first.is_joint or _ASSIGNMENT.match(first.text):
            continue
        if first.text == "cd":
            target, joint = next(tokens, None), next(tokens, None)
            path = shell_words.value(target.text) if target and not target.is_joint else None
            if not path or path.startswith("-") or not joint or not joint.is_joint or joint.text == "|":
                return None
            folder = os.path.join(folder, path)
        elif first.text in _PREPARATIONS or _activates(line, first):
            if not any(token.is_joint for token in tokens):
                return None
        else:
            call = _in_command(first, tokens, is_shell=True)
            if call is None or not first.start:
                return call
            before = line[: first.start]
            return call._replace(folder=folder, is_direct=call.is_direct and not _SOURCES.search(before))
    return None


def _activates(line: str, first: Token) -> bool:
    return first.text in _ACTIVATORS and line.startswith((" activate", " deactivate"), first.stop)


def _in_command(word: Token, rest: Iterator[Token], *, is_shell: bool) -> Call | None:
    """In one simple command, whose first word is `word`."""
    is_direct = word.text.rpartition("/")[2] not in _LAUNCHERS
    program = word if is_direct else _behind_launcher(rest)
    if program is None:
        return None
    script, words = program, []
    name = program.text.strip("\"'") if is_shell else program.text
    if interpreter := interpreters.named(name):
        words, takes_value = [name], False
        for script in rest:
            if script.is_joint:
                return None
            if takes_value or re.fullmatch(interpreter.flags, script.text):
                takes_value = False
            elif interpreter.options and re.fullmatch(interpreter.options, script.text):
                takes_value = True
            else:
                break
            words.append(script.text)
        else:
            return None
    elif "/" not in name:  # it is installed on the PATH
        return None
    typed = shell_words.value(script.text) if is_shell else script.text
    if not typed or typed.startswith(("-", "+")):
        return None
    return Call(typed, "", tuple(words), program.start, script.start, script.stop, is_direct)


def _behind_launcher(rest: Iterator[Token]) -> Token | None:
    """The program in `srun -n 4 ./job.sh` or `conda run -n env python x.py`."""
    follows_option = False
    for word in rest:
        if word.is_joint or _CHANGES_FOLDER.search(word.text) or word.text in ("-C", "-D", "-wdir"):
            return None
        is_launchers = word.text.rpartition("/")[2] in _LAUNCHERS or _LAUNCHERS_OWN.fullmatch(word.text)
        # After an option, a word is its value unless it looks like a program.
        looks_like_program = interpreters.named(word.text) or word.text.startswith("./")
        if not is_launchers and (looks_like_program or not follows_option):
            return word
        follows_option = word.text.startswith("-") and word.text != "--" and "=" not in word.text
    return None
