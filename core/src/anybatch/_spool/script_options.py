"""The runner's options for a script with directives."""

from anybatch._model import ranks
from anybatch._spool.group_folder import Variables
from anybatch._spool.inputs import JobOptions
from anybatch._spool.protocol import BatchContents, JobToRun
from anybatch._spool.scripts import setting
from anybatch._spool.scripts.setting import Setting


def add(options: JobOptions, job: JobToRun, around: Setting, contents: BatchContents) -> None:
    """Those of `add_own`, and those that lead to what the scheduler gives the job's element."""
    add_own(options, job, around, contents.variables)
    if "ranks" in job.fields:
        options.script_slots_command = contents.capabilities.slots_command
    inheritance, size = contents.capabilities.inheritance, contents.batch.size
    is_packed = size < len(contents.jobs)
    if around.is_own and not is_packed and (size == 1 or not inheritance.elements_share_id):
        options.id_variable = inheritance.id_variable


def add_own(options: JobOptions, job: JobToRun, around: Setting, variables: Variables) -> None:
    """Give the job its scheduler's variables, unless its own `env` has them, and its output files."""
    values = around.values(job.id, job.index, job.fields, variables.indices)
    options.script_variables = [
        name if template is None else f"{name}={setting.fill(template, values)}"
        for name, template in around.variables.items()
        if name not in job.env
    ]
    named = {stream: setting.fill(template, values) for stream, template in around.streams.items()}
    options.named_stdout, options.named_stderr = named.get("stdout"), named.get("stderr")
    options.appends = around.appends
    options.job_number = setting.number(job.id, job.index)
    options.script_ranks = ranks.count(job.fields)
    options.script_rank_cpus = ranks.cpus_of_each(job.fields)
    options.host_files = f"{job.log_folder}/{job.index}"
