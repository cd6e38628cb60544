"""Seeded jobs. Each appends a line to its own file, and then ends in a way that is known."""

import shlex

from tests.faults.oracle import Ending, Order

KINDS = {"succeeds": 60, "fails": 15, "killed": 7, "retried": 4, "child": 14}


def logged(folder, name, rest):
    """The line holds the command's pid, its clock and its Slurm cluster."""
    file = shlex.quote(f"{folder}/runs/{name}")
    return f'echo "$$ $EPOCHSECONDS ${{SLURM_CLUSTER_NAME-}}" >>{file}; {rest}'


def orders(random, folder, label, count, *, kinds=KINDS, gate=None, **fields):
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
        made.append(Order(name, logged(folder, name, rest), [ending], own, parent and parent.name))
    return made
