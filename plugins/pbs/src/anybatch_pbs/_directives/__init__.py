"""Reads a script's `#PBS` lines as qsub does. It takes the forms of Pro and of Torque."""

import os
import re
from collections.abc import Mapping

from anybatch import Dependency, Directive, Reading, Script
from anybatch_pbs._directives import options, paths, resources
from anybatch_pbs._directives.options import Option
from anybatch_pbs._options import Options

_INTERACTIVE = "a batch job is not interactive"
_REFUSED = {
    "-I": _INTERACTIVE,
    "-X": _INTERACTIVE,
    "-x": _INTERACTIVE,
    "-W interactive": _INTERACTIVE,
    "-W block": "wait with `anybatch run`",
    "-C": "only #PBS marks a directive",
    "-F": "give the arguments after the script's name",
    "-i": "throttle the array with %",
}
_NOTES = {
    "-J": "the array's indices",
    "-t": "the array's indices",
    "-W max_run_subjobs": "the array's throttle",
    "-S": "the script's shell, unless it has a #! line",
    "-z": "only says what qsub prints",
}
_MAIL = "ask this scheduler for mail with --native"
_ADVICE = {"-m": _MAIL, "-M": _MAIL, "-h": "use `anybatch hold`"}
_ACCOUNTS = ("-A", "-P", "-W group_list")
_MUST_SUCCEED = {"afterok": True, "afterokarray": True, "afterany": False, "afteranyarray": False}
_VARIABLES_ELSEWHERE = {
    "PBS_JOBID": "{job_id}",
    "PBS_NODEFILE": "{host_file}",
    "PBS_QUEUE": "{queue}",
    "PBS_O_QUEUE": "{queue}",
    "PBS_O_HOST": "{submit_host}",
    "PBS_O_LOGNAME": "{user}",
    "NCPUS": "{cpus_per_rank}",
    "PBS_NP": "{total_cpus}",
    "PBS_NUM_NODES": "{nodes}",
    "PBS_NUM_PPN": "{cpus}",
}
_ABSENT_ELSEWHERE = {
    "PBS_ENVIRONMENT": "test PBS_JOBID",  # with it, Open MPI would start its ranks through PBS
    "PBS_GPUFILE": "use CUDA_VISIBLE_DEVICES",
    "PBS_JOBDIR": "use HOME",
    "PBS_JOBFS": "make a folder with mktemp -d",
    "TMPDIR": "give --env TMPDIR=FOLDER, or make a folder with mktemp -d",
}


def read(script: Script, site: Options) -> Reading | None:
    """Return what the script asks for, or `None` if it has no directive."""
    if not script.is_job_script(r"[ \t]*#PBS[ \t]*-"):
        return None
    counting, directives = options.parse(script)
    layout = resources.read({o.key: o for o in counting.values() if o.flag == "-l"}, script, site)
    of_paths, defaults = paths.read(counting, script)
    directives += layout.directives + of_paths
    for option in counting.values():
        if option.flag not in ("-l", *paths.OPTIONS):
            directives.append(_meaning(option, counting, script, site))

    indices, max_running = _array(counting)
    elsewhere = dict(_VARIABLES_ELSEWHERE)
    if layout.threads or "-l ncpus" in counting:
        elsewhere["OMP_NUM_THREADS"] = elsewhere["NCPUS"] = layout.threads or "{cpus}"
    for name in ("HOME", "PATH", "SHELL"):
        if name in script.environment:
            elsewhere[f"PBS_O_{name}"] = script.literal(script.environment[name])
    return Reading(
        sorted(directives, key=lambda directive: directive.line),
        defaults={"name": script.name, "inherit_env": False, **defaults},
        indices=indices,
        max_running=max_running,
        interpreter=_interpreter(counting, script),
        variables=_variables(counting, script, is_array=script.is_array or indices is not None),
        variables_elsewhere=elsewhere,
        absent_elsewhere=_ABSENT_ELSEWHERE,
    )


