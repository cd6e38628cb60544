"""The user's own `bsub` options.

`bsub` takes the first word that belongs to no option as the command, and then drops the script. Volclava
and OpenLava also read `-env all` as `-e nv` and the command `all`. So every word must be accounted for.
"""

import re
import shlex
from collections.abc import Mapping

from anybatch import SpecError
from anybatch_lsf.site import Site

_OPEN_SWITCHES = frozenset({"-B", "-H", "-N", "-r", "-x"})
_OPEN_OPTIONS = "-a -b -C -c -D -E -F -f -G -g -Jd -k -L -M -m -n -P -p -q -R -S -s -sp -t -u -v -W"
_IBM_SWITCHES = _OPEN_SWITCHES | {"-ar", "-datachk", "-hl", "-Ne", "-rn", "-ti", "-ul"}
_REFUSED = {
    "anybatch finds its jobs by name; use name": "-J",
    "use stdin, stdout and stderr": "-i -is -o -oo -e -eo",
    "use after or after_any": "-w",
    "use cwd": "-cwd",
    "use restartable": "-r -rn",
    "bsub would not submit the script and return": "-h -V -K -I -Ip -Is -IS -ISp -ISs -IX -XF -tty -Zs "
    "-pack -json -yaml -jsdl -jsdl_strict",
}
_WHY = {flag: why for why, flags in _REFUSED.items() for flag in flags.split()}
_SECTION = re.compile(r"\b(\w+)\[([^\[\]]*)\]")


def combine(flags: Mapping[str, str], native: object, site: Site) -> list[str]:
    """Our options and the user's, as words."""
    ours, extra = dict(flags), []
    for flag, value in _options(_words(native), site):
        if flag == "-R" and value is not None and site.dialect != "ibm":  # only IBM takes several
            ours["-R"] = _merge(value, ours.get("-R", ""))
        elif flag == "-gpu" and value is not None:  # LSF would read only one of two
            ours["-gpu"] = _merge_gpu(ours.get("-gpu", "-"), value)
        elif flag in ours and flag != "-R":
            raise SpecError(f"native option {flag} repeats the job's own {flag} {ours[flag]}: give only one")
        else:
            extra += [flag] if value is None else [flag, value]
    return [word for pair in ours.items() for word in pair] + extra


def _words(native: object) -> list[str]:
    if native is None:
        return []
    if isinstance(native, str):
        native = [native]
    if not isinstance(native, list | tuple) or not all(isinstance(w, str) and "\0" not in w for w in native):
        raise SpecError(f'native options for lsf are a list of words, such as ["-x"], not {native!r:.80}')
    try:
        # "-R select[bigmem]" is what --native='-R select[bigmem]' gives.
        return [part for w in native for part in (shlex.split(w) if re.match(r"-\w+\s", w) else [w])]
    except ValueError as error:
        raise SpecError(f"native options {native!r:.80} cannot be split into words: {error}") from None


def _options(words: list[str], site: Site) -> list[tuple[str, str | None]]:
    switches = _IBM_SWITCHES if site.dialect == "ibm" else _OPEN_SWITCHES
    options: list[tuple[str, str | None]] = []
    rest = iter(words)
    for flag in rest:
        if not re.fullmatch(r"-[A-Za-z_]+", flag):
            raise SpecError(f'native word {flag!r:.80} is no bsub option: write them like ["-G", "physics"]')
        if flag in _WHY:
            raise SpecError(f"native option {flag} cannot be used: {_WHY[flag]}")
        if flag in switches:
            options.append((flag, None))
        elif site.dialect != "ibm" and flag not in _OPEN_OPTIONS.split():
            raise SpecError(f"{site.product} has no bsub option {flag}, and might misread it: leave it out")
        elif (value := next(rest, None)) is None or re.match("-[A-Za-z]", value):
            raise SpecError(f"native option {flag} needs a value")
        else:
            options.append((flag, value))
    return options


def _merge_gpu(first: str, second: str) -> str:
    """Two values of `-gpu` as one. A lone hyphen asks for the site's defaults."""
    settings: dict[str, str] = {}
    for setting in map(str.strip, f"{first}:{second}".split(":")):
        if setting in ("", "-"):
            continue
        name = setting.partition("=")[0].strip()
        earlier = settings.setdefault(name, setting)
        if earlier.removesuffix("/host") != setting.removesuffix("/host"):
            raise SpecError(
                f"native option -gpu sets {setting!r:.80}, and the job has {earlier}: give only one"
            )
    return ":".join(settings.values()) or "-"


def _merge(first: str, second: str) -> str:
    """Two requirement strings as one. A section that came twice would be read only once."""
    sections: dict[str, list[str]] = {"select": []}
    for text in (first, second):
        if bare := _SECTION.sub("", text).strip():
            sections["select"].append(bare)
        for name, body in _SECTION.findall(text):
            sections.setdefault(name, []).append(body)
    if len(selects := sections["select"]) > 1:
        sections["select"] = [" && ".join(f"({select})" for select in selects)]
    usage = [
        item.split("=")[0].strip() for body in sections.get("rusage", ()) for item in re.split("[:,]", body)
    ]
    twice = [name for name, bodies in sections.items() if len(bodies) > 1 and name != "rusage"]
    if twice := twice + [name for name in ("mem", "tmp") if usage.count(name) > 1]:
        raise SpecError(f"native option -R {first!r:.80} sets {twice[0]}, which the job sets already")
    return " ".join(f"{name}[{':'.join(bodies)}]" for name, bodies in sections.items() if bodies)
