"""Splits a script's `#SBATCH` lines into options, by sbatch's rules for words and getopt's for options."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from anybatch import Directive, ScriptLine, SpecError

# Each option's name, and after a slash its letter.
_WITH_VALUE = """
    account/A acctg-freq array/a batch bb bbf begin/b chdir/D cluster cluster-constraint clusters/M comment
    constraint/C container container-id container-type context core-spec/S cores-per-socket cpu-freq
    cpus-per-gpu cpus-per-task/c deadline delay-boot dependency/d distribution/m error/e exclude/x export
    export-file extra extra-node-info/B gid gpu-bind gpu-freq gpus/G gpus-per-node gpus-per-socket
    gpus-per-task gres gres-flags hint input/i job-name/J licenses/L mail-type mail-user mcs-label mem
    mem-bind mem-per-cpu mem-per-gpu mincpus network nodefile/F nodelist/w nodes/N ntasks/n ntasks-per-core
    ntasks-per-gpu ntasks-per-node ntasks-per-socket open-mode output/o partition/p power prefer priority
    profile qos/q reservation segment signal sockets-per-node switches tasks-per-node thread-spec
    threads-per-core time/t time-min tmp tres-bind tres-per-task uid wait-all-nodes wckey wrap
"""
_VALUE_OPTIONAL = """
    exclusive get-user-env kill-on-invalid-dep nice no-kill/k oom-kill-step propagate resv-ports
"""
_SWITCHES = """
    consolidate-segments contiguous help/h hold/H ignore-pbs no-requeue overcommit/O oversubscribe/s parsable
    quiet/Q reboot requeue spread-job spread-segments stepmgr test-only usage use-min-nodes verbose/v
    version/V wait/W
"""
_SYNONYMS = {"tasks-per-node": "ntasks-per-node", "cluster": "clusters"}


def _names(table: str) -> set[str]:
    return {entry.partition("/")[0] for entry in table.split()}


_NEEDS_VALUE = _names(_WITH_VALUE) | {"kill-on-invalid-dep"}
_TAKES_NONE = _names(_SWITCHES)
_KNOWN = _NEEDS_VALUE | _TAKES_NONE | _names(_VALUE_OPTIONAL)
_BY_LETTER = {
    letter: name for name, letter in re.findall(r"(\S+)/(\w)", _WITH_VALUE + _VALUE_OPTIONAL + _SWITCHES)
}
_NAME = re.compile(r"\w[\w-]*", re.ASCII)
_BLANKS = " \t\r\v\f"


@dataclass(frozen=True, slots=True)
class Option:
    """One option. `name` is the long one in full, and `text` is what was written."""

    line: ScriptLine
    name: str
    value: str | None
    text: str

    @property
    def flag(self) -> str:
        """As one word for sbatch."""
        return f"--{self.name}" if self.value is None else f"--{self.name}={self.value}"

    def means(self, **meaning: Any) -> Directive:
        return Directive(self.line.number, self.text, **meaning)

    def passed_on(self, **meaning: Any) -> Directive:
        return self.means(native=[self.flag], **meaning)

    def error(self, problem: str) -> SpecError:
        return self.line.error(f"{self.text:.80}: {problem}")

    def count(self) -> int:
        """Its value as a number above 0, in which `k` is 1,024."""
        match = re.fullmatch(r"\+?([0-9]{1,9})([kK]?)", self.value or "")
        if not match or not int(match[1]):
            raise self.error("write a whole number above 0")
        return int(match[1]) * (1024 if match[2] else 1)


def doubt(option: Option) -> str | None:
    """For an option that we do not know. Only sbatch can tell a slip from a plugin's option."""
    if option.name in _KNOWN:
        return None
    import difflib  # slow to import

    likely = "".join(
        f": did you mean --{name}?" for name in difflib.get_close_matches(option.name, _KNOWN, 1)
    )
    return f"sbatch itself has no such option{likely}"


def meanings(word: str) -> Iterator[tuple[str, str | None]]:
    """The options that one word of a command line may be, each by its full name and with its value.

    Letters can be bundled, and a name cut short. Which start is unique depends on the release.
    """
    if word.startswith("--"):
        typed, equals, value = word.removeprefix("--").partition("=")
        for name in _starting_with(typed) or [typed]:
            yield name, value if equals else None
        return
    for at, letter in enumerate(word[1:], 2):
        name = _BY_LETTER.get(letter, letter)
        if name not in _TAKES_NONE:
            yield name, word[at:] or None
            return
        yield name, None


