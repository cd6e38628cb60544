"""Reads just enough bash to tell how each `{placeholder}` of a command is quoted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from anybatch import SpecError

PLACEHOLDER = re.compile(r"\{(\{)?(\w(?:[\w .()/%#-]*[\w.)%#])?)\}(?(1)\})")

Quoting = Literal["", "'", '"', "$'"]

_HERE = re.compile(r"""<<(-?)[ \t]*((?:'[^']*'|"[^"]*"|\\.|[^\s;&|<>()'"\\])+)""")
_SUBSCRIPT = re.compile(r"(?:[A-Za-z_]\w*)?\[(?=[^\s\]][^\]\n]*\]\+?=)")
_NUMERIC = {"-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-v"}
_BEFORE_COMMAND = {
    "if",
    "then",
    "elif",
    "else",
    "while",
    "until",
    "do",
    "!",
    "{",
    "time",
    "command",
    "builtin",
}
_ARITHMETIC = "in arithmetic"
_SHELL = re.compile(r"(?:.*/)?(?:ba|da|k|z)?sh")


@dataclass(slots=True)
class Spot:
    """One placeholder.

    Attributes:
        hazard: Where it stands, if no quoting makes a cell safe there.
        depth: How many lists of commands enclose it, as `$(...)` does.
        reread: It is in a word that a shell will read as code.
    """

    start: int
    end: int
    name: str
    doubled: bool
    quoting: Quoting
    hazard: str | None
    depth: int
    reread: bool = False


def is_reread(words: Sequence[str], word: str) -> bool:
    """Whether a second shell reads this word, after these, as code around a placeholder.

    That is so after `eval` and `apptainer exec x.sif sh -c`. In `sh -c {column}`, the cell is meant as code.
    """
    alone = PLACEHOLDER.fullmatch(word.strip("'\""))
    if words and words[0] == "eval":
        return not alone or len(words) > 1
    if alone or not words or not re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", words[-1]):
        return False
    before = [each for each in words if not each.startswith(("-", "+")) and each != "pipefail"]
    return bool(before and _SHELL.fullmatch(before[-1]))


def spots(text: str) -> list[Spot]:
    """Every placeholder outside comments, in order."""
    scanner = _Scanner(text)
    try:
        scanner.commands("", None)
    except RecursionError:
        raise SpecError("the command is nested too deeply: put it in a script") from None
    return scanner.found


