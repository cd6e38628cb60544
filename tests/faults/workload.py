"""Seeded jobs. Each appends a line to its own file, and then ends in a way that is known."""

import shlex

from tests.faults.oracle import INTERRUPTED, Ending, Order, Run

KINDS = {"succeeds": 60, "fails": 15, "killed": 7, "retried": 4, "child": 14}
# The fields of a `Run`.
LINE = "$$|$ANYBATCH_JOB_ID|$ANYBATCH_ATTEMPT|${SLURM_CLUSTER_NAME-}|"
PLACE = "|${SLURM_JOB_ID-}|$PPID"
CONTEXT = "${FAULTS_PROJECT-} $(umask) ${GROUPS[0]} ${SLURM_JOB_PARTITION-}"


def logged(folder, name, rest, *, with_context):
    """The context is the project's variable, the umask, the Unix group and the Slurm partition."""
    file = shlex.quote(f"{folder}/runs/{name}")
    return f'echo "{LINE}{CONTEXT if with_context else ""}{PLACE}" >>{file}; {rest}'


def runs(folder, name):
    """What the commands of this name have logged."""
    file = folder / "runs" / name
    lines = [line.split("|") for line in file.read_text().splitlines()] if file.exists() else []
    return [Run(int(pid), id, int(attempt), *rest, int(parent)) for pid, id, attempt, *rest, parent in lines]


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


def make_interruptible(random, folder, orders, gate):
    """Have each command take a random time, and leave a mark once that is over. The first waits at the gate.

    One that is cut short exits with 0 if it can. Half the jobs get retries for that.
    """
    for order in orders:
        pause = f"sleep {random.choice([0, 0.1, 0.4, 1.5]) * random.random():.2f}"
        if order is orders[0]:
            pause = f"flock -s {shlex.quote(str(gate))} true"
            order.fields.pop("time", None)
        trap = random.choice(["", "trap 'exit 0' TERM; "])
        mark = f": >{shlex.quote(f'{folder}/runs/{order.name}')}.$ANYBATCH_ATTEMPT"
        start, _, rest = order.command.partition("; ")
        order.command = f"{start}; {trap}{pause} || exit 0; {mark}; {rest}"
        if order.parent:  # whether it is to run will depend on the faults
            order.endings = [Ending("succeeded", 1, 0)]
        if "retries" not in order.fields and random.random() < 0.5:
            order.fields |= {"retries": 2, "retry_on": sorted(set(INTERRUPTED) - {"cancelled"})}


def finished_attempts(folder, name):
    return {attempt for attempt in (1, 2, 3) if (folder / "runs" / f"{name}.{attempt}").exists()}
