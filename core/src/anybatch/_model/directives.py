"""The values of the `read_script` hook, by which a backend reads its scheduler's job scripts."""

import re
import shlex
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from anybatch.errors import SpecError

MAX_INDICES = 1_000_000

_HERE_DOCUMENT = re.compile(r"^[^#\n]*(?<!<)<<-?[ \t]*[\\'\"]?[A-Za-z_]", re.MULTILINE)
_LOGIN_SHELLS = ("bash", "sh", "dash", "ksh", "zsh")  # csh takes -l only without a script
_TYPOGRAPHIC = re.compile(r"[\xa0\u2010-\u2015\u2018\u2019\u201c\u201d\u2212]")  # blanks, dashes and quotes
_INDEX_RANGE = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10})(?::([0-9]{1,10}))?)?")


@dataclass(frozen=True, slots=True)
class ScriptLine:
    """A line that starts with a scheduler's marker.

    Attributes:
        number: From 1.
        text: What follows the marker.
        is_late: A command comes before it: a line that is neither blank nor a comment.
    """

    number: int
    text: str
    is_late: bool = False

    def words(self) -> list[str]:
        """Split the text at blanks, up to a word that starts with `#`. Quotes group, and nothing expands.

        Raises:
            SpecError: A quote is left open.
        """
        lexer = shlex.shlex(self.text, posix=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        words = []
        try:
            while not self.text[lexer.instream.tell() :].lstrip().startswith("#"):  # type: ignore[attr-defined]
                if (word := lexer.get_token()) is None:
                    break
                words.append(word)
        except ValueError:
            raise self.error("a quote is left open, or the line ends in a backslash") from None
        return words

    def error(self, message: str) -> SpecError:
        """Return the error to raise for this line. The core adds the file's name."""
        if pasted := _TYPOGRAPHIC.search(self.text.partition("#")[0]):
            name = unicodedata.name(pasted[0]).lower()
            message += f". The line has a word processor's {name}, {pasted[0]!r}: type it anew"
        return SpecError(f"line {self.number}: {message}")

    def indices(self, text: str) -> list[int]:
        """Read a list such as `1,4-6,10-20:5`, and return its distinct indices in ascending order.

        Raises:
            SpecError: It is malformed, or has more than 1,000,000 indices.
        """
        ranges = []
        for part in text.split(","):
            match = _INDEX_RANGE.fullmatch(part)
            step = int(match[3] or 1) if match else 0
            if not match or not step or int(match[2] or match[1]) < int(match[1]):
                raise self.error(f"{text!r:.60} is no list of indices: write it like 1-10 or 1-99:2")
            ranges.append(range(int(match[1]), int(match[2] or match[1]) + 1, step))
        if sum(map(len, ranges)) > MAX_INDICES:
            raise self.error(f"an array has at most {MAX_INDICES:,} jobs: split it")
        return sorted({index for each in ranges for index in each})


@dataclass(frozen=True, slots=True)
class Script:
    """A job script, and how it is being submitted.

    Attributes:
        text: Without a byte order mark, and with line feeds alone.
        name: The file's name, without its folder.
        folder: The absolute folder of the submit.
        environment: The submitter's variables.
        overrides: The fields that the user's flags set, as `JobSpec` holds them. The core puts them above
            the script's. Use them for what you derive: memory for each CPU times the CPUs that the job gets.
        is_array: It is submitted as an array, whatever the script says.
        replaces_indices: That array has the user's indices, and not the script's.
        is_own: The job goes to the backend that is reading it. Most readers need not look.
    """

    text: str
    _: KW_ONLY
    name: str = "job.sh"
    folder: str = "/"
    environment: Mapping[str, str] = field(default_factory=dict)
    overrides: Mapping[str, Any] = field(default_factory=dict)
    is_array: bool = False
    replaces_indices: bool = False
    is_own: bool = True

    def lines(self, marker: str, *, indented: bool = False) -> Iterator[ScriptLine]:
        """Yield every line that starts with `marker`, such as `"#PBS"`. With `indented`, blanks may lead."""
        is_late = False
        for number, line in enumerate(self.text.split("\n"), 1):
            stripped = line.lstrip()
            if (stripped if indented else line).startswith(marker):
                yield ScriptLine(number, stripped.removeprefix(marker), is_late)
            elif stripped and not stripped.startswith("#"):
                is_late = True

    def is_job_script(self, directive: str) -> bool:
        """Return whether a line starts with this regular expression, before any here-document.

        A script that only writes job scripts has their directives in here-documents, and is no job script.
        """
        first = re.search(f"^(?:{directive})", self.text, re.MULTILINE)
        return first is not None and not _HERE_DOCUMENT.search(self.text, 0, first.start())

    def login_shell(self, shell: str | None = None) -> list[str]:
        """Return the words that run the script after the login profiles, which define `module` and `PATH`.

        The shell is `shell`, or that of the `#!` line, or bash. Return no words if that cannot be done.
        """
        first_line = self.text.lstrip().partition("\n")[0]
        words = first_line[2:].split() if first_line.startswith("#!") else []
        words = [shell] if shell else words or ["bash"]
        program = words[1] if len(words) == 2 and words[0].endswith("/env") else words[0]
        if program.rpartition("/")[2] not in _LOGIN_SHELLS or words[-1] in ("-", "--"):
            return []
        return [*words, "-l"]

    @staticmethod
    def literal(text: str) -> str:
        """Return the template that stands for just this text. `Reading` describes templates."""
        return text.replace("{", "{{").replace("}", "}}")


@dataclass(frozen=True, slots=True)
class Dependency:
    """A job that a script waits for.

    Attributes:
        target: An id, which may be anybatch's or the scheduler's. Or a name, in which `*` and `?` match.
        must_succeed: Otherwise any end will do.
        is_name: Whether `target` is a name. On another scheduler, one that matches no job holds nothing up.
        native: The words that ask the script's own scheduler for this, if the target is none of anybatch's
            jobs. With no words, or on another scheduler, such an id is refused.
    """

    target: str
    _: KW_ONLY
    must_succeed: bool = True
    is_name: bool = False
    native: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Directive:
    """One option of a script, and what it means. A line with several options gives several.

    | The option | Set |
    |---|---|
    | Is a field | `fields` |
    | Has no field | `native`, and `advice` |
    | Is more exact than the fields that come nearest | `native`, and those fields as `elsewhere` |
    | Is carried by `Reading`, asks for what happens anyway, or loses to another line | `note` |
    | Is one that the scheduler itself would not read | `ignored` |

    Raise `ScriptLine.error` for an option that is malformed, or that cannot be honoured on any scheduler.

    Attributes:
        line: Its line's number.
        text: The option as it is written, without the marker.
        fields: What it sets on every scheduler, as `JobSpec` takes it. `stdin`, `stdout` and `stderr` are
            templates, relative to the job's `cwd`. `cwd` is plain text, relative to `Script.folder`. A later
            directive beats an earlier one, `env` adds up, and `None` unsets. Never `native` or `after`.
        native: Words for its own scheduler, added to the job's `native` there. They are left out if a flag
            sets a field that is in `fields` or `elsewhere`.
        elsewhere: The fields that take the place of `native` on another scheduler. On its own, `[limits]`
            holds them too, and they replace `native` if `grow` is to multiply one of them. `{}` says that
            nothing is needed elsewhere, and `note` why. With `None`, `native` cannot be translated.
        most: For `[limits]`, where `native` may come to more than those fields: the most of each, such as
            the upper end of a range. `None` is no bound.
        advice: The way forward where it cannot be translated, such as `"ask for the GPUs with --gpus"`.
            With this and no `elsewhere` it is refused on another scheduler, even if it has no `native`.
        after: The jobs that it waits for.
        note: For `--dry-run`: what it became, where the other attributes do not show that.
        ignored: Why its own scheduler would pass over it, such as `"it comes after the first command"`. The
            user is warned.
    """

    line: int
    text: str
    _: KW_ONLY
    fields: Mapping[str, Any] = field(default_factory=dict)
    native: Sequence[str] = ()
    elsewhere: Mapping[str, Any] | None = None
    most: Mapping[str, Any] = field(default_factory=dict)
    advice: str | None = None
    after: Sequence[Dependency] = ()
    note: str | None = None
    ignored: str | None = None


@dataclass(frozen=True, slots=True)
class Reading:
    """What a script asks for, as its own scheduler would read it.

    Streams' paths and variables' values are templates for `str.format`, which the core fills in for each
    job. Pass the script's own text through `Script.literal`. A number takes a width: `{index:04}`.

    | Placeholder | Is |
    |---|---|
    | `{job_id}`, `{array_id}` | Unique to the job; shared by its array. Outside an array they are equal. They are numbers: the scheduler's own where the job has one to itself there, and else ones that no scheduler has given out |
    | `{index}` | The job's true index, or 0 outside an array |
    | `{first_index}`, `{last_index}`, `{index_step}`, `{array_size}` | Of the whole array |
    | `{name}`, `{queue}`, `{account}`, `{cwd}` | The job's fields. One that is not set is empty |
    | `{user}`, `{submit_dir}`, `{submit_host}` | Of the submit |
    | `{nodes}`, `{ranks}`, `{ranks_per_node}`, `{cpus_per_rank}`, `{cpus}`, `{total_cpus}` | At least 1. `{cpus}` is on each node |
    | `{host}` | The node on which the script runs |
    | `{hosts}` | The job's nodes, with commas |
    | `{rank_hosts}`, `{host_file}` | A node for each rank: with spaces, and as a file with one on each line |
    | `{host_counts}`, `{host_count_file}` | Each node and its CPUs: as `a 4 b 4`, and as a file with a pair on each line |

    Attributes:
        directives: In the order of their lines.
        defaults: What the scheduler does where no directive or flag says otherwise, written like
            `Directive.fields`: its `name`, `stdout`, `stderr` or `join_output`, `cwd` and `inherit_env`.
            `[defaults]` of the configuration does not beat these. If a flag or directive sets `stderr`, a
            `join_output` from here is dropped, and the reverse. With no `cwd` it is the folder of the submit.
        indices: The array's indices, or `None` for one job.
        max_running: The array's throttle.
        appends: Its output files are appended to, and not emptied first.
        interpreter: The program and options that run the script, whatever its `#!` line says. With none, that
            line does, or else bash.
        variables: Set on every scheduler, its own too, where anybatch's submission would give them other
            values: the index, the name, the folder of the submit. `None` unsets one.
        variables_elsewhere: Set only on other schedulers, since its own sets them rightly: CPUs, hosts and
            the job's id. Leave out any by which an MPI would take the job for one of your scheduler's.
        absent_elsewhere: Those that you left out, each with what to use. A line that reads one is refused.
    """  # noqa: E501

    directives: Sequence[Directive]
    _: KW_ONLY
    defaults: Mapping[str, Any] = field(default_factory=dict)
    indices: Sequence[int] | None = None
    max_running: int | None = None
    appends: bool = False
    interpreter: Sequence[str] = ()
    variables: Mapping[str, str | None] = field(default_factory=dict)
    variables_elsewhere: Mapping[str, str] = field(default_factory=dict)
    absent_elsewhere: Mapping[str, str] = field(default_factory=dict)
