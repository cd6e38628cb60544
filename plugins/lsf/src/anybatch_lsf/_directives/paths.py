"""Reads the working folder and the streams: `-cwd`, `-i`, `-o` and `-e`."""

import os
import re
from collections.abc import Mapping

from anybatch import Directive, Script
from anybatch_lsf._directives.options import Option

OPTIONS = ("-cwd", "-i", "-o", "-e")

_STREAMS = {"-i": "stdin", "-o": "stdout", "-e": "stderr"}
_PLACEHOLDERS = {"%J": "{array_id}", "%I": "{index}"}
_DEFAULT_NAMES = {"-o": "%J.out", "-e": "%J.err"}


def read(options: Mapping[str, Option], script: Script) -> list[Directive]:
    """Return the meaning of those among these options, which are given by their setting."""
    directives = []
    folder = script.folder
    if option := options.get("-cwd"):
        if pattern := re.search("%[JIPUGH]", option.value):
            raise option.line.error(
                f"the working folder cannot depend on {pattern[0]}: cd there in the script"
            )
        directives.append(option.means(fields={"cwd": option.value}))
        folder = option.value
    folder = os.path.join(script.folder, script.overrides.get("cwd", folder))

    for setting, stream in _STREAMS.items():
        if option := options.get(setting):
            path = option.value
            if setting in _DEFAULT_NAMES and (
                path.endswith("/") or os.path.isdir(os.path.join(folder, path))
            ):
                path = os.path.join(path, _DEFAULT_NAMES[setting])
            template = re.sub("%[JI]", lambda mark: _PLACEHOLDERS[mark[0]], script.literal(path))
            directives.append(option.means(fields={stream: template}))
    return directives


def appends(options: Mapping[str, Option]) -> bool:
    """Return whether output is added to its files. `-o` and `-e` add, and `-oo` and `-eo` start afresh."""
    streams = [options[setting] for setting in _DEFAULT_NAMES if setting in options]
    adding = [option for option in streams if option.flag in _DEFAULT_NAMES]
    # In a file that is named after the job there is nothing to add to, so either way will do.
    if adding and len(adding) < len(streams):
        if all("%J" in option.value for option in streams if option not in adding):
            return True
        if not all("%J" in option.value for option in adding):
            raise streams[-1].line.error(
                "both streams add to their files or neither: use -o and -e, or -oo and -eo"
            )
        return False
    return bool(adding)
