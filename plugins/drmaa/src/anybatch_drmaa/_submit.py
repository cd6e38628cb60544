"""From a batch to a DRMAA job template, and submitting that."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from anybatch import Batch, ConfigError
from anybatch_drmaa import _resources, _slurm
from anybatch_drmaa._session import Session
from anybatch_drmaa._site import Site

JobTemplate = dict[str, object]  # by the `drmaa` package's names for the attributes

_PLAIN_PATH = re.compile(r"[\w./+-]{1,900}", re.ASCII)


def submit(session: Session, site: Site, batch: Batch, template: JobTemplate) -> list[str]:
    """Write the batch's script, submit the template, and return the jobs' ids."""
    try:
        script_path(batch).write_text(batch.script)
    except OSError as error:
        raise ConfigError(f"cannot write the job script in {batch.folder}: {error.strerror}") from None
    with session.connected(site.contact):
        return session.run_jobs(template, batch.size)


def describe(batch: Batch, template: JobTemplate) -> str:
    """Return the template as text, for `--dry-run`."""
    lines = []
    for name, value in template.items():
        shown = shlex.join(value) if isinstance(value, list) else value
        lines.append(f"{name} = {shown}")
    if batch.size > 1:
        lines.append(f"bulk = 1-{batch.size}")
    return "\n".join(lines)


def script_path(batch: Batch) -> Path:
    """Return where `submit` writes the batch's script."""
    return batch.folder / f"{batch.token}.sh"


def native_specification(site: Site, batch: Batch, templates: Mapping[str, str], configured: str) -> str:
    """Return the scheduler's own options for the batch. `configured` has those for every job."""
    site_options = []
    if site.is_grid_engine:
        site_options.append("-r y" if batch.restartable else "-r n")
    site_options.append(configured)
    options = _resources.join_options(batch, templates, site_options)
    return _slurm.in_whole_minutes(options) if site.is_slurm else options


def job_template(batch: Batch, specification: str) -> JobTemplate:
    """Return the template that runs the script at `script_path`, with its output in the batch's log."""
    folder, script = str(batch.folder), script_path(batch).name
    # With -p, bash takes no functions or options from the variables that a library may have copied.
    if _PLAIN_PATH.fullmatch(folder):
        arguments = ["-p", f"{folder}/{script}"]
        output = f"{folder}/log"
    else:
        # Libraries expand, split or cut some characters in paths, so they are shown none of them. Nor a
        # single quote: slurm-drmaa puts each argument between two.
        enter_folder = f'printf -v folder "{_printf_escaped(folder)}" && cd "$folder"'
        arguments = ["-p", "-c", f'{enter_folder} && exec >>log 2>&1 && exec "$BASH" -p {script}']
        output = "/dev/null"
    return {
        "remoteCommand": "/bin/bash",
        "args": arguments,
        "jobName": batch.name,
        "workingDirectory": "/",
        "outputPath": f":{output}",  # DRMAA's form is [host]:path
        "joinFiles": True,
        "nativeSpecification": specification,
    }


def _printf_escaped(path: str) -> str:
    """Return a format of plain characters and backslashes, for which bash's printf prints this path."""
    parts = []
    for byte in os.fsencode(path):
        is_plain = _PLAIN_PATH.match(chr(byte))
        parts.append(chr(byte) if is_plain else f"\\x{byte:02x}")
    return "".join(parts)
