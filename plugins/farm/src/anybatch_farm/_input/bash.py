"""Reads just enough bash to tell how each `{placeholder}` of a command is quoted."""

import enum
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from anybatch import SpecError
from anybatch_farm._input.placeholders import match_at

_HERE_DOCUMENT = re.compile(
    r"""<<(?P<dash>-?)[ \t]*(?P<delimiter>(?:'[^']*'|"[^"]*"|\\.|[^\s;&|<>()'"\\])+)"""
)
_ASSIGNED_SUBSCRIPT = re.compile(r"(?:[A-Za-z_]\w*)?\[(?=[^\s\]][^\]\n]*\]\+?=)")  # the `x[` of `x[1]=a`
_ESCAPE_IN_BACKTICKS = re.compile(r'\\[\\`$"]')
_SHELL_PROGRAM = re.compile(r"(?:.*/)?(?:ba|da|k|z)?sh")
_COMMAND_FLAG = re.compile(r"-[a-zA-Z]*c[a-zA-Z]*")  # a shell's -c, also as in -ec
_INTEGER_FLAG = re.compile(r"-\w*i\w*")  # of `declare`
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*(?:\[[^\]]*\])?\+?=")
_ENDS_IN_REDIRECTION = re.compile(r"(?:[<>]|>[|&])\s*\Z")
_DECLARATIONS = ("export", "declare", "typeset", "local", "readonly")
_METACHARACTERS = " \t\n;&|<>()"
_ARITHMETIC_TESTS = {"-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-v"}  # `[[` evaluates their operands
_WORDS_BEFORE_A_COMMAND = {
    *("if", "then", "elif", "else", "while", "until", "do"),
    *("!", "{", "time", "command", "builtin"),
}


class Quoting(enum.Enum):
    """The quotes that are open at some point of a command."""

    NONE = enum.auto()
    SINGLE = enum.auto()
    DOUBLE = enum.auto()
    ANSI_C = enum.auto()  # $'...'


class Hazard(enum.Enum):
    """A place where no quoting makes a cell safe. The value is how a message names it."""

    ARITHMETIC = "in arithmetic"
    HERE_DOCUMENT = "in a here-document"
    PARAMETER_EXPANSION = "inside ${...}"
    ESCAPED_BACKTICKS = "between backticks, beside a backslash"


@dataclass(frozen=True, slots=True)
class Word:
    """One word of a command.

    Attributes:
        start: The offset of its first character.
        end: The offset after its last one.
        previous: The offsets of the word before it in the same command.
        can_repeat: Several words could stand in its place: it is an argument, or an element of an array.
    """

    start: int
    end: int
    previous: tuple[int, int] | None
    can_repeat: bool


@dataclass(slots=True)
class Placeholder:
    """One placeholder of a command.

    Attributes:
        start: The offset of its first brace.
        end: The offset after its last brace.
        doubled: It is written `{{name}}`.
        depth: How many lists of commands enclose it, as `$(...)` does.
        in_second_shell: It is in a word that another shell will read as code.
        word: The innermost word that holds it. One in a here-document has none.
    """

    start: int
    end: int
    name: str
    doubled: bool
    quoting: Quoting
    hazard: Hazard | None
    depth: int
    in_second_shell: bool = False
    in_backticks: bool = False
    word: Word | None = None


def find_placeholders(command: str, columns: Container[str]) -> list[Placeholder]:
    """Return every placeholder outside comments, in order."""
    return _scan(command, columns).found


def first_program(command: str, columns: Container[str]) -> str | None:
    """Return the word that names the first program, as it is written."""
    return _scan(command, columns).program


def _scan(command: str, columns: Container[str]) -> "_Scanner":
    scanner = _Scanner(command, columns)
    try:
        scanner.scan_commands(closer=None, hazard=None)
    except RecursionError:
        raise SpecError("the command is nested too deeply: put it in a script") from None
    return scanner


