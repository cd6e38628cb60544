"""Writes jobs as bash. This is the only place where a user's text meets a shell."""

import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from shlex import join, quote
from typing import Any

from anybatch._model.values import Capabilities, Resources
from anybatch._spool import environment

VMSTAT = "/proc/vmstat"
SHARD = 1000  # claims in one folder; job.sh knows this number too
_PART_BYTES = 16_384
_PART_ELEMENTS = 16  # bash parses all of a file's, and the client writes each file
_ARGUMENT_BYTES = 30_000  # characters, so at most 120,000 bytes

# The command's shell outlives a signal until its program has dealt with it.
_TRAPS = (
    r'for _ab_s in TERM INT HUP; do trap "trap - $_ab_s; kill -$_ab_s \$\$" $_ab_s; done; '
    r"for _ab_s in USR1 USR2 ALRM; do "
    r'trap "_ab_s=\$?; ((_ab_s != 128 + \$(kill -l $_ab_s))) || exit \$_ab_s" $_ab_s; done; '
)


@dataclass(frozen=True, slots=True)
class Part:
    """One job as the script sees it. Paths are absolute, or bash words where `carried`."""

    slot: int
    id: str
    index: int
    attempt: int
    fields: Mapping[str, Any]
    env: Mapping[str, str]
    cwd: str
    stdin: str
    stdout: str
    stderr: str
    parents: Sequence[str] = ()
    program_copy: str = ""


def ascii_word(text: str) -> str:
    """One word on one line, in characters that no scheduler reads as a directive or a macro."""
    escaped = re.sub(rb"[^A-Za-z0-9_./-]", lambda match: b"\\x%02x" % match[0][0], os.fsencode(text))
    return f"$'{escaped.decode()}'"


def stub(folder: Path, size: int, capabilities: Capabilities) -> str:
    """The script that the scheduler gets. It holds no user text but the spool's path, in hex."""
    element = f"$((${{{capabilities.index_variable}:?}} - {capabilities.first_index}))" if size > 1 else "0"
    place = ascii_word(str(folder)) if capabilities.shared_filesystem else "$PWD/in.$_ab_element"
    return (
        "#!/bin/bash -p\n"  # -p: read no BASH_ENV, and import no functions
        f"_ab_element={element}\n"
        f"_ab_folder={place}\n"
        'if [ -r "$_ab_folder/run" ]; then . "$_ab_folder/run"; fi\n'
        'echo "anybatch: $HOSTNAME cannot see $_ab_folder: set spool_dir to a shared folder" >&2\n'
        "exit 1\n"
    )


@functools.cache
def _runner() -> str:
    lines = Path(__file__).with_name("job.sh").read_text().splitlines()
    return "".join(f"{line.strip()}\n" for line in lines if line.strip()[:1] not in ("", "#"))


def _exports(variables: Mapping[str, str]) -> str:
    return f"export {' '.join(f'{name}={quote(value)}' for name, value in variables.items())}\n" * bool(
        variables
    )


def _environment(
    inherited: Mapping[str, str], sender: Iterable[str], capabilities: Capabilities, pack: int
) -> str:
    kept = environment.variables(inherited, capabilities.job_variables)
    unwanted = [name for name in environment.leaks(sender, capabilities.job_variables) if name not in kept]
    # A pack exports once what cannot affect the script itself.
    early = {name: value for name, value in kept.items() if pack > 1 and not environment.affects_bash(name)}
    body = f"unset -v {' '.join(unwanted)}\n" * bool(unwanted) + "export PATH\n"
    body += _exports({name: value for name, value in kept.items() if name not in early})
    for name, text in environment.functions(inherited).items():
        body += f"shopt -s extglob; eval {quote(f'function {name} {text}')} && export -f -- {name}\n"
    return f"{_exports(early)}_ab_environment() {{\n{body}}}\n"


@functools.cache
def _vmstat_line(path: str) -> int:
    try:
        return Path(path).read_text().partition("oom_kill ")[0].count("\n")
    except OSError:
        return 0


def run_file(
    *,
    token: str,
    bell: str,
    resources: Resources,
    capabilities: Capabilities,
    inherited: Mapping[str, str],
    sender: Iterable[str],
    restartable: bool,
    pack: int,
    ticks: bool,
    per_part: int,
) -> str:
    """What every element of a batch reads first. `resources` are one job's, and `pack` is 0 if none."""
    seconds = int(resources.time.total_seconds()) if resources.time else ""
    host = f"${{{capabilities.host_variable}:-$HOSTNAME}}" if capabilities.host_variable else "$HOSTNAME"
    listed = resources.nodes and capabilities.hosts_command
    part = f"$((_ab_element / {per_part}))"
    settings = {
        "token": token,
        "bell": quote(bell),
        "vmstat": quote(VMSTAT),
        "vmstat_line": _vmstat_line(VMSTAT),
        "host": host,
        "hosts": f"$(set -f; echo $({capabilities.hosts_command}))" if listed else "$_ab_host",
        "cpus": resources.cpus or resources.ranks_per_node or 1,
        "nodes": resources.nodes or "",
        "time": seconds,
        "delay": f"{capabilities.signal_delay.total_seconds():f}" if capabilities.signal_delay else "",
        "pack_time": pack * seconds if pack and seconds else "",
        "packed": "1" if pack else "",
        "ticks": "1" if ticks or pack else "",
        "restartable": "1" if restartable else "",
        "carried": "" if capabilities.shared_filesystem else "$PWD/out.$_ab_element",
        "part": f"$_ab_folder/$(({part} / {SHARD}))/part{part}"
        if capabilities.shared_filesystem
        else "$_ab_folder/part",
    }
    lines = "".join(f"_ab_{name}={value}\n" for name, value in settings.items())
    if not capabilities.shared_filesystem:
        lines += 'mkdir -p "$_ab_carried"\n'
    return lines + _environment(inherited, sender, capabilities, pack) + _runner()


