"""Reads a script's `#$` lines as qsub does."""

import re
from collections.abc import Mapping

from anybatch import Dependency, Directive, Reading, Script
from anybatch_sge._directives import options, paths, resources
from anybatch_sge._directives.options import Option

_RESOURCE_OPTIONS = ("-pe", "-l", "-q")
_REFUSED = {
    "-@": "copy that file's options into the script",
    "-b": "remove it, since this is a script",
    "-clear": "remove it and the options before it",
    "-help": "remove it",
    "-sync": "remove it, and wait with `anybatch run`",
    "-verify": "remove it, and give --dry-run",
}
_NOTES = {
    "-b": "a script is what runs anyway",
    "-C": "qsub does not heed it inside a script",
    "-hard": "what follows is required",
    "-soft": "what follows is a wish",
    "-S": "the script's shell",
    "-sync": "a submit does not wait anyway",
    "-t": "the array's indices",
    "-tc": "the array's throttle",
    "-terse": "only the id is printed anyway",
}
_MAIL = "ask this scheduler for mail with --native"
_ADVICE = {
    "-m": _MAIL,
    "-M": _MAIL,
    "-h": "use `anybatch hold`",
    "-notify": "give --warn-before",
}
_ARRAY_VARIABLES = {
    "SGE_TASK_ID": "{index}",
    "SGE_TASK_FIRST": "{first_index}",
    "SGE_TASK_LAST": "{last_index}",
    "SGE_TASK_STEPSIZE": "{index_step}",
}
_VARIABLES = {
    "JOB_NAME": "{name}",
    "REQNAME": "{name}",
    "REQUEST": "{name}",
    "SGE_O_WORKDIR": "{submit_dir}",
    "SGE_CWD_PATH": "{cwd}",
}
_VARIABLES_ELSEWHERE = {
    "JOB_ID": "{array_id}",
    "NSLOTS": "{total_cpus}",
    "NHOSTS": "{nodes}",
    "QUEUE": "{queue}",
    "HOSTNAME": "{host}",
    "SGE_O_HOST": "{submit_host}",
    "SGE_O_LOGNAME": "{user}",
}
_ABSENT_ELSEWHERE = {
    "PE_HOSTFILE": "start the ranks with --launcher",  # an MPI that sees it starts them with qrsh
    "SGE_STDOUT_PATH": "write to the standard output",
    "SGE_STDERR_PATH": "write to the standard error",
    "TMPDIR": "give --env TMPDIR=FOLDER, or make a folder with mktemp -d",
}


def read(script: Script, resource_names: Mapping[str, str | None]) -> Reading | None:
    """Return what the script asks for. `resource_names` has the backend's options, such as `gpu_resource`."""
    if not script.is_job_script(r"#\$[ \t]*-[A-Za-z@]"):
        return None
    counting, directives = options.split_repeats(options.parse(script))
    by_name = {option.name: option for option in counting}
    is_array = script.is_array or "-t" in by_name

    of_paths, defaults = paths.read(by_name, script, is_array)
    directives += of_paths
    directives += resources.read([o for o in counting if o.name in _RESOURCE_OPTIONS], script, resource_names)
    for option in counting:
        if option.name not in (*paths.OPTIONS, *_RESOURCE_OPTIONS):
            directives.append(_meaning(option, script, by_name))

    indices, array_variables = _array(by_name.get("-t"), script)
    submitters = {
        f"SGE_O_{name}": script.literal(script.environment[name])
        for name in ("HOME", "PATH", "SHELL")
        if name in script.environment
    }
    return Reading(
        sorted(directives, key=lambda directive: directive.line),
        defaults={"name": script.name, "inherit_env": False, **defaults},
        indices=indices,
        max_running=(_integer(by_name["-tc"], least=0) or None) if is_array and "-tc" in by_name else None,
        appends=True,
        interpreter=_interpreter(by_name, script),
        variables=_VARIABLES | array_variables,
        variables_elsewhere=_VARIABLES_ELSEWHERE | submitters,
        absent_elsewhere=_ABSENT_ELSEWHERE,
    )