def is_code_for_second_shell(earlier_words: Sequence[str], word: str, columns: Container[str]) -> bool:
    """Return True if a second shell reads this word of a command as code around a placeholder.

    That is so after `eval` and `apptainer exec x.sif sh -c`. In `sh -c {column}`, the cell is meant as code.
    """
    if not earlier_words:
        return False
    unquoted = word.strip("'\"")
    placeholder = match_at(unquoted, 0, columns)
    is_lone_placeholder = placeholder is not None and placeholder[0] == unquoted
    if earlier_words[0] == "eval":
        return not is_lone_placeholder or len(earlier_words) > 1
    if is_lone_placeholder or not _COMMAND_FLAG.fullmatch(earlier_words[-1]):
        return False
    for earlier in reversed(earlier_words):
        is_option = earlier.startswith(("-", "+")) or earlier == "pipefail"
        if not is_option:
            return _SHELL_PROGRAM.fullmatch(earlier) is not None
    return False


@dataclass(frozen=True, slots=True)
class _HereDocument:
    delimiter: str
    strips_tabs: bool  # <<-


@dataclass(slots=True)
class _CommandList:
    """What the scanner remembers within one list of commands.

    Attributes:
        words: The words so far of the present command, from its name on.
        in_last_word: The placeholders of the word before this one.
        open_cases: How many `case`s still lack their `esac`.
        in_test: We are between `[[` and `]]`.
        is_array: These are the elements of `x=(...)`, and no commands.
        has_program: The present command has had a word that is no assignment and no redirection.
        last_word: The offsets of the present command's last word.
    """

    words: list[str] = field(default_factory=list)
    in_last_word: list[Placeholder] = field(default_factory=list)
    open_cases: int = 0
    in_test: bool = False
    is_array: bool = False
    has_program: bool = False
    last_word: tuple[int, int] | None = None

    def end_command(self) -> None:
        if not self.in_test:  # where `&&`, `||` and a new line only join conditions
            self.words = []
            self.has_program = False
            self.last_word = None

    def takes_several(self, word: str) -> bool:
        """Return True if several words could stand in the place of this next one."""
        if self.is_array:
            return True
        if not self.has_program or self.in_test or self.words[0] == "case":
            return False
        return not (self.words[0] in _DECLARATIONS and _ASSIGNMENT.match(word))

    def add_word(self, word: str, placeholders: list[Placeholder]) -> None:
        """Note the next word, and mark the placeholders that it shows to be in arithmetic."""
        if self.in_test and word in _ARITHMETIC_TESTS:
            _mark_as_arithmetic(self.in_last_word)
        if self._next_word_is_arithmetic():
            _mark_as_arithmetic(placeholders)
        self.in_last_word = placeholders

        if not self.words:
            if word in _WORDS_BEFORE_A_COMMAND:
                return
            if word == "case":
                self.open_cases += 1
            elif word == "esac" and self.open_cases:
                self.open_cases -= 1
            elif word == "[[":
                self.in_test = True
        if word == "]]":
            self.in_test = False
        self.words.append(word)

    def _next_word_is_arithmetic(self) -> bool:
        if not self.words:
            return False
        if self.in_test:
            return self.words[-1] in _ARITHMETIC_TESTS
        if self.words[0] in ("declare", "typeset", "local"):
            return any(_INTEGER_FLAG.fullmatch(word) for word in self.words)
        return self.words[0] == "let"


def _mark_as_arithmetic(placeholders: list[Placeholder]) -> None:
    for placeholder in placeholders:
        placeholder.hazard = Hazard.ARITHMETIC