class _Scanner:
    def __init__(self, text: str) -> None:
        self.text, self.at, self.depth = text, 0, 0
        self.found: list[Spot] = []
        self.documents: list[tuple[str, bool]] = []  # those that begin on the next line

    def take(self, *starts: str) -> bool:
        for start in starts:
            if self.text.startswith(start, self.at):
                self.at += len(start)
                return True
        return False

    def more(self, closer: str) -> bool:
        """False once past `closer`, or at the end of the text if there is none to find."""
        if self.at < len(self.text):
            return not (closer and self.take(closer))
        if closer:
            raise SpecError(f"the command lacks a closing {closer}")
        return False

    def placeholder(self, quoting: Quoting, hazard: str | None) -> bool:
        if match := PLACEHOLDER.match(self.text, self.at):
            self.found.append(
                Spot(self.at, match.end(), match[2], bool(match[1]), quoting, hazard, self.depth)
            )
            self.at = match.end()
        return bool(match)

    def piece(self, quoting: Quoting, hazard: str | None) -> None:
        """One character, or one construct, outside quotes or in double quotes."""
        if self.placeholder(quoting, hazard) or self.take("$$"):
            return
        if self.take("\\"):
            self.at += 1
        elif self.take("$(("):
            self.nested("(", ")", _ARITHMETIC, depth=2)
        elif self.take("$["):
            self.nested("[", "]", _ARITHMETIC)
        elif self.take("${"):
            self.nested("{", "}", hazard or "inside ${...}", quoting=quoting)
        elif self.take("$("):
            self.commands(")", hazard)
        elif self.take("`"):
            self.backticks(hazard)
        elif self.take('"'):
            while self.more('"'):
                self.piece('"', hazard)
        elif not quoting and self.take("$'"):
            self.single("$'", hazard)
        elif not quoting and self.take("'"):
            self.single("'", hazard)
        else:
            self.at += 1

    def single(self, quoting: Quoting, hazard: str | None) -> None:
        while self.more("'"):
            escaped = quoting == "$'" and self.take("\\")
            if escaped or not (self.take("${", "\\{") or self.placeholder(quoting, hazard)):
                self.at += 1

    def nested(self, opener: str, closer: str, hazard: str, depth: int = 1, quoting: Quoting = "") -> None:
        while depth:
            if not self.more(closer):
                depth -= 1
            elif opener != "{" and self.take(opener):
                depth += 1
            else:
                self.piece(quoting, hazard)

    def backticks(self, hazard: str | None) -> None:
        """Bash reads their inside twice, which changes the meaning of a backslash."""
        start = self.at
        while self.more("`"):
            self.at += 2 if self.text[self.at] == "\\" else 1
        inside = self.text[start : self.at - 1]
        if re.search(r'\\[\\`$"]', inside):
            hazard = hazard or "between backticks, beside a backslash"
        scanner = _Scanner(self.text[: self.at - 1])
        scanner.at, scanner.depth = start, self.depth
        if PLACEHOLDER.search(inside):
            scanner.commands("", hazard)
        self.found += scanner.found

    def line(self) -> int:
        """Where this line ends."""
        end = self.text.find("\n", self.at)
        return len(self.text) if end < 0 else end

    def here_documents(self) -> None:
        for word, indented in self.documents:
            while self.at < len(self.text):
                end = self.line()
                line = self.text[self.at : end]
                while self.at < end:
                    if not (self.take("${") or self.placeholder("'", "in a here-document")):
                        self.at += 1
                self.at += 1
                if (line.lstrip("\t") if indented else line) == word:
                    break
        self.documents = []

    def word(self, hazard: str | None) -> tuple[str, list[Spot]]:
        start, first = self.at, len(self.found)
        if subscript := _SUBSCRIPT.match(self.text, self.at):
            self.at = subscript.end()
            self.nested("[", "]", _ARITHMETIC)
        while self.at < len(self.text) and self.text[self.at] not in " \t\n;&|<>()":
            self.piece("", hazard)
        return self.text[start : self.at], self.found[first:]

    def commands(self, closer: str, hazard: str | None) -> None:
        words: list[str] = []  # of the present command
        previous: list[Spot] = []
        cases, testing = 0, False
        self.depth += 1
        while self.more("" if cases else closer):  # in a `case`, a lone ) ends a pattern
            if self.take(" ", "\t", "\\\n", "<<<"):
                continue
            if self.take("#"):
                self.at = self.line()
            elif here := _HERE.match(self.text, self.at):
                self.documents.append((re.sub(r"""['"\\]""", "", here[2]), bool(here[1])))
                self.at = here.start(2)
                self.word("in a here-document")
            elif self.take("(("):
                self.nested("(", ")", _ARITHMETIC, depth=2)
            elif self.take("("):
                self.commands(")", hazard)
            elif self.take("\n"):
                self.here_documents()
                words = words if testing else []
            elif self.take(";", "&", "|", ")"):
                words = words if testing else []
            elif not self.take("<", ">"):
                start = self.at
                word, inside = self.word(hazard)
                if inside and is_reread(words, word) and not self.text[:start].rstrip().endswith(("<", ">")):
                    for spot in inside:
                        spot.reread |= spot.depth == self.depth
                if testing and word in _NUMERIC:
                    _mark(previous)
                if _computes(words) or (testing and words[-1] in _NUMERIC):
                    _mark(inside)
                if not words:
                    cases += (word == "case") - (word == "esac" and cases > 0)
                testing = (testing or (word == "[[" and not words)) and word != "]]"
                previous = inside
                if words or word not in _BEFORE_COMMAND:
                    words.append(word)
        self.depth -= 1


def _computes(words: list[str]) -> bool:
    """Whether a command that starts with these words evaluates its arguments."""
    if words and words[0] in ("declare", "typeset", "local"):
        return any(re.fullmatch(r"-\w*i\w*", word) for word in words)
    return words[:1] == ["let"]


def _mark(found: list[Spot]) -> None:
    for spot in found:
        spot.hazard = _ARITHMETIC