def _meaning(option: Option, script: Script, by_name: Mapping[str, Option]) -> Directive:
    name = option.name
    if name in _REFUSED and (name not in ("-b", "-sync") or option.is_yes):
        raise option.line.error(f"anybatch cannot follow {name}: {_REFUSED[name]}")
    if name in ("-t", "-tc") and script.replaces_indices:
        return option.means(note="replaced by a flag")
    if name in _NOTES:
        return option.means(note=_NOTES[name])
    match name:
        case "-N":
            return option.means(fields={"name": option.value})
        case "-P":
            return option.means(fields={"account": option.value})
        case "-A" if "-P" in by_name or "account" in script.overrides:
            return option.means(
                native=option.words, advice="a job has only one account there: give it with --account"
            )
        case "-A":
            return option.means(native=option.words, elsewhere={"account": option.value})
        case "-p":
            return option.means(fields={"priority": _integer(option, least=-1023)})
        case "-r":
            return option.means(fields={"restartable": option.is_yes})
        case "-V":
            return option.means(fields={"inherit_env": True})
        case "-v":
            return option.means(fields={"env": _variables(option, script)})
        case "-hold_jid" | "-hold_jid_ad":
            return _dependencies(option)
        case "-m" if option.value == "n":
            return option.means(native=option.words, elsewhere={}, note="no mail is sent anyway")
        case "-w":
            return option.means(native=option.words, elsewhere={}, note="only says how qsub checks the job")
        case "-now" if not option.is_yes:
            return option.means(native=option.words, elsewhere={}, note="a job waits for its turn anyway")
    advice = _ADVICE.get(name, "give this scheduler's own option with --native")
    return option.means(native=option.words, advice=advice)


def _integer(option: Option, least: int) -> int:
    if not re.fullmatch("[+-]?[0-9]{1,9}", option.value) or int(option.value) < least:
        raise option.line.error(
            f"{option.name} takes a whole number from {least} up, not {option.value!r:.60}"
        )
    return int(option.value)


def _variables(option: Option, script: Script) -> dict[str, str]:
    """A name alone takes the submitter's value. Quotes do not protect a comma."""
    variables = {}
    for item in filter(None, option.value.split(",")):
        name, has_value, value = item.partition("=")
        variables[name] = value if has_value else script.environment.get(name, "")
    return variables


def _dependencies(option: Option) -> Directive:
    """Grid Engine starts a child however its parent ended."""
    after = [
        Dependency(target, must_succeed=False, is_name=not target.isdigit(), native=[option.name, target])
        for target in option.value.split(",")
        if target
    ]
    note = "each task waits for the whole array" if option.name == "-hold_jid_ad" else None
    return option.means(after=after, note=note)


def _array(option: Option | None, script: Script) -> tuple[list[int] | None, dict[str, str]]:
    """Return the indices, and the variables that tell a task about them."""
    if option is None:
        return None, _ARRAY_VARIABLES if script.is_array else dict.fromkeys(_ARRAY_VARIABLES, "undefined")
    match = re.fullmatch("([0-9]{1,10})(?:-([0-9]{1,10})(?::([0-9]{1,10}))?)?", option.value)
    if not match or not all(int(number) for number in match.groups("1")):
        raise option.line.error(
            f"-t takes one range from 1 up, such as 1-10 or 1-99:2, not {option.value!r:.60}"
        )
    first, last = sorted([int(match[1]), int(match[2] or match[1])])  # qsub turns 5-2 round
    step = int(match[3] or 1)
    indices = option.line.indices(f"{first}-{last}:{step}")
    if script.replaces_indices:
        return indices, _ARRAY_VARIABLES
    # Scripts work out a task's share from these, so they are as written, even if no task has the last index.
    return indices, _ARRAY_VARIABLES | {"SGE_TASK_LAST": str(last), "SGE_TASK_STEPSIZE": str(step)}


def _interpreter(by_name: Mapping[str, Option], script: Script) -> list[str]:
    """Grid Engine starts a login shell. With `-V` that would only undo the submitter's `PATH`."""
    shell = None
    if option := by_name.get("-S"):
        shell = option.value.removeprefix(":")
        if re.search("[,:]", shell):
            raise option.line.error("-S cannot depend on the host: give one path, such as /bin/bash")
    inherits = script.overrides.get("inherit_env", "-V" in by_name)
    login = [] if inherits else script.login_shell(shell)
    return login or ([shell] if shell else [])
