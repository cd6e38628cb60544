"""What a job inherits from its submitter, whichever client sends it. docs/jobs.md has the rules."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from anybatch._model.inheritance import Inheritance
from anybatch._spool import process_state
from anybatch._spool.inherited import arrays, limits, sender, variables
from anybatch._spool.inherited.steps import CommandLimits, Launcher, LogicalFolder, Step, UnixGroup
from anybatch._spool.inherited.variables import Inherited
from anybatch._spool.process_state import ProcessState
from anybatch._spool.protocol import BatchContents

# The variables that could change what the job script or its tools do, or that its `cd` would change.
_AFFECTS_BASH = re.compile(
    r"IFS|TMOUT|PATH|CDPATH|OLDPWD|ENV|REPLY|MAPFILE|LANG|TZ|HOSTNAME|.*(IGNORE|SORT)"
    r"|(BASH|LC_|LD_|DYLD_|GLIBC_|MALLOC_|PS|OPT).*"
)
_OWNER_BITS = 0o700


@dataclass(kw_only=True)
class EnvironmentInputs:
    """What the jobs of a batch inherit from their submitter. runner/environment.sh declares each."""

    unset_names: Sequence[str] = ()
    pack_variables: Sequence[str] = ()
    variables: Sequence[str] = ()
    scheduler_values: Sequence[str] = ()
    index_name: str | None = None
    function_names: Sequence[str] = ()
    function_bodies: Sequence[str] = ()
    script_umask: str | None = None
    hard_limits: Sequence[str] = ()
    soft_limits: Sequence[str] = ()
    gid: int | None = None
    group_step: str | None = None
    steps: Sequence[str] = ()


def for_batch(contents: BatchContents, *, staged: bool, many_jobs: bool) -> EnvironmentInputs:
    """What the runner has to set and unset.

    Args:
        staged: The node shares no files with us, so it has other paths, and by default inherits no variable.
        many_jobs: Each element runs several jobs, so it pays to export only once what can be.
    """
    capabilities, submitter = contents.capabilities, contents.variables.process
    inheritance = capabilities.inheritance
    inherits = contents.jobs[0].fields.get("inherit_env", not staged)
    host = submitter.host if submitter else os.uname().nodename
    inherited = variables.sort(contents.variables.inherited if inherits else {}, capabilities, host)
    if contents.resources.gpus:  # the scheduler says which
        inherited.plain.pop(variables.CUDA_DEVICES, None)
    array = arrays.for_batch(contents)
    if array.index_name:
        inherited.plain = {
            name: value for name, value in inherited.plain.items() if name not in array.unset_names
        }

    # In order: the launcher needs to know whether the scheduler copied the sender's variables.
    steps: list[Step | None] = []
    sent = {}
    if not inheritance.on_submit_host:
        sent = sender.environment()
        steps.append(sender.node_step(inherited, capabilities, sent))
    if inheritance.copies_variables:
        _replace_senders_functions(inherited, sent)
    steps += [_launcher(inherited, sent, submitter, inheritance), array.step]

    inputs = _variable_inputs(inherited, many_jobs=many_jobs)
    inputs.unset_names = ["OLDPWD", *array.unset_names]
    scheduler_values = dict(array.values)
    if inheritance.folder_variable and contents.variables.submit_folder:
        scheduler_values[inheritance.folder_variable] = contents.variables.submit_folder
    inputs.scheduler_values = [f"{name}={value}" for name, value in scheduler_values.items()]
    inputs.index_name = array.index_name
    if submitter:
        steps += _add_settings(inputs, submitter, inheritance, staged=staged)
    inputs.steps = [step.text() for step in steps if step]
    return inputs


def _variable_inputs(inherited: Inherited, *, many_jobs: bool) -> EnvironmentInputs:
    for_pack, for_command = [], []
    for name, value in inherited.plain.items():
        if many_jobs and not _AFFECTS_BASH.fullmatch(name):
            for_pack.append(f"{name}={value}")
        else:
            for_command.append(f"{name}={value}")
    return EnvironmentInputs(
        pack_variables=for_pack,
        variables=for_command,
        function_names=[str(variables.function_name(name)) for name in inherited.functions],
        function_bodies=list(inherited.functions.values()),
    )


def _replace_senders_functions(inherited: Inherited, sent: Mapping[str, str]) -> None:
    """`bash -p` hands on a function that it has not imported, beside ours. Only `env` can replace it."""
    for name, body in list(inherited.functions.items()):
        if sent.get(name, body) != body:
            inherited.odd[name] = inherited.functions.pop(name)


def _launcher(
    inherited: Inherited, sent: Mapping[str, str], submitter: ProcessState | None, inheritance: Inheritance
) -> Launcher | None:
    """The step for odd variables, niceness and signals, if there may be any to set or to undo."""
    nice = None
    if submitter and (submitter.nice or (inheritance.on_submit_host and process_state.nice())):
        nice = submitter.nice
    if inheritance.on_submit_host and not inherited.odd and nice is None:
        return None
    return Launcher(
        odd_names=list(inherited.odd),
        odd_values=list(inherited.odd.values()),
        odd_words=[_quoted_for_env(name) for name in inherited.odd],
        sender_odd_names=sender.odd_names(inherited, sent),
        nice=nice,
        may_lower_nice=inheritance.on_submit_host,
    )


def _quoted_for_env(text: str) -> str:
    """One word in the syntax of `env -S`."""
    escaped = text.replace("\\", "\\\\").replace("'", "\\'")
    return f"'{escaped}'"


def _add_settings(
    inputs: EnvironmentInputs, submitter: ProcessState, inheritance: Inheritance, *, staged: bool
) -> list[Step]:
    """Fill in the umask, the limits and the group. Returns the steps that the settings need."""
    # The script creates a job's streams, but must be able to write its claim again.
    inputs.script_umask = f"{submitter.umask & ~_OWNER_BITS:03o}"
    wanted = limits.for_job(submitter.limits, process_state.limits(), inheritance)
    inputs.hard_limits, inputs.soft_limits = wanted.script.hard, wanted.script.soft
    steps: list[Step] = []
    if submitter.umask & _OWNER_BITS or wanted.command.hard or wanted.command.soft or wanted.passed:
        steps.append(
            CommandLimits(
                command_umask=f"{submitter.umask:03o}",
                command_hard_limits=wanted.command.hard,
                command_soft_limits=wanted.command.soft,
                passed_flags=[limit.flag for limit in wanted.passed],
                sender_limits=[limit.senders for limit in wanted.passed],
                submitter_limits=[limit.submitters for limit in wanted.passed],
            )
        )
    if not staged:  # such a node has other accounts and folders
        inputs.gid = submitter.gid
        inputs.group_step = UnixGroup(uid=submitter.uid, group=submitter.group).text()
        if submitter.folder and submitter.logical_folder:
            steps.append(LogicalFolder(real_folder=submitter.folder, logical_folder=submitter.logical_folder))
    return steps