class _Scanner:
    """A recursive-descent scanner. A `scan` method starts after its construct's opener, and passes its end.

    Its `hazard` is that of the enclosing construct, which holds for all that is inside it.
    """

    def __init__(self, text: str, columns: Container[str], position: int = 0, depth: int = 0) -> None:
        self.found: list[Placeholder] = []
        self.program: str | None = None
        self._text = text
        self._columns = columns
        self._substitutions = 0  # how many `$(...)` are open
        self._position = position
        self._depth = depth
        self._pending_documents: list[_HereDocument] = []  # their bodies begin on the next line

    def scan_commands(self, closer: str | None, hazard: Hazard | None, *, is_array: bool = False) -> None:
        """Scan a list of commands, up to `closer` or else to the end of the text."""
        commands = _CommandList(is_array=is_array)
        self._depth += 1
        while self._goes_on(None if commands.open_cases else closer):  # in a `case`, a lone ) ends a pattern
            if self._take(" ", "\t", "\\\n", "<<<", ">&", "<&"):
                continue
            if self._take("#"):
                self._position = self._end_of_line()
            elif redirection := _HERE_DOCUMENT.match(self._text, self._position):
                self._scan_here_document_delimiter(redirection)
            elif self._take("(("):
                self._scan_arithmetic("(", ")", depth=2)
            elif self._take("("):
                self.scan_commands(")", hazard, is_array=self._text.endswith("=(", 0, self._position))
            elif self._take("\n"):
                self._scan_here_document_bodies()
                commands.end_command()
            elif self._take(";", "&", "|", ")"):
                commands.end_command()
            elif not self._take("<", ">"):
                self._scan_word_of_command(commands, hazard)
        self._depth -= 1

    def _scan_word_of_command(self, commands: _CommandList, hazard: Hazard | None) -> None:
        start, found_before = self._position, len(self.found)
        self._scan_word(hazard)
        word = self._text[start : self._position]
        placeholders = self.found[found_before:]
        is_redirection_target = _ENDS_IN_REDIRECTION.search(self._text, max(start - 80, 0), start) is not None
        if placeholders and is_code_for_second_shell(commands.words, word, self._columns):
            for placeholder in placeholders:
                # One in a `$(...)` of this word is read by the first shell.
                if placeholder.depth == self._depth and not is_redirection_target:
                    placeholder.in_second_shell = True
        can_repeat = commands.takes_several(word) and not is_redirection_target
        for placeholder in placeholders:
            if placeholder.word is None:
                placeholder.word = Word(start, self._position, commands.last_word, can_repeat)
        commands.add_word(word, placeholders)
        commands.last_word = (start, self._position)
        if commands.words and not (commands.is_array or is_redirection_target or _ASSIGNMENT.match(word)):
            commands.has_program = True
            if self.program is None and not self._substitutions:
                self.program = word

    def _scan_word(self, hazard: Hazard | None) -> None:
        if subscript := _ASSIGNED_SUBSCRIPT.match(self._text, self._position):
            self._position = subscript.end()
            self._scan_arithmetic("[", "]")
        while self._position < len(self._text) and self._text[self._position] not in _METACHARACTERS:
            self._scan_piece(Quoting.NONE, hazard)

    def _scan_piece(self, quoting: Quoting, hazard: Hazard | None) -> None:
        """Scan one character or one construct, outside quotes or in double quotes."""
        if self._take_placeholder(quoting, hazard) or self._take("$$"):
            return
        if self._take("\\"):
            self._position += 1
        elif self._take("$(("):
            self._scan_arithmetic("(", ")", depth=2)
        elif self._take("$["):
            self._scan_arithmetic("[", "]")
        elif self._take("${"):
            while self._goes_on("}"):
                self._scan_piece(quoting, hazard or Hazard.PARAMETER_EXPANSION)
        elif self._take("$("):
            self._substitutions += 1
            self.scan_commands(")", hazard)
            self._substitutions -= 1
        elif self._take("`"):
            self._scan_backticks(hazard)
        elif self._take('"'):
            while self._goes_on('"'):
                self._scan_piece(Quoting.DOUBLE, hazard)
        elif quoting is Quoting.NONE and self._take("$'"):
            self._scan_single_quotes(Quoting.ANSI_C, hazard)
        elif quoting is Quoting.NONE and self._take("'"):
            self._scan_single_quotes(Quoting.SINGLE, hazard)
        else:
            self._position += 1

    def _scan_single_quotes(self, quoting: Quoting, hazard: Hazard | None) -> None:
        while self._goes_on("'"):
            if quoting is Quoting.ANSI_C and self._take("\\"):
                self._position += 1
            elif self._take("${", "\\{"):  # meant for another program, and no placeholder
                continue
            elif not self._take_placeholder(quoting, hazard):
                self._position += 1

    def _scan_arithmetic(self, opener: str, closer: str, depth: int = 1) -> None:
        """Scan until `depth` open brackets have closed."""
        while depth:
            if not self._goes_on(closer):
                depth -= 1
            elif self._take(opener):
                depth += 1
            else:
                self._scan_piece(Quoting.NONE, Hazard.ARITHMETIC)

    def _scan_backticks(self, hazard: Hazard | None) -> None:
        """Find the end first and then scan the inside, as bash does. That changes what a backslash means."""
        start = self._position
        while self._goes_on("`"):
            self._take("\\")
            self._position += 1
        end = self._position - 1
        inside = self._text[start:end]
        if not any(match_at(inside, position, self._columns) for position in range(len(inside))):
            return
        if hazard is None and _ESCAPE_IN_BACKTICKS.search(inside):
            hazard = Hazard.ESCAPED_BACKTICKS
        inner = _Scanner(self._text[:end], self._columns, start, self._depth)
        inner.scan_commands(None, hazard)
        for placeholder in inner.found:
            placeholder.in_backticks = True
        self.found += inner.found

    def _scan_here_document_delimiter(self, redirection: re.Match[str]) -> None:
        unquoted = re.sub(r"""['"\\]""", "", redirection["delimiter"])
        self._pending_documents.append(_HereDocument(unquoted, strips_tabs=bool(redirection["dash"])))
        self._position = redirection.start("delimiter")
        self._scan_word(Hazard.HERE_DOCUMENT)

    def _scan_here_document_bodies(self) -> None:
        for document in self._pending_documents:
            while self._position < len(self._text):
                line = self._scan_here_document_line()
                if document.strips_tabs:
                    line = line.lstrip("\t")
                if line == document.delimiter:
                    break
        self._pending_documents = []

    def _scan_here_document_line(self) -> str:
        start, end = self._position, self._end_of_line()
        while self._position < end:
            if not (self._take("${") or self._take_placeholder(Quoting.SINGLE, Hazard.HERE_DOCUMENT)):
                self._position += 1
        self._position += 1
        return self._text[start:end]

    def _take(self, *tokens: str) -> bool:
        """Pass the first of these that comes next. Return False if none does."""
        for token in tokens:
            if self._text.startswith(token, self._position):
                self._position += len(token)
                return True
        return False

    def _take_placeholder(self, quoting: Quoting, hazard: Hazard | None) -> bool:
        """Note and pass the placeholder that comes next. Return False if none does."""
        match = match_at(self._text, self._position, self._columns)
        if match is None:
            return False
        doubled = match["doubled"] is not None
        self.found.append(
            Placeholder(match.start(), match.end(), match["name"], doubled, quoting, hazard, self._depth)
        )
        self._position = match.end()
        return True

    def _goes_on(self, closer: str | None) -> bool:
        """Return False after passing `closer`, if it comes next. With no closer, do so at the text's end."""
        at_end = self._position >= len(self._text)
        if closer is None:
            return not at_end
        if at_end:
            raise SpecError(f"the command lacks a closing {closer}")
        return not self._take(closer)

    def _end_of_line(self) -> int:
        end = self._text.find("\n", self._position)
        return len(self._text) if end < 0 else end
