"""Puts a script's directives beneath the fields of each job that asks for that."""

import functools
import getpass
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from anybatch._client.job_scripts import dialects, origins, source, streams
from anybatch._client.job_scripts.origins import Layers
from anybatch._client.job_scripts.translation import Translation, Translator
from anybatch._client.warning import warn
from anybatch._engine.cluster import Cluster
from anybatch._model import fields, ranks
from anybatch._model.directives import Reading, Script
from anybatch._model.values import Request
from anybatch._spool.scripts.setting import Setting
from anybatch.errors import SpecError

AS_WRITTEN = "as written"
"""A record's `array`, where it is the script's own. For indices that the user gave it is `True`."""

_FILES_REMEMBERED = 1000
_WIDEST_DIRECTIVE = 40  # to which the others are padded


@dataclass(frozen=True, eq=False)
class JobScript:
    """A script as it is read for one backend and one set of flags.

    Attributes:
        name: As it was typed.
        setting: An encoded `Setting`.
        how: The start of the job's record: the dialect, the folder of the submit, and whether it is an array.
    """

    name: str
    reading: Reading
    translation: Translation
    flags: Mapping[str, Any]
    setting: str
    how: Mapping[str, Any]

    def record(self, job: Mapping[str, Any], backend: str) -> dict[str, Any]:
        """The `directives` of a job with these final fields."""
        given = self.translation
        return {**self.how, **origins.record(job, self.flags, given.fields, given.native, backend)}

    def with_implied(self, job: Mapping[str, Any]) -> dict[str, Any]:
        """The job with the fields that its script's native words amount to, for the site's limits."""
        asked = {**self.translation.fields, **self.flags}
        whole = {name: value for name, value in job.items() if name not in origins.COUNTS}
        whole |= {name: asked[name] for name in origins.COUNTS if name in asked} | self.translation.implied
        try:
            ranks.settle_counts(whole)
        except SpecError:  # the scheduler will judge its own words
            return {**job, **self.translation.implied}
        return whole

    def origins(self, names: Iterable[str]) -> str:
        """The end of a message about fields that the script may have set."""
        lines = self.translation.lines
        return self._blame(lines[name] for name in names if name in lines)

    def origins_of_words(self, refusal: str) -> str:
        """The end of a scheduler's refusal that may quote some of the words that were passed on."""
        quoted = set(re.split(r"""[\s'"`;]+|[:,.](?!\S)""", refusal))
        return self._blame(line for word, line in self.translation.passed_on if word in quoted)

    def _blame(self, lines: Iterable[int]) -> str:
        if not (numbers := sorted(set(lines))):
            return ""
        return (
            f". See {'line' if len(numbers) == 1 else 'lines'} {', '.join(map(str, numbers))} of {self.name}"
        )

    def report(self) -> Iterator[str]:
        """What each line became, for `--dry-run`."""
        if not (rows := sorted(self.translation.report, key=lambda row: row[0])):
            return
        yield f"# {self.name}, read as a script for {self.how['dialect']}:"
        width = min(_WIDEST_DIRECTIVE, max(len(text) for _, text, _ in rows))
        for line, text, became in rows:
            yield f"#   line {line:<3} {text:{width}}  ->  {became}"