def spellings(name: str, value: str | None) -> list[str]:
    """Each way to write an option in full, as one word."""
    names = [name, *(synonym for synonym, usual in _SYNONYMS.items() if usual == name)]
    long = [f"--{each}" if value is None else f"--{each}={value}" for each in names]
    return long + [f"-{letter}{value or ''}" for letter, its_name in _BY_LETTER.items() if its_name == name]


def is_whole_name(word: str) -> bool:
    """Whether sbatch takes this word for just that long option, and not for the start of a plugin's."""
    return word.removeprefix("--").partition("=")[0] in _KNOWN


def _starting_with(typed: str) -> list[str]:
    matches = [typed] if typed in _KNOWN else [name for name in _KNOWN if name.startswith(typed)]
    return sorted({_SYNONYMS.get(name, name) for name in matches})


def words(line: ScriptLine) -> Iterator[str]:
    """Quotes group and a backslash escapes, even in quotes. Any other `#` ends the line, even in a word."""
    word: list[str] = []
    quote, is_escaped = None, False
    for character in line.text:
        if is_escaped and (quote or character not in _BLANKS):
            word.append(character)
        elif character == "\\":
            is_escaped = True
            continue
        elif quote:
            if character == quote:
                quote = None
            else:
                word.append(character)
        elif character in "\"'":
            quote = character
        elif character == "#":
            break
        elif character not in _BLANKS:
            word.append(character)
        elif word:
            yield "".join(word)
            word = []
        is_escaped = False
    if quote:
        raise line.error(f"the quote {quote} is never closed")
    if word:
        yield "".join(word)


def parse(lines: Iterable[ScriptLine]) -> Iterator[Option]:
    """All lines make one command line, so an option's value may stand on the next."""
    rest = deque((line, word) for line in lines for word in words(line))
    while rest:
        line, word = rest.popleft()
        if line.text.startswith(":"):
            raise line.error("sbatch takes no colon after #SBATCH: remove it")
        if word.lower() in ("hetjob", "packjob", ":"):
            raise line.error("anybatch cannot follow a heterogeneous job: submit this one with sbatch")
        if word.startswith("--") and word != "--":
            yield _long(line, word, rest)
        elif word.startswith("-") and word.strip("-"):
            yield from _short(line, word, rest)
        else:
            raise line.error(
                f"{word!r:.60} is no option: put quotes around a value with a space, and # before a comment"
            )


def _long(line: ScriptLine, word: str, rest: deque[tuple[ScriptLine, str]]) -> Option:
    typed, equals, value = word.removeprefix("--").partition("=")
    name = _in_full(line, typed)
    if equals and name in _TAKES_NONE:
        raise line.error(f"--{name} takes no value")
    if equals:
        return Option(line, name, value, word)
    # An option that we do not know may be a plugin's, or of a later release.
    has_loose_value = name not in _KNOWN and rest and rest[0][0] is line and not rest[0][1].startswith("-")
    if name in _NEEDS_VALUE or has_loose_value:
        return _with_next_word(line, name, word, rest)
    return Option(line, name, None, word)


def _in_full(line: ScriptLine, typed: str) -> str:
    if not _NAME.fullmatch(typed):
        raise line.error(f"{'--' + typed!r:.60} is no option of sbatch")
    names = _starting_with(typed)
    if len(names) > 1:
        raise line.error(f"--{typed} may be --{names[0]} or --{names[1]}: write it in full")
    return names[0] if names else typed


def _short(line: ScriptLine, word: str, rest: deque[tuple[ScriptLine, str]]) -> Iterator[Option]:
    for at, letter in enumerate(word[1:], 2):
        if (name := _BY_LETTER.get(letter)) is None:
            raise line.error(f"{'-' + letter!r} is no option of sbatch")
        if name in _TAKES_NONE:
            yield Option(line, name, None, f"-{letter}")
            continue
        if word[at:] or name not in _NEEDS_VALUE:
            yield Option(line, name, word[at:] or None, f"-{letter}{word[at:]}")
        else:
            yield _with_next_word(line, name, f"-{letter}", rest)
        return


def _with_next_word(line: ScriptLine, name: str, text: str, rest: deque[tuple[ScriptLine, str]]) -> Option:
    if not rest:
        raise line.error(f"{text} needs a value")
    _, value = rest.popleft()
    return Option(line, name, value, f"{text} {value}")
