"""Which PBS a site runs and how its server is set up, from `qstat --version` and `qstat -B`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from anybatch import ConfigError, Shell
from anybatch_pbs import _errors
from anybatch_pbs._dialects import PRO, TORQUE, Dialect
from anybatch_pbs._qstat import formats, query
from anybatch_pbs._qstat.listing import Listing

_VERSION_OUTPUT = re.compile(r"^(pbs_version =|[Vv]ersion:|Commit:|Revision:) .*", re.MULTILINE)
_SERVER_HEADING = re.compile(r"^Server: (\S+)\n    \w+ = ", re.MULTILINE)

# OpenPBS numbers its releases 20, 22, 23. PBS Pro went from 19 to years: 2020, 2021.
_FIRST_YEAR_VERSION = 2000
_OPENPBS_THROTTLES_SINCE = 22
_PRO_THROTTLES_SINCE = 2021


@dataclass(frozen=True, slots=True)
class Site:
    """An installation of PBS.

    Attributes:
        shell: Runs its commands.
        dialect: Its family.
        version: As `qstat --version` prints it.
        has_banner: Whether its commands' output comes with other text, as from a login script.
    """

    shell: Shell
    dialect: Dialect
    version: str
    has_banner: bool

    @property
    def can_throttle(self) -> bool:
        """Whether an array takes a limit on its running elements."""
        if self.dialect is TORQUE or self.version == "latest":
            return True
        digits = re.search("[0-9]{1,4}", self.version)
        major = int(digits[0]) if digits else 0
        if major >= _FIRST_YEAR_VERSION:
            return major >= _PRO_THROTTLES_SINCE
        return major >= _OPENPBS_THROTTLES_SINCE

    def list_jobs(self, job_ids: Iterable[str]) -> Listing:
        """Ask `qstat` about these jobs and the rest of their arrays."""
        return query.list_jobs(self.shell, self.dialect, job_ids)


@dataclass(frozen=True, slots=True)
class Server:
    """What the server's attributes say.

    Attributes:
        name: Its name.
        max_array_size: The most elements to send at once.
        keeps_history: Whether it lists jobs that have ended.
    """

    name: str
    max_array_size: int
    keeps_history: bool


def recognise(shell: Shell) -> Site:
    """Ask `qstat` for its version. Raise `ConfigError` if it is not PBS's: Grid Engine has a `qstat` too."""
    reply = shell.run(["qstat", "--version"], check=False)
    has_banner = bool(_VERSION_OUTPUT.sub("", reply.stdout).strip())
    for text in (reply.stdout, reply.stderr):
        for dialect in (PRO, TORQUE):
            if version := dialect.version_line.search(text):
                return Site(shell, dialect, version[1], has_banner)
    empty_or_cut_short = not (reply.stderr + reply.stdout).endswith("\n")
    if reply.prefix_failed or empty_or_cut_short:
        raise _errors.query_error(reply)
    raise ConfigError(
        "the qstat on PATH is not that of PBS Pro, OpenPBS or Torque: put theirs first, "
        f"or set path under [scheduler.commands.qstat]. It says: {reply.message[:200]}"
    )


def read_server(site: Site) -> Server:
    """Ask `qstat` for the server's attributes."""
    reply = site.shell.run(["qstat", "-B", "-f"], check=False)
    heading = _SERVER_HEADING.search(reply.stdout)
    # A blank line ends the attributes, so without one they were cut short.
    if reply.returncode or not heading or "\n\n" not in reply.stdout[heading.end() :]:
        raise _errors.query_error(reply)
    attributes = formats.parse_attributes(reply.stdout[heading.start() :])
    return Server(
        name=heading[1],
        max_array_size=_max_array_size(site.dialect, attributes),
        keeps_history=_keeps_history(site.dialect, attributes),
    )


def _max_array_size(dialect: Dialect, attributes: Mapping[str, str]) -> int:
    """Never go above the defaults, because each answer of `qstat` lists all of an array's elements."""
    limits = list(dialect.array_size_limits.values())
    for name in dialect.array_size_limits:
        if re.fullmatch("[0-9]{1,18}", attributes.get(name, "")):
            limits.append(int(attributes[name]))
    return max(1, min(limits))


def _keeps_history(dialect: Dialect, attributes: Mapping[str, str]) -> bool:
    if dialect is PRO:
        return attributes.get("job_history_enable", "").lower() == "true"
    return attributes.get("keep_completed", "0") != "0"
