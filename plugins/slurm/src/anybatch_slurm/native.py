"""A user's own sbatch flags."""

import re
import shlex

from anybatch import SpecError

# Flags that would hide a job from us or run something else, and what to use in their place.
RESERVED = {
    "--job-name -J": "name",
    "--array -a": "a group of jobs",
    "--dependency -d": "after or after_any",
    "--output -o --error -e --input -i --open-mode": "stdout, stderr or stdin",
    "--chdir -D": "cwd",
    "--export --export-file --get-user-env": "env or inherit_env",
    "--requeue --no-requeue": "restartable",
    "--clusters --cluster -M": "cluster under [backends.slurm]",
    "--wrap": "command",
    "--wait -W --test-only --quiet -Q --help -h --usage --version -V": "anybatch's own commands",
}
FLAG = r"--\w[\w-]*|-[A-Za-z]"
# Flags of ours, and the user's other ways to ask for the same thing. sbatch refuses the two together.
MEMORY = r"--mem(-per-cpu|-per-gpu)?="
RIVALS = {
    "--mem": MEMORY,
    "--mem-per-cpu": MEMORY,
    "--cpus-per-task": r"--cpus-per-gpu=|--tres-per-task=(.*,)?cpu[:=]",
    "--gres": r"-G|--gpus(-per-node|-per-socket|-per-task)?=|--gres=(none$|(.*,)?(gres[:/])?gpu\b)",
}


def flags(native: object) -> list[str]:
    """One word for each flag and its value, since sbatch takes a loose word for the script to run."""
    joined: list[str] = []
    for word in _words(native):
        if flag := re.match(FLAG, word):
            if instead := next((use for names, use in RESERVED.items() if flag[0] in names.split()), None):
                raise SpecError(f"native flag {flag[0]} would conflict with anybatch: use {instead}")
            joined.append(word)
        elif word.strip("-") and joined and re.fullmatch(FLAG, joined[-1]):
            joined[-1] += f"={word}" if joined[-1].startswith("--") else word
        else:
            raise SpecError(f"native word {word!r} is no sbatch flag: write each as --flag=value")
    return joined


def merge(ours: list[str], theirs: list[str]) -> list[str]:
    """Both lists of flags. Where they ask for the same thing, the user's win."""
    merged, gpus = [], None
    for word in ours:
        flag, _, value = word.partition("=")
        if flag in RIVALS and any(re.match(RIVALS[flag], other) for other in theirs):
            continue
        merged.append(word)
        if flag == "--gres":
            gpus = value
    # Only the last --gres counts, so one for something else must name the GPUs too.
    return merged + [f"{word},{gpus}" if gpus and word.startswith("--gres=") else word for word in theirs]


def _words(native: object) -> list[str]:
    if native is None:
        return []
    given = _split(native) if isinstance(native, str) else native
    if not isinstance(given, list | tuple) or not all(isinstance(w, str) and "\0" not in w for w in given):
        raise SpecError(f'native for slurm is a list of sbatch flags, such as ["--qos=high"], not {native!r}')
    words: list[str] = []
    for word in given:
        # "--qos high" is what follows #SBATCH in a script, and is split as it would be there.
        words += _split(word) if re.match(rf"\s*({FLAG})\s", word) else [word]
    return words


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise SpecError(f"cannot split native flags for slurm, {text!r}: {error}") from None
