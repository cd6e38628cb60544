"""Makes fields of a script's patterns for its streams, or leaves them to the node."""

import dataclasses
import os
import re
from collections.abc import Iterator
from typing import Any

from anybatch._client.job_scripts.translation import Translation
from anybatch._spool.scripts.setting import Setting, fill, placeholders
from anybatch.errors import SpecError

_IDS = {"job_id", "array_id"}
_OUTPUTS = ("stdout", "stderr")
_UNEXPANDED_FOLDER = re.compile(r"^~[^/]*(?=/)|[^/]*\$[A-Za-z_{(][^/]*(?=/)")


def refuse_folders(translation: Translation, cwd: str) -> None:
    """Such a job would wait its turn and then fail. Dialects that take a folder have named a file in it."""
    for line, path in _written_paths(translation):
        if path.endswith("/") or os.path.isdir(os.path.join(cwd, path)):
            raise SpecError(f"line {line}: {path!r:.80} is a folder: name a file in it")


def unexpanded_folders(translation: Translation) -> Iterator[tuple[int, str]]:
    """The lines whose output goes into a folder such as `~` or `$HOME`, each with that name."""
    for line, path in _written_paths(translation):
        if match := _UNEXPANDED_FOLDER.search(path):
            yield line, match[0].replace("{{", "{").replace("}}", "}")


def _written_paths(translation: Translation) -> Iterator[tuple[int, str]]:
    for stream in _OUTPUTS:
        if stream in translation.lines and stream in translation.fields:
            yield translation.lines[stream], translation.fields[stream]


def settle(job: dict[str, Any], setting: Setting, *, shared_filesystem: bool) -> Setting:
    """Replace the templates among the fields that a script gives. Returns the setting with the others."""
    if "stderr" in job and job["stderr"] == job.get("stdout"):
        del job["stderr"]
        job["join_output"] = True
    known = {**setting.submit, "name": "{name}", "index": "{index}" if setting.is_array else 0}
    on_node, appends = {}, setting.appends
    for stream in ("stdin", "stdout", "stderr"):
        if (template := job.get(stream)) is None:
            continue
        used = placeholders(template)
        names = {each.partition(":")[0] for each in used}
        is_shared = stream != "stdin" and setting.is_array and not names & {"index", "job_id"}
        if used <= known.keys() and "{{" not in template and not is_shared:
            job[stream] = fill(template, known)
        elif stream != "stdin" and shared_filesystem:
            on_node[stream] = job.pop(stream)
            appends = appends or is_shared  # or each job of the array would empty it
        elif stream != "stdin" and names <= known.keys() | _IDS:
            job[stream] = fill(template, known | dict.fromkeys(_IDS, "{id}"))
        else:
            raise SpecError(f"its {stream} has a pattern that cannot be filled in here: give --{stream}")
    return dataclasses.replace(setting, streams=on_node, appends=appends)
