"""Reads a script's `#BSUB` lines as `bsub < script` does."""

import re
from datetime import timedelta

from anybatch import Dependency, Directive, Reading, Script
from anybatch_lsf._directives import options, paths, resources
from anybatch_lsf._directives.options import Option
from anybatch_lsf._options import Options

_REFUSED_BY_REASON = {
    "a batch job is not interactive": "-I -Ip -Is -IS -ISp -ISs -IX -XF -tty",
    "wait with `anybatch run`": "-K",
    "bsub would not submit this script": "-h -V -pack -json -yaml -jsdl -jsdl_strict",
}
_MAIL = "ask this scheduler for mail with --native"
_ADVICE = {
    "-B": _MAIL,
    "-N": _MAIL,
    "-Ne": _MAIL,
    "-u": _MAIL,
    "-H": "use `anybatch hold`",
    "-x": "ask for whole nodes with --native, such as --native=--exclusive for Slurm",
    "-E": "give --setup",
    "-sp": "give --priority",
    "-q": "name one queue with --queue",
    "-m": "name the hosts with --hosts",
    "-W": "give the limit with --time",
}
_FIELDS = {"-q": "queue", "-m": "hosts", "-W": "time"}
_JOB_NAME = re.compile(r"(?P<name>[^\[\]]*)(?:\[(?P<indices>[^\[\]]*)\](?:%(?P<limit>[1-9][0-9]{0,8}))?)?")
_RUN_LIMIT = re.compile(r"(?:(?P<hours>[0-9]{1,5}):)?(?P<minutes>[0-9]{1,7})(?P<host>/\S+)?")
_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
_CONDITION = re.compile(
    r"""(?:(?P<kind>done|ended) *\( *)?(?P<quote>["']?)(?P<job>[\w.*-]+)(?P=quote)(?(kind) *\))"""
)
_VARIABLES_ELSEWHERE = {
    "LSB_JOBID": "{array_id}",
    "LSB_QUEUE": "{queue}",
    "LSB_HOSTS": "{rank_hosts}",
    "LSB_MCPU_HOSTS": "{host_counts}",
    "LSB_DJOB_HOSTFILE": "{host_file}",
    "LSB_DJOB_NUMPROC": "{total_cpus}",
    "LSB_MAX_NUM_PROCESSORS": "{total_cpus}",
    "LSB_SUB_HOST": "{submit_host}",
}
_ABSENT_ELSEWHERE = {
    "LSB_OUTPUTFILE": "write to the standard output",
    "LSB_ERRORFILE": "write to the standard error",
    "LSB_AFFINITY_HOSTFILE": "use LSB_DJOB_HOSTFILE",
}


def read(script: Script, site: Options) -> Reading | None:
    """Return what the script asks for, or `None` if it has no directive."""
    if not script.is_job_script(options.MARKER):
        return None
    counting, directives = options.parse(script)
    by_setting = {option.setting: option for option in counting}
    directives += paths.read(by_setting, script)
    directives += resources.read([o for o in counting if o.flag in resources.OPTIONS], script, site)
    for option in counting:
        if option.setting not in (*paths.OPTIONS, *resources.OPTIONS):
            directives.append(_meaning(option, script))

    indices, max_running = _array(by_setting.get("-J"))
    variables: dict[str, str | None] = {
        "LS_SUBCWD": "{submit_dir}",
        "LSB_JOBNAME": "{name}",
        "LSB_JOBINDEX": "{index}",
    }
    if indices or script.is_array:
        variables["LSB_JOBNAME"] = "{name}[{index}]"
        variables["LSB_JOBINDEX_END"] = "{last_index}"
        variables["LSB_JOBINDEX_STEP"] = "{index_step}"
    return Reading(
        sorted(directives, key=lambda directive: directive.line),
        # Without -o, LSF mails the output. It then stays in the spool.
        defaults={"name": script.name, "inherit_env": True, "join_output": "-e" not in by_setting},
        indices=indices,
        max_running=max_running,
        appends=paths.appends(by_setting),
        interpreter=script.login_shell() if "-L" in by_setting else [],
        variables=variables,
        variables_elsewhere=_VARIABLES_ELSEWHERE,
        absent_elsewhere=_ABSENT_ELSEWHERE,
    )


