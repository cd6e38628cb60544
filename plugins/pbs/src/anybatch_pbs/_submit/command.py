"""Build the `qsub` command."""

import getopt
import re
from collections.abc import Sequence

from anybatch import Batch, Shell, SpecError
from anybatch_pbs import _ids
from anybatch_pbs._dialects import PRO, TORQUE, Dialect
from anybatch_pbs._options import Options
from anybatch_pbs._submit import native, resources
from anybatch_pbs._submit.native import Flag

_QUEUE = re.compile(r"[\w@][\w.@:-]*", re.ASCII)
_PRINTABLE_ASCII = re.compile(r"[!-~]([ -~]*[!-~])?")  # with no space at either end


def argv(batch: Batch, dialect: Dialect, options: Options, parents: Sequence[str]) -> list[str]:
    """Return the command that submits the batch, to start when `parents` have ended."""
    wanted = batch.resources
    user_options = native.parse(batch.native_words(), dialect)

    # `batch.comment` is not sent: only the server and its administrators can set a job's comment.
    flags = [Flag("-N", batch.name), Flag("-S", "/bin/bash"), Flag("-j", "oe"), Flag("-o", "/dev/null")]
    if "-M" not in user_options.settings:  # whoever gives an address wants the site's usual mail
        flags.append(Flag("-m", "n"))
    if batch.size > 1:
        flags.append(Flag(dialect.array_flag, _array_range(batch)))
    # Pro refuses an array that cannot be rerun. There the script's claim stops a second run.
    rerunnable = batch.restartable or (dialect is PRO and batch.size > 1)
    flags.append(Flag("-r", "y" if rerunnable else "n"))
    for name, value in resources.resource_list(wanted, dialect, options, user_options).items():
        flags.append(Flag("-l", f"{name}={value}"))
    if wanted.queue is not None:
        flags.append(Flag("-q", resources.checked("queue", wanted.queue, _QUEUE)))
    if wanted.account is not None:
        flags.append(_account(wanted.account, dialect, options))
    if wanted.priority is not None:
        flags.append(Flag("-p", resources.priority(wanted.priority)))
    if parents:
        flags.append(Flag("-W", f"depend={_dependencies(parents, dialect)}"))
    native.check_conflicts(user_options, flags, dialect)

    # Without -f, Pro's qsub leaves a copy of itself behind. Torque's -f means something else.
    words = ["qsub", "-f"] if dialect is PRO else ["qsub"]
    for flag in flags:
        words += [flag.name, flag.value]
    return words + user_options.words


def refuse_forbidden(shell: Shell, argv: Sequence[str], dialect: Dialect) -> None:
    """Refuse a flag that the site forbids, also in a bundle such as `-Vm abe`."""
    shell.refuse_forbidden(argv)
    pairs, _ = getopt.getopt(list(argv[1:]), dialect.qsub_options)
    shell.refuse_forbidden([argv[0], *(flag + value for flag, value in pairs)])


def _array_range(batch: Batch) -> str:
    indices = f"0-{batch.size - 1}"
    if batch.max_running and batch.max_running < batch.size:
        return f"{indices}%{batch.max_running}"
    return indices


def _account(account: str, dialect: Dialect, options: Options) -> Flag:
    if options.account_flag == "-W group_list":
        return Flag("-W", f"group_list={resources.checked('account', account)}")
    if options.account_flag == "-P" and dialect is TORQUE:
        raise SpecError("to Torque, -P is a user to run as: remove account_flag from [backends.pbs]")
    return Flag(options.account_flag, resources.checked("account", account, _PRINTABLE_ASCII))


def _dependencies(parents: Sequence[str], dialect: Dialect) -> str:
    # Only afterany: the other kinds disagree on what a deleted parent means, and drop whole graphs.
    parents_by_kind: dict[str, list[str]] = {}
    for parent in parents:
        kind = "afteranyarray" if dialect is TORQUE and not _ids.is_plain_job(parent) else "afterany"
        parents_by_kind.setdefault(kind, []).append(parent)
    return ",".join(":".join([kind, *job_ids]) for kind, job_ids in parents_by_kind.items())