class ScriptReader:
    """For the jobs of one call. A script is read once for each set of flags."""

    def __init__(
        self, cluster: Cluster, environment: Mapping[str, str] | None = None, *, is_first_look: bool = False
    ) -> None:
        """A first look, which is to find out about an array, neither warns nor refuses one."""
        self._cluster = cluster
        self._is_first_look = is_first_look
        self._environment = os.environ if environment is None else environment
        self._dialects = dialects.Dialects(cluster.backend, cluster.config)
        self._text_of = functools.lru_cache(_FILES_REMEMBERED)(source.text_of)
        self._is_file = functools.lru_cache(_FILES_REMEMBERED)(os.path.isfile)
        self._read: dict[tuple[str, str], JobScript | None] = {}
        self._warned: set[str] = set()
        self._latest: tuple[Mapping[str, Any], tuple[dict[str, Any], JobScript | None]] | None = None

    @functools.cached_property
    def _here(self) -> str:
        try:
            return os.getcwd()
        except OSError:  # the job's own check says so, unless it has another folder
            return "/"

    def apply(self, own: Mapping[str, Any]) -> tuple[dict[str, Any], JobScript | None]:
        """The job's fields with its script's beneath them, and that script if its command names one."""
        if self._latest is None or self._latest[0] is not own:  # an array is one spec, many times
            self._latest = own, self._apply(own)
        return self._latest[1]

    def apply_copy(self, own: Mapping[str, Any], copy: str) -> tuple[dict[str, Any], JobScript | None]:
        """For a job whose request changes, and whose command, files and variables stay as submitted."""
        layers = origins.take_apart(own, self._cluster.name)
        script = self._script(os.path.basename(copy), copy, layers.flags, own["directives"])
        if script is None:
            return dict(own), None
        job = self._layered(layers, script.translation)
        asked = {name: value for name, value in job.items() if name in fields.REQUEST}
        return {name: value for name, value in own.items() if name not in fields.REQUEST} | asked, script

    def _apply(self, own: Mapping[str, Any]) -> tuple[dict[str, Any], JobScript | None]:
        asked = own["directives"]
        if asked == dialects.IGNORE and isinstance(own["command"], str):
            return dict(own), None
        how = {"dialect": asked} if isinstance(asked, str) else asked
        folder = how.get("folder") or self._here
        program = source.program_of(own["command"])
        script = None
        if program and (path := self._locate(program.typed, own, folder)):
            layers = origins.take_apart(own, self._cluster.name)
            script = self._script(program.typed, path, layers.flags, {**how, "folder": folder})
        if not (program and path and script):
            _require_no_dialect(how, own)
            plain = dict(own)
            if asked != dialects.IGNORE:  # which stays, so that nothing warns of the directives
                del plain["directives"]
            return plain, None

        if script.reading.indices is not None and not (how.get("array") or self._is_first_look):
            raise SpecError(
                f"{program.typed} asks for an array, and this is one job: submit it with `anybatch submit` "
                "or submit_script, or pass over that directive with skip_lines"
            )
        job = self._layered(layers, script.translation)
        default_cwd = self._cluster.config.defaults.get("cwd", "")
        from_cwd = os.path.join(folder, job.get("cwd", default_cwd), program.typed)
        if from_cwd != path and os.path.normpath(from_cwd) != os.path.normpath(path):
            typed = path
        elif "setup" in job or "setup" in self._cluster.config.defaults:  # which may change the folder
            typed = os.path.normpath(path)
        else:
            typed = program.typed if "/" in program.typed else f"./{program.typed}"
        job["command"] = program.replaced(own["command"], typed)
        job["directives"] = script.how
        return job, script

    def _locate(self, typed: str, own: Mapping[str, Any], folder: str) -> str | None:
        """In the job's folder, as for any command, or else in that of the submit, as for a scheduler."""
        cwd = own.get("cwd") or self._cluster.config.defaults.get("cwd", "")
        candidates = os.path.join(folder, cwd, typed), os.path.join(folder, typed)
        return next(filter(self._is_file, candidates), None)

    def _layered(self, layers: Layers, translation: Translation) -> dict[str, Any]:
        below = fields.layer(ranks.without_displaced(layers.defaults, translation.fields), translation.fields)
        job = fields.layer(below, layers.flags)
        if translation.native:
            backend, natives = self._cluster.name, job.get("native", {})
            words = natives.get(backend, [])
            if not isinstance(words, list):
                words = Request(native=words).native_words()
            at = layers.native_at
            job["native"] = {**natives, backend: [*words[:at], *translation.native, *words[at:]]}
        return job

    def _script(self, typed: str, path: str, flags: dict[str, Any], how: dict[str, Any]) -> JobScript | None:
        if (text := self._text_of(path)) is None:
            return None
        overrides = {name: value for name, value in flags.items() if name != "command"}
        for kind in overrides.keys() & {"after", "after_any"}:
            overrides[kind] = ()  # that there are parents is all that counts
        would_not_start = source.would_not_start(typed, path, flags)
        if not (would_not_start or how["dialect"] != dialects.AUTO or dialects.may_have_directives(text)):
            return None
        how = {name: how[name] for name in ("dialect", "folder", "array") if name in how}
        key = path, fields.encode({**overrides, "how": how, "as": [typed, would_not_start]})
        if key not in self._read:
            script = Script(
                _without_lines(text, flags.get("skip_lines", ())),
                name=os.path.basename(path),
                folder=how["folder"],
                environment=self._environment,
                overrides=overrides,
                is_array=bool(how.get("array")),
                replaces_indices=how.get("array") is True,
            )
            try:
                self._read[key] = self._new_script(typed, script, how, would_not_start)
            except SpecError as error:
                separator = "\n" if "\n" in str(error) else " "
                raise SpecError(f"{typed}:{separator}{error}") from None
        return self._read[key]

    def _new_script(
        self, typed: str, script: Script, how: dict[str, Any], would_not_start: bool
    ) -> JobScript | None:
        cluster, wanted = self._cluster, how["dialect"]
        dialect = None if wanted == dialects.IGNORE else self._dialects.read(script, wanted)
        if wanted != dialects.IGNORE:
            self._warn_of_ignored(typed, dialects.misspelt(script.text))
        if dialect and not dialects.asks_for_anything(dialect.reading):
            self._warn_of_ignored(typed, {each.line: each.ignored for each in dialect.reading.directives})
            dialect = None
        if dialect is None:
            plain = JobScript(typed, Reading(()), Translation(), script.overrides, Setting().encode(), how)
            return plain if would_not_start else None

        reading, translation = dialect.reading, Translator(cluster, script, dialect).translate()
        self._warn_of_ignored(typed, translation.ignored)
        translation.report += [(line, "", "skipped") for line in script.overrides.get("skip_lines", ())]
        if "cwd" not in script.overrides:
            translation.fields["cwd"] = os.path.join(script.folder, translation.fields.get("cwd", ""))
        cwd = os.path.join(script.folder, script.overrides.get("cwd") or translation.fields["cwd"])
        streams.refuse_folders(translation, cwd)
        for line, folder in streams.unexpanded_folders(translation):
            self._warn_once(
                f"{typed}: line {line}: nothing is expanded there, so a folder named {folder!r:.60} is made: "
                "write the path out"
            )
        is_own = dialect.backend == cluster.name
        setting = Setting(
            interpreter=tuple(reading.interpreter),
            variables={**({} if is_own else reading.variables_elsewhere), **reading.variables},
            appends=reading.appends,
            is_own=is_own,
            is_array=script.is_array or reading.indices is not None,
            submit={"user": _user(), "submit_dir": script.folder, "submit_host": os.uname().nodename},
        )
        is_shared = not cluster.can_connect() or cluster.capabilities.shared_filesystem
        setting = streams.settle(translation.fields, setting, shared_filesystem=is_shared)
        how = {**how, "dialect": dialect.backend}
        return JobScript(typed, reading, translation, script.overrides, setting.encode(), how)

    def _warn_of_ignored(self, typed: str, ignored: Mapping[int, str | None]) -> None:
        if ignored:
            first = min(ignored)
            more = f", nor are {len(ignored) - 1:,} more" if len(ignored) > 1 else ""
            self._warn_once(f"{typed}: line {first} is not read{more}: {ignored[first]}")

    def _warn_once(self, message: str) -> None:
        if not self._is_first_look and message not in self._warned:
            self._warned.add(message)
            warn(message)


def _require_no_dialect(how: Mapping[str, Any], own: Mapping[str, Any]) -> None:
    if how["dialect"] not in (dialects.AUTO, dialects.IGNORE):
        command = own["command"]
        program = command if isinstance(command, str) else command[0]
        raise SpecError(
            f"{program!r:.200} is missing, or is no script that can be read: put it there, or name another"
        )


def _without_lines(text: str, numbers: Sequence[int]) -> str:
    """A skipped directive leaves its marker, and a skipped command leaves a command that does nothing."""
    lines = text.split("\n")
    for number in numbers:
        if number > len(lines):
            raise SpecError(f"skip_lines has {number}, and the script ends before that line")
        words = lines[number - 1].split()
        if words:
            is_marker = words[0] in dialects.MARKERS.values()
            lines[number - 1] = words[0] if is_marker else "#" if words[0].startswith("#") else ":"
    return "\n".join(lines)


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return str(os.getuid())
