"""A stand-in runs a script's copy under the script's own name, so that it still finds its folder."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from anybatch._spool import bash
from anybatch._spool.scripts.interpreters import Language

# Bash lets a script assign to BASH_SOURCE only if that came from the environment.
_UNLOCK_BASH_SOURCE = ("env", "BASH_SOURCE=")


class Script(NamedTuple):
    """What a stand-in is made from.

    Attributes:
        interpreter: The interpreter and its options.
        typed: The path by which the script is to know itself.
        is_execed: Bash's `exec` starts it, which makes that path absolute.
        copy: The copy's path.
    """

    text: bytes
    language: Language
    interpreter: Sequence[str]
    typed: str
    is_execed: bool
    copy: str


def text_for(script: Script) -> bytes | None:
    """The stand-in, or `None` for a language that has none. Lines keep their numbers."""
    match script.language:
        case "bash" | "sh":
            return os.fsencode(_shell_preamble(script)) + script.text
        case "python":
            return _for_python(script)
        case "perl":
            return _for_perl(script)
        case "r":
            return _r_preamble(script.typed) + script.text
    return None


def words_before(language: Language) -> Sequence[str]:
    """What has to come before the interpreter of a stand-in."""
    return _UNLOCK_BASH_SOURCE if language in ("bash", "sh") else ()


def _shell_preamble(script: Script) -> str:
    """Bash 5 can set $0. Any other shell starts again with -c, which sets it, and evaluates the copy."""
    name = shlex.quote(script.typed)
    if script.is_execed and not os.path.isabs(script.typed):
        name = '"${PWD%/}"/' + shlex.quote(script.typed.removeprefix("./"))
    set_source = "declare +x BASH_SOURCE; BASH_SOURCE[0]=$0"
    evaluate = (
        f'if [ -n "${{BASH_VERSION-}}" ]; then {set_source}; else unset BASH_SOURCE; fi; '
        # Bash 4 counts these lines from 0, so it gets an empty one first.
        '_ab_text=${LINENO-}; _ab_text=$([ "$_ab_text" != 0 ] || echo; '
        f'command -p cat {shlex.quote(script.copy)}) || exit; eval "unset _ab_text; $_ab_text"'
    )
    shell, *options = (word for word in script.interpreter if word not in ("-", "--"))
    program = f'{shlex.join(_UNLOCK_BASH_SOURCE)} "${{BASH:-{os.path.basename(shell)}}}"'
    again = f'exec {program} {shlex.join([*options, "-c", evaluate])} {name} "$@"'
    # The redirections keep these commands out of the trace of `bash -x`.
    return (
        f"{{ case ${{BASH_VERSION-}} in ''|[1-4].*) {again} 2>&9 9>&-;; esac; "
        f"BASH_ARGV0={name}; {set_source}; }} 9>&2 2>/dev/null; "
    )


def _for_python(script: Script) -> bytes:
    """Any Python can parse this. One that is too old for python_stand_in.py gets only the script's name."""
    start = Path(__file__).with_name("python_stand_in.py").read_text()
    typed, copy = ascii(script.typed), ascii(script.copy)
    modern = f"{start}\n\n_run_as_if_in_place({typed}, {copy})\n"
    return f"""if __import__("sys").version_info >= (3, 6):
    exec(compile({modern!a}, __file__, "exec"))
else:
    import os, sys
    __file__ = sys.argv[0] = {typed}
    sys.path[0] = os.path.dirname(os.path.realpath(__file__))
    exec(compile(open({copy}, "rb").read(), __file__, "exec"))
""".encode()


def _for_perl(script: Script) -> bytes:
    """Perl reads options from the `#!` line, so that stays the first."""
    first_line = script.text.partition(b"\n")[0] if script.text.startswith(b"#!") else b""
    typed = os.fsencode(script.typed)
    parts = (first_line, typed.hex().encode(), re.sub(rb'["\n]', b"?", typed), script.text)
    return b'%b\nBEGIN { $0 = pack "H*", "%b" }\n#line 1 "%b"\n%b' % parts


def _r_preamble(typed: str) -> bytes:
    """An R script finds itself by `--file=` in `commandArgs()`, where Rscript writes a space as `~+~`."""
    argument = bash.ascii_quote(f"--file={typed.replace(' ', '~+~')}").removeprefix("$")
    return (
        "invisible(local({ real <- commandArgs; at <- grep('^--file=', real())[1]; "
        "unlockBinding('commandArgs', baseenv()); assign('commandArgs', function(trailingOnly = FALSE) "
        f"if (trailingOnly) real(TRUE) else replace(real(), at, {argument}), baseenv()) }})); "
    ).encode()