def _meaning(option: Option, script: Script) -> Directive:
    flag, value = option.flag, option.value
    for reason, flags in _REFUSED_BY_REASON.items():
        if flag in flags.split():
            raise option.line.error(f"anybatch cannot follow {flag}: remove it; {reason}")
    if _FIELDS.get(flag) in script.overrides:
        return option.means(note=f"replaced by the given {_FIELDS[flag]}")
    match flag:
        case "-J":
            name = _job_name(option)["name"]
            return option.means(fields={"name": name or script.name})
        case "-q" if _NAME.fullmatch(value):
            return option.means(fields={"queue": value})
        case "-m" if all(_NAME.fullmatch(host) and host != "others" for host in value.split()):
            return option.means(fields={"hosts": value.split()})
        case "-P":
            return option.means(fields={"account": value})
        case "-W" if time := _run_limit(option):
            return option.means(fields={"time": time})
        case "-r" | "-rn":
            return option.means(fields={"restartable": flag == "-r"})
        case "-w":
            return _dependencies(option)
        case "-env":
            return _environment(option, script)
        case "-L":
            return option.means(
                fields={"inherit_env": False}, note="the script starts from the login profiles"
            )
        case "-Zs":
            return option.means(note="the script is copied anyway")
        case "-We":
            return option.means(native=option.words, elsewhere={}, note="an estimate, which limits nothing")
    advice = _ADVICE.get(flag, "give this scheduler's own option with --native")
    return option.means(native=option.words, advice=advice)


def _job_name(option: Option) -> re.Match[str]:
    match = _JOB_NAME.fullmatch(option.value)
    if not match:
        raise option.line.error(f"-J takes NAME, NAME[1-10] or NAME[1-10]%2, not {option.value!r:.60}")
    return match


def _array(option: Option | None) -> tuple[list[int] | None, int | None]:
    """Return the indices and the throttle."""
    if option is None or (name := _job_name(option))["indices"] is None:
        return None, None
    indices = option.line.indices(name["indices"].replace(" ", ""))
    if indices[0] == 0:
        raise option.line.error("LSF counts an array's indices from 1")
    return indices, int(name["limit"]) if name["limit"] else None


def _run_limit(option: Option) -> timedelta | None:
    """Return the limit, or `None` if it is scaled by a host's speed."""
    match = _RUN_LIMIT.fullmatch(option.value)
    minutes = int(match["hours"] or 0) * 60 + int(match["minutes"]) if match else 0
    if not match or not minutes:
        raise option.line.error(f"-W takes minutes or H:M, such as 90 or 1:30, not {option.value!r:.60}")
    return None if match["host"] else timedelta(minutes=minutes)


def _dependencies(option: Option) -> Directive:
    """Only `done` and `ended`, joined by `&&`, have fields. A job alone means `done`."""
    after = []
    for condition in option.value.split("&&"):
        match = _CONDITION.fullmatch(condition.strip())
        if not match:
            return option.means(native=option.words, advice="give --after or --after-any")
        is_name = bool(match["quote"]) or not match["job"].isdigit()
        native = ["-w", match[0]]
        after.append(
            Dependency(match["job"], must_succeed=match["kind"] != "ended", is_name=is_name, native=native)
        )
    return option.means(after=after)


def _environment(option: Option, script: Script) -> Directive:
    """Read `all`, `none`, or a list of `NAME` and `NAME=VALUE` that may start with `all`."""
    items = [item.strip() for item in option.value.split(",")]
    inherits = items[0].lower() == "all"
    variables: dict[str, str] = {}
    for item in items[1:] if items[0].lower() in ("all", "none") else items:
        name, has_value, value = item.partition("=")
        if name.startswith("~") or re.search("""['"$]""", value):
            raise option.line.error(
                f"anybatch cannot follow {item!r:.60} in -env: set or unset it in the script"
            )
        if has_value or name in script.environment:
            variables[name] = value if has_value else script.environment[name]
    return option.means(fields={"inherit_env": inherits, "env": variables})