def _shell_text(fields: Mapping[str, Any]) -> str:
    """The program of the command's shell: the setup lines, and then the command."""
    command, prefix = fields["command"], fields.get("prefix", ())
    if isinstance(command, str) and not prefix:
        last = f"eval -- {quote(command)}"
    else:
        last = f"(exec -- {join(_words(fields))})"
    if "setup" not in fields:
        return f"shift; {_TRAPS}{last}"
    # However the shell leaves during the setup, even by `exit 0`, the job has failed. The ERR trap
    # sees a failing line inside an entry, but not the inside of a file that an entry sources.
    lines = [
        "_ab_claim=$1; shift",
        '_ab_leave() { [[ -z $_ab_line ]] || { echo "note setup=$_ab_line" >>"$_ab_claim"; _ab_line=; '
        'exit "$(($1 ? $1 : 1))"; }; }',
        "trap '_ab_leave $?' EXIT",
        "trap '_ab_s=$?; ((${#BASH_SOURCE[@]})) || _ab_leave $_ab_s' ERR",
    ]
    for number, line in enumerate(fields["setup"]):
        lines.append(
            f"_ab_line={number}; eval -- {quote(line)}; _ab_s=$?; ((_ab_s == 0)) || _ab_leave $_ab_s"
        )
    lines.append("_ab_line=; [[ $(trap -p ERR) != *_ab_leave* ]] || trap - ERR")
    return _TRAPS + "; ".join([*lines, last])


def _words(fields: Mapping[str, Any]) -> list[str]:
    command = fields["command"]
    words = ["bash", "-o", "pipefail", "-c", "--", _TRAPS + command] if isinstance(command, str) else command
    return [*fields.get("prefix", ()), *words]


def _job(part: Part, more: bool, carried: bool) -> str:
    fields = part.fields
    word = str if carried else quote
    extras, shell = [], ""
    if "setup" in fields or (isinstance(fields["command"], str) and "prefix" not in fields):
        text = _shell_text(fields)
        hidden = "setup" in fields or len(text) > _ARGUMENT_BYTES
        shell = "input" if hidden else "argument"
        words = quote(text)
    else:
        words = join(_words(fields))
    for name, values in (
        ("env", [f"{name}={value}" for name, value in part.env.items()]),
        ("parents", part.parents),
        ("inputs", fields.get("inputs", ())),
        ("outputs", fields.get("outputs", ())),
    ):  # one by one: in NAME=(…), bash 3.2 garbles two control characters
        extras += [f"_ab_{name}[{number}]={quote(value)}" for number, value in enumerate(values)]
    if "warn_before" in fields:
        seconds = int((fields["time"] - fields["warn_before"]).total_seconds())
        extras.append(f"_ab_warn={seconds} _ab_warn_signal={fields.get('warn_signal', 'USR1')}")
    if part.attempt > 1:
        extras.append(f"_ab_keep=.attempt{part.attempt - 1}")
    if part.program_copy:
        extras.append(f"_ab_program_copy={part.program_copy}")
    paths = f"{word(part.cwd)} {word(part.stdin)} {word(part.stdout)} {word(part.stderr)}"
    line = f"_ab_job {part.slot} {part.id} {part.index} {part.attempt} {paths} {words}\n"
    if extras or carried or not part.stderr or "stdout" in fields or "stderr" in fields:
        line = f"_ab_special=1 {' '.join(extras)}\n{line}_ab_reset\n"
    return f"_ab_shell={shell} _ab_more={'1' * more}\n{line}"


def elements(parts: Sequence[Part], pack: int, *, carried: bool = False) -> list[str]:
    """The text of each element: its `pack` jobs, in turn."""
    lines = [_job(part, n % pack < pack - 1 and n < len(parts) - 1, carried) for n, part in enumerate(parts)]
    return ["".join(lines[start : start + pack]) for start in range(0, len(lines), pack)]


def part_files(texts: Sequence[str]) -> tuple[int, list[str]]:
    """Elements per file, and the files. An element reads its own text and at most 16 KiB besides."""
    per_part = max(1, min(_PART_ELEMENTS, _PART_BYTES // max(map(len, texts))))
    cases = [f"{number})\n{text}:;;\n" for number, text in enumerate(texts)]
    starts = range(0, len(cases), per_part)
    return per_part, [
        f"case $_ab_element in\n{''.join(cases[n : n + per_part])}*) false;; esac\n" for n in starts
    ]
