"""Compiles the placeholders of a command, or of another field, against a sheet's columns."""

import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from anybatch import SpecError
from anybatch_farm._input import bash, placeholders
from anybatch_farm._input.bash import Hazard, Placeholder, Quoting
from anybatch_farm._input.columns import Columns, looks_like_column
from anybatch_farm._input.fillers import Bash, BashSlot, Cells, Filler, Slot, Stretch, Text
from anybatch_farm._input.quoting import Place

CORE_PLACEHOLDERS = {"id", "index", "name"}  # the core fills these in, in the paths of streams
_LISTS_OF_FILES = ("inputs", "outputs")
_FIXES = {
    Hazard.ARITHMETIC: "Bash would run what a cell holds there: compare with [ ], or compute with expr",
    Hazard.HERE_DOCUMENT: "Set a variable first, as in x={0}, and use $x",
    Hazard.PARAMETER_EXPANSION: "Set a variable first, as in x={0}, and use $x",
    Hazard.ESCAPED_BACKTICKS: "Write $(...) instead",
}


class Meant:
    """The names that a user may have meant as columns. Other braces are another program's."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str):
            return False
        return name in self._columns or looks_like_column(name) or self._columns.nearest(name) is not None


class Templates:
    """Compiles the values of one step.

    Args:
        once_per: For a step whose jobs have many rows, the columns that those share. Empty for `once`.
        repeat_flags: The flags that are repeated with the word after them.

    Attributes:
        used_columns: The columns that the values read, by index, each as its first placeholder spells it.
        repeated_flags: Those of `repeat_flags` that stand before a placeholder.
        has_second_shell: A cell stands in code for a second shell, so it can make its row invalid.
    """

    def __init__(
        self, columns: Columns, *, once_per: Collection[int] | None = None, repeat_flags: Collection[str] = ()
    ) -> None:
        self._columns = columns
        self._meant = Meant(columns)
        self._once_per = once_per
        self._repeat_flags = repeat_flags
        self.used_columns: dict[int, str] = {}
        self.repeated_flags: set[str] = set()
        self.has_second_shell = False

    def compile(self, field: str, value: Any) -> Filler:
        """Return what makes this field's value for a job."""
        if field in _LISTS_OF_FILES and self._has_placeholders(value):
            return self._compile_files([value] if isinstance(value, str) else value)
        if field == "command" and isinstance(value, list | tuple):
            return self._compile_words(value)
        return self._compile_value(value, shell=field in ("command", "setup"))

    def _has_placeholders(self, value: Any) -> bool:
        if isinstance(value, str):  # one path stays text, unless it has to become several
            return self._once_per is not None and bool(placeholders.names_in(value, self._meant))
        return isinstance(value, list | tuple) and all(isinstance(path, str | PurePath) for path in value)

    def _compile_value(self, value: Any, *, shell: bool) -> Filler:
        if isinstance(value, Mapping):
            by_key = {key: self._compile_value(item, shell=shell) for key, item in value.items()}
            return lambda rows: {key: fill(rows) for key, fill in by_key.items()}
        if isinstance(value, list | tuple):
            if not shell:
                return self._compile_words(value, repeat=False)
            lines = [self._compile_value(item, shell=True) for item in value]
            return lambda rows: [fill(rows) for fill in lines]
        if not isinstance(value, str | PurePath) or "{" not in str(value):
            return lambda rows: value
        if shell:
            return self._compile_bash(str(value))
        return self._compile_text(str(value), may_be_stream=True)

    def _compile_files(self, paths: Sequence[Any]) -> Filler:
        """An empty cell names no file, as the second read of a single-end sample does not."""
        texts = [self._compile_text(str(path)) for path in paths]
        return lambda rows: [path for text in texts for path in text.for_each(rows) if path or not text.slots]

    def _compile_words(self, items: Sequence[Any], *, repeat: bool = True) -> Filler:
        words = [str(item) for item in items]
        fillers: list[Filler] = []
        repeated: dict[int, tuple[Text, list[str]]] = {}  # by position: the word, and the flag that it takes
        for index, item in enumerate(items):
            if not isinstance(item, str) or "{" not in item:
                fillers.append(self._compile_value(item, shell=False))
                continue
            is_code = bash.is_code_for_second_shell(words[:index], item, self._meant)
            text = self._compile_text(item, in_second_shell=is_code, may_be_stream=not repeat)
            fillers.append(text)
            if repeat and self._once_per is not None and index and text.slots and not is_code:
                repeated[index] = (text, [words[index - 1]] if self._is_repeated(words[index - 1]) else [])

        def fill(rows: Sequence[Cells]) -> list[Any]:
            filled: list[Any] = []
            for index, filler in enumerate(fillers):
                if index not in repeated:
                    filled.append(filler(rows))
                    continue
                text, flag = repeated[index]
                first, *others = text.for_each(rows)
                filled.append(first)
                for word in others:
                    filled += [*flag, word]
            return filled

        return fill

    def _is_repeated(self, flag: str) -> bool:
        if flag in self._repeat_flags:
            self.repeated_flags.add(flag)
        return flag in self._repeat_flags

    def _compile_bash(self, command: str) -> Bash:
        found = bash.find_placeholders(command, self._meant)
        variables: dict[int, str] = {}  # numbered by use, so that moving a column changes no command
        stretches = []
        position = 0
        for start, end in self._repeated_words(command, found):
            stretches.append(self._stretch(command, position, start, found, variables, repeats=False))
            stretches.append(self._stretch(command, start, end, found, variables, repeats=True))
            position = end
        stretches.append(self._stretch(command, position, len(command), found, variables, repeats=False))
        return Bash(stretches)

    def _repeated_words(self, command: str, found: list[Placeholder]) -> list[tuple[int, int]]:
        """Return the offsets of the words that stand once for each row, with their flags, in order."""
        if self._once_per is None:
            return []
        ours = [each for each in found if not each.doubled and each.name in self._columns]
        spans = set()
        for placeholder in ours:
            word = placeholder.word
            if word is None or not word.can_repeat or placeholder.in_second_shell:
                continue
            if any(word.start <= other.start < word.end and other.word != word for other in ours):
                continue  # it holds a `$(...)` with placeholders, whose words repeat in its stead
            if word.previous and self._is_repeated(command[slice(*word.previous)]):
                spans.add((word.previous[0], word.end))
            else:
                spans.add((word.start, word.end))
        return sorted(spans)

    def _stretch(
        self,
        command: str,
        start: int,
        end: int,
        found: list[Placeholder],
        variables: dict[int, str],
        *,
        repeats: bool,
    ) -> Stretch:
        slots: list[BashSlot] = []
        text, position = "", start
        for placeholder in found:
            if not start <= placeholder.start < end:
                continue
            text += command[position : placeholder.start]
            position = placeholder.end
            name, written = placeholder.name, command[placeholder.start : placeholder.end]
            if placeholder.doubled:
                text += written[1:-1] if name in self._meant else written
            elif name not in self._columns:
                self._check_other_braces(placeholder, command)
                text += written
            elif hazard := placeholder.hazard:
                raise SpecError(f"{written} stands {hazard.value}. {_FIXES[hazard].format(written)}")
            else:
                column = self._use_column(name)
                variable = variables.setdefault(column, f"_cell{len(variables) + 1}")
                self.has_second_shell |= placeholder.in_second_shell
                place = Place.of(placeholder, text, command)
                slots.append(BashSlot(text, column, name, placeholder.in_second_shell, place, variable))
                text = ""
        return Stretch(slots, text + command[position:end], repeats)

    def _check_other_braces(self, placeholder: Placeholder, command: str) -> None:
        """Refuse braces that name no column and were surely meant to. Warn if they may have been."""
        name = placeholder.name
        if name not in self._meant:
            return
        is_quoted = placeholder.quoting is not Quoting.NONE
        is_descriptor = command.startswith(("<", ">"), placeholder.end)  # exec {fd}>file
        if self._resembles_column(name) or not (is_quoted or is_descriptor):
            raise self._unknown_column(name)
        if is_quoted and len(name) > 1:  # one letter is more often a command of sed
            message = f"{{{name}}} is no column, so it stays as it is {_how_to_escape(name)}"
            warnings.warn(message, stacklevel=2)

    def _compile_text(
        self, value: str, *, in_second_shell: bool = False, may_be_stream: bool = False
    ) -> Text:
        """Compile a value that the job's shell does not read, though a second shell may."""
        slots: list[Slot] = []
        text, position = "", 0
        for match in placeholders.find_all(value, self._meant):
            if not self._is_ours(match, may_be_stream=may_be_stream):
                continue
            text += value[position : match.start()]
            position = match.end()
            if match["doubled"]:
                text += match[0][1:-1]
            else:
                self.has_second_shell |= in_second_shell
                slots.append(Slot(text, self._use_column(match["name"]), match["name"], in_second_shell))
                text = ""
        return Text(slots, text + value[position:])

    def _is_ours(self, match: re.Match[str], *, may_be_stream: bool) -> bool:
        """Return True if these braces, in a value that is not bash, are ours to replace.

        Raises `SpecError` if they were surely meant to name a column, and name none.
        """
        name = match["name"]
        if name in self._columns:
            if name in CORE_PLACEHOLDERS and may_be_stream and self._once_per is not None:
                return self._columns.index(name) in self._once_per
            return True
        if name in CORE_PLACEHOLDERS or name not in self._meant:
            return False
        if match["doubled"]:
            return True
        around = match.string.replace(match[0], "")
        may_be_program_text = re.search(r"\s", around) is not None  # such as awk's, in a list of words
        if may_be_program_text and not self._resembles_column(name):
            return False
        raise self._unknown_column(name)

    def _use_column(self, name: str) -> int:
        column = self._columns.index(name)
        self.used_columns.setdefault(column, name)
        return column

    def _resembles_column(self, name: str) -> bool:
        return self._columns.nearest(name) is not None or self._columns.has_family_of(name)

    def _unknown_column(self, name: str) -> SpecError:
        hint = self._columns.hint(name)
        return SpecError(f"the sheet has no column for {{{name}}}; {hint} {_how_to_escape(name)}")


def _how_to_escape(name: str) -> str:
    return "(for the braces themselves, write {{" + name + "}})"
