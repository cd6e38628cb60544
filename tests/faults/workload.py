"""Seeded jobs. Each appends a line to its own file, and then ends in a way that is known."""

import shlex

from tests.faults.oracle import Ending, Order, Run

KINDS = {"succeeds": 60, "fails": 15, "killed": 7, "retried": 4, "child": 14}
# The fields of a `Run`.
LINE = "$$|$ANYBATCH_JOB_ID|$ANYBATCH_ATTEMPT|${SLURM_CLUSTER_NAME-}|"
CONTEXT = "${FAULTS_PROJECT-} $(umask) ${GROUPS[0]} ${SLURM_JOB_PARTITION-}"


def logged(folder, name, rest, *, with_context):
    """The context is the project's variable, the umask, the Unix group and the Slurm partition."""
    file = shlex.quote(f"{folder}/runs/{name}")
    return f'echo "{LINE}{CONTEXT if with_context else ""}" >>{file}; {rest}'


def runs(folder, name):
    """What the commands of this name have logged."""
    file = folder / "runs" / name
    lines = [line.split("|") for line in file.read_text().splitlines()] if file.exists() else []
    return [Run(int(pid), id, int(attempt), *rest) for pid, id, attempt, *rest in lines]


def orders(random, folder, label, count, *, kinds=KINDS, gate=None, context=None, **fields):
    """With a `gate`, each command waits until that file is unlocked."""
    made = []
    for number in range(count):
        (kind,) = random.choices(list(kinds), list(kinds.values()))
        code, own, parent = random.randrange(1, 126), dict(fields), None
        rest, ending = "exit 0", Ending("succeeded", 1, 0)
        if kind == "fails":
            rest, ending = f"exit {code}", Ending("failed", 1, code)
        elif kind == "killed":  # its record is doubtful, so the scheduler has to be asked
            rest, ending = "kill -KILL $$", Ending("failed", 1, 137)
        elif kind == "retried":
            rest, ending = "exit $((ANYBATCH_ATTEMPT == 1))", Ending("succeeded", 2, 0)
            own |= {"retries": 1, "retry_on": ["failed"]}
        elif kind == "child" and (roots := [order for order in made[-20:] if not order.parent]):
            parent = random.choice(roots)
            ending = ending if parent.endings[0].state == "succeeded" else Ending("skipped", 0)
        if gate:
            rest = f"flock -s {shlex.quote(str(gate))} true; {rest}"
        name = f"{label}-{number}"
        command = logged(folder, name, rest, with_context=context is not None)
        made.append(Order(name, command, [ending], own, parent and parent.name, context))
    return made