def _meaning(option: Option, counting: Mapping[str, Option], script: Script, site: Options) -> Directive:
    value = option.text
    if option.setting in _REFUSED:
        if value.lower() == "false":
            return option.means(note="that is so anyway")
        raise option.line.error(
            f"anybatch cannot follow {option.setting}: remove it; {_REFUSED[option.setting]}"
        )
    if option.setting in ("-J", "-t") and script.replaces_indices:
        return option.means(note="replaced by a flag")
    if option.setting in _NOTES:
        return option.means(note=_NOTES[option.setting])
    match option.setting:
        case "-N":
            return option.means(fields={"name": value})
        case "-q":
            return option.means(fields={"queue": value})
        case "-p":
            return option.means(fields={"priority": option.integer(value, least=-1024)})
        case "-r" if value in ("y", "n"):
            return option.means(fields={"restartable": value == "y"})
        case "-r":
            raise option.line.error(f"-r takes y or n, not {value!r:.60}")
        case "-V":
            return option.means(fields={"inherit_env": True})
        case "-v":
            return option.means(fields={"env": _given_variables(option, script)})
        case "-W depend":
            return _dependencies(option)
        case "-m" if value == "n":
            return option.means(native=option.words, elsewhere={}, note="no mail is sent anyway")
        case setting if setting == site.account_flag:
            return option.means(fields={"account": value})
        case "-A" | "-P" if len(counting.keys() & _ACCOUNTS) == 1:
            return option.means(native=option.words, elsewhere={"account": value})
    advice = _ADVICE.get(option.setting, "give this scheduler's own option with --native")
    return option.means(native=option.words, advice=advice)


def _given_variables(option: Option, script: Script) -> dict[str, str]:
    """A name alone takes the submitter's value."""
    variables = {}
    for item in options.items(option.text):
        name, has_value, value = item.partition("=")
        if not has_value and name not in script.environment:
            raise option.line.error(
                f"-v passes on {name!r:.60}, which is not set: export it, or give a value"
            )
        is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
        variables[name] = (value[1:-1] if is_quoted else value) if has_value else script.environment[name]
    return variables


def _dependencies(option: Option) -> Directive:
    after = []
    for condition in option.text.split(","):
        kind, *job_ids = condition.split(":")
        if not job_ids or not all(job_ids):
            raise option.line.error(f"depend takes KIND:ID, such as afterok:41, not {condition!r:.60}")
        if kind not in _MUST_SUCCEED:
            return option.means(native=option.words, advice="give --after or --after-any")
        after += [(job_id, _MUST_SUCCEED[kind]) for job_id in job_ids]
    # qsub takes only one `depend`, so a job that is not anybatch's can be passed on only if it is alone.
    native = option.words if len(after) == 1 else []
    return option.means(
        after=[Dependency(job_id, must_succeed=must, native=native) for job_id, must in after]
    )


def _array(counting: Mapping[str, Option]) -> tuple[list[int] | None, int | None]:
    """Return the indices and the throttle."""
    indices = max_running = None
    if "-J" in counting and "-t" in counting:
        raise counting["-t"].line.error("-J and -t both make an array: remove one")
    if option := counting.get("-J") or counting.get("-t"):
        ranges, has_limit, limit = option.text.partition("%")
        indices = option.line.indices(ranges)
        max_running = option.integer(limit) if has_limit else None
    if option := counting.get("-W max_run_subjobs"):
        max_running = option.integer(option.text)
    return indices, max_running


def _variables(counting: Mapping[str, Option], script: Script, *, is_array: bool) -> dict[str, str | None]:
    variables: dict[str, str | None] = {"PBS_JOBNAME": "{name}", "PBS_O_WORKDIR": "{submit_dir}"}
    if option := counting.get("-w") or counting.get("-d"):  # as in Torque, whose options these are
        variables["PBS_O_WORKDIR"] = script.literal(os.path.join(script.folder, option.text))
    if "-t" in counting:
        variables["PBS_JOBNAME"] = "{name}-{index}"
    for name in ("PBS_ARRAY_INDEX", "PBS_ARRAYID"):
        variables[name] = "{index}" if is_array else None
    variables["PBS_ARRAY_ID"] = "{array_id}[]" if is_array else None
    return variables


def _interpreter(counting: Mapping[str, Option], script: Script) -> list[str]:
    """PBS starts `-S` as a login shell, and has that run the script. So a `#!` line has the last word."""
    shell = None
    if (option := counting.get("-S")) and not script.text.startswith("#!"):
        if re.search("[,@]", option.text):
            raise option.line.error("-S cannot depend on the host: give one path, such as /bin/bash")
        shell = option.text
    # On PBS itself the profiles have run already. With -V they would only undo the submitter's PATH.
    needs_profiles = not script.is_own and not script.overrides.get("inherit_env", "-V" in counting)
    login = script.login_shell(shell) if needs_profiles else []
    return login or ([shell] if shell else [])
