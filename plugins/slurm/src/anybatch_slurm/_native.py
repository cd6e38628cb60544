"""A user's own sbatch flags."""

import re
from collections.abc import Sequence

from anybatch import Shell, SpecError
from anybatch_slurm._script import options

_FLAG = re.compile(r"--\w[\w-]*|-[A-Za-z]")
# A dependency on jobs that anybatch did not submit, which is joined to its own.
_ON_OTHER_JOBS = re.compile(r"--dependency=after[a-z]*:[0-9][0-9a-z_*:+,?]*")

# Flags that would hide a job from us or run something else, and what to use in their place.
_RESERVED = {
    ("--job-name", "-J"): "name",
    ("--array", "-a"): "a group of jobs",
    ("--dependency", "-d"): "after or after_any",
    ("--output", "-o", "--error", "-e", "--input", "-i", "--open-mode"): "stdout, stderr or stdin",
    ("--chdir", "-D"): "cwd",
    ("--export", "--export-file", "--get-user-env"): "env or inherit_env",
    ("--requeue", "--no-requeue"): "restartable",
    ("--clusters", "--cluster", "-M"): "cluster under [backends.slurm]",
    ("--wrap",): "command",
    ("--wait", "-W", "--test-only", "--quiet", "-Q"): "anybatch's own commands",
    ("--help", "-h", "--usage", "--version", "-V"): "anybatch's own commands",
}

# Flags of ours, and the user's other ways to ask for the same thing. sbatch refuses the two together.
_ANY_MEMORY = r"--mem(-per-cpu|-per-gpu)?="
_ANY_GPUS = r"-G|--gpus(-per-node|-per-socket|-per-task)?=|--gres=(none$|(.*,)?(gres[:/])?gpu\b)"
_ALTERNATIVES = {
    "--comment": "--comment=",  # a site's plugin may read it, so nothing is added to the user's
    "--mem": _ANY_MEMORY,
    "--mem-per-cpu": _ANY_MEMORY,
    "--cpus-per-task": r"--cpus-per-gpu=|--tres-per-task=(.*,)?cpu[:=]",
    "--gres": _ANY_GPUS,
    "--gpus-per-task": _ANY_GPUS,
}


def flags(words: Sequence[str]) -> list[str]:
    """Join each flag and its value into one word, since sbatch takes a loose word for the script to run."""
    joined: list[str] = []
    for word in words:
        if flag := _FLAG.match(word):
            if not _ON_OTHER_JOBS.fullmatch(word):
                _refuse_reserved(flag[0])
                for name, _ in options.meanings(word):
                    _refuse_reserved(f"--{name}")
            joined.append(word)
            continue
        follows_bare_flag = joined and _FLAG.fullmatch(joined[-1])
        if not follows_bare_flag or not word.strip("-"):
            raise SpecError(f"native word {word!r} is no sbatch flag: write each as --flag=value")
        joined[-1] += f"={word}" if joined[-1].startswith("--") else word
    return joined


def in_full(joined: Sequence[str]) -> list[str]:
    """Return those flags with long names, none of them cut short."""
    return [options.spellings(*option)[0] for word in joined for option in options.meanings(word)]


def refuse_forbidden(shell: Shell, words: Sequence[str]) -> None:
    """Refuse a flag that the site forbids, in whichever way either has written it."""
    for word in flags(words):
        shell.refuse_forbidden(["sbatch", word], abbreviated=not options.is_whole_name(word))
        for option in options.meanings(word):
            shell.refuse_forbidden(["sbatch", *options.spellings(*option)])


def split_dependency(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the other flags, and the values of --dependency, of which sbatch would keep only the last."""
    others = [word for word in words if not _ON_OTHER_JOBS.fullmatch(word)]
    return others, [word.partition("=")[2] for word in words if _ON_OTHER_JOBS.fullmatch(word)]


def merge(ours: Sequence[str], theirs: Sequence[str]) -> list[str]:
    """Return our flags and then the user's. Where both ask for the same thing, ours is left out."""
    merged = []
    our_gpus = None
    for word in ours:
        flag, _, value = word.partition("=")
        if flag in _ALTERNATIVES and any(re.match(_ALTERNATIVES[flag], other) for other in theirs):
            continue
        merged.append(word)
        if flag == "--gres":
            our_gpus = value
    for word in theirs:
        if our_gpus and word.startswith("--gres="):
            # Only the last --gres counts, so one for something else must name the GPUs too.
            merged.append(f"{word},{our_gpus}")
        else:
            merged.append(word)
    return merged


def _refuse_reserved(flag: str) -> None:
    for names, replacement in _RESERVED.items():
        if flag in names:
            raise SpecError(f"native flag {flag} would conflict with anybatch: use {replacement}")
