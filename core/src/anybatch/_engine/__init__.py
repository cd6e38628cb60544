"""Moves jobs on. loop.py has the steps, in order:

1. read_records: read the claims that have changed, and end the jobs whose record leaves no doubt.
2. poll: ask the scheduler about all open jobs at once, if a query is due.
3. settle: judge the jobs that have left the queue, by `verdict`, and apply `retries`.
4. dispatch: recover lost answers, and submit what has become ready. Owed `cancels` go first.

`forced_ends` runs between them, and step 1 includes `catch_up` and `late_successes`.
`control`, `accounting` and `problems` serve a person's requests, and `keeper` runs the loop when nobody
waits. `cluster` is one scheduler as this client reaches it.
"""
