"""Check the user's own `bsub` options, and merge them with ours.

`bsub` takes the first word that belongs to no option as the command, and then drops the script. Volclava
and OpenLava also read `-env all` as `-e nv` and the command `all`. So every word must be accounted for.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from anybatch import SpecError
from anybatch_lsf._site import Site

# A switch takes no value. The "lava" tables are those of Volclava and OpenLava.
_LAVA_SWITCHES = frozenset({"-B", "-H", "-N", "-r", "-x"})
_LAVA_OPTIONS = "-a -b -C -c -D -E -F -f -G -g -Jd -k -L -M -m -n -P -p -q -R -S -s -sp -t -u -v -W -w"
_IBM_SWITCHES = _LAVA_SWITCHES | {"-ar", "-datachk", "-hl", "-Ne", "-rn", "-ti", "-ul"}
_FORBIDDEN_BY_REASON = {
    "anybatch finds its jobs by name; use name": "-J",
    "use stdin, stdout and stderr": "-i -is -o -oo -e -eo",
    "use cwd": "-cwd",
    "use restartable": "-r -rn",
    "bsub would not submit the script and return": "-h -V -K -I -Ip -Is -IS -ISp -ISs -IX -XF -tty -Zs "
    "-pack -json -yaml -jsdl -jsdl_strict",
}
# One section of a resource requirement, such as `rusage[mem=80]`.
_SECTION = re.compile(r"\b(\w+)\[([^\[\]]*)\]")


@dataclass(frozen=True, slots=True)
class _Option:
    flag: str
    value: str | None = None  # None for a switch


def combine(our_flags: Mapping[str, str], native: list[str], site: Site) -> list[str]:
    """Return our options and then the user's, as words."""
    flags = dict(our_flags)
    added = []
    for option in _parse(native, site):
        if option.value is None:
            added.append(option.flag)
        elif option.flag == "-R" and not site.is_ibm:  # only IBM takes several
            flags["-R"] = _merge_requirements(option.value, flags.get("-R", ""))
        elif option.flag == "-w":  # the job waits for all of them
            flags["-w"] = f"({flags['-w']})&&({option.value})" if "-w" in flags else option.value
        elif option.flag == "-gpu":  # LSF would read only one of two
            flags["-gpu"] = _merge_gpu_settings(flags.get("-gpu", "-"), option.value)
        elif option.flag in flags and option.flag != "-R":
            ours = f"{option.flag} {flags[option.flag]}"
            raise SpecError(f"native option {option.flag} repeats the job's own {ours}: give only one")
        else:
            added += [option.flag, option.value]

    words = []
    for flag, value in flags.items():
        words += [flag, value]
    return words + added


def _parse(words: list[str], site: Site) -> list[_Option]:
    """Pair each flag with its value. Raise `SpecError` for a word that `bsub` might misread."""
    switches = _IBM_SWITCHES if site.is_ibm else _LAVA_SWITCHES
    options = []
    remaining = iter(words)
    for flag in remaining:
        _check_allowed(flag)
        if flag in switches:
            options.append(_Option(flag))
            continue
        if not site.is_ibm and flag not in _LAVA_OPTIONS.split():
            raise SpecError(f"{site.product} has no bsub option {flag}, and might misread it: leave it out")
        value = next(remaining, None)
        if value is None or re.match("-[A-Za-z]", value):
            raise SpecError(f"native option {flag} needs a value")
        options.append(_Option(flag, value))
    return options


def _check_allowed(flag: str) -> None:
    if not re.fullmatch(r"-[A-Za-z_]+", flag):
        raise SpecError(f'native word {flag!r:.80} is no bsub option: write them like ["-G", "physics"]')
    for reason, forbidden in _FORBIDDEN_BY_REASON.items():
        if flag in forbidden.split():
            raise SpecError(f"native option {flag} cannot be used: {reason}")


def _merge_gpu_settings(ours: str, native: str) -> str:
    """Return two values of `-gpu` as one. A lone hyphen asks for the site's defaults."""
    settings: dict[str, str] = {}  # by name, each as `name=value`
    for part in f"{ours}:{native}".split(":"):
        setting = part.strip()
        if setting in ("", "-"):
            continue
        name = setting.partition("=")[0].strip()
        earlier = settings.setdefault(name, setting)
        if earlier.removesuffix("/host") != setting.removesuffix("/host"):
            raise SpecError(
                f"native option -gpu sets {setting!r:.80}, and the job has {earlier}: give only one"
            )
    return ":".join(settings.values()) or "-"


def _merge_requirements(native: str, ours: str) -> str:
    """Return two values of `-R` as one. LSF would read a section that comes twice only once."""
    sections: dict[str, list[str]] = {"select": []}  # the bodies under each name
    for requirement in (native, ours):
        outside_sections = _SECTION.sub("", requirement).strip()
        if outside_sections:  # LSF reads that as a select
            sections["select"].append(outside_sections)
        for name, body in _SECTION.findall(requirement):
            sections.setdefault(name, []).append(body)
    if len(sections["select"]) > 1:
        sections["select"] = [" && ".join(f"({body})" for body in sections["select"])]

    if conflict := _first_conflict(sections):
        raise SpecError(f"native option -R {native!r:.80} sets {conflict}, which the job sets already")
    return " ".join(f"{name}[{':'.join(bodies)}]" for name, bodies in sections.items() if bodies)


def _first_conflict(sections: Mapping[str, list[str]]) -> str | None:
    """Return a section, or an amount of ours in `rusage`, that is given twice."""
    for name, bodies in sections.items():
        if len(bodies) > 1 and name != "rusage":
            return name
    reserved = []
    for body in sections.get("rusage", ()):
        reserved += [item.partition("=")[0].strip() for item in re.split("[:,]", body)]
    for name in ("mem", "tmp"):
        if reserved.count(name) > 1:
            return name
    return None
