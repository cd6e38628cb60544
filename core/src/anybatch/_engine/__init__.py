"""Moves jobs on. loop.py has the steps, in order:

1. read_records: read the claims that have changed, and end the jobs whose record leaves no doubt.
2. poll: ask the scheduler about all open jobs at once, if a query is due.
3. settle: judge the jobs that have left the queue, by `verdict`, and apply `retries`.
4. dispatch: recover lost answers, and submit what has become ready. Owed `cancels` go first.

`forced_ends` runs between them, and step 1 includes `catch_up` and `late_successes`.
`control`, `accounting` and `problems` serve a person's requests, and `keeper` runs the loop when nobody
waits. `cluster` is one scheduler as this client reaches it.

The code's own terms, beside those of docs/glossary.md:

request        the fields in which jobs must agree to share a batch
batch          one submission to the scheduler, a job or an array, with a unique **token**
element        one of the scheduler's jobs in a batch. A backend knows it by a **handle**
slot           a job's position in its batch. It is unrelated to a worker's `slots`
place          one of the elements that `max_running` lets run at once
parked         kept in the queue for good by the scheduler, as in Grid Engine's Eqw
route          a backend, a site and the submitter's settings: where and how a group's jobs go
forced state   an end that is decided before the job has run: cancelled, skipped, or a barrier's success

No client is indispensable, and none waits long for another. Each concern has its place:

sending                     cluster/turn.py. Limits are checked again in the transaction that enters a batch
a submit in progress        dispatch/recover.py, once its sender's lock is free or its time has run out
a stop in a transaction     _journal/processes.py. Ctrl-Z is put off, and after STOP another client on that
                            host resumes it for that moment. One on another host gives up after two minutes
locks that hold on one host _journal/presence.py
whose settings apply        cluster/senders.py. A client sends under the submitter's, and asks under its own
`clean`                     a client holds a shared lock for each group that it still needs

An outage pauses the whole site, and any answer ends it. An unreadable answer or a denial belongs to one hook,
so a fault in `monitor` holds up no submit or cancel. A client stops only for a denial that it met itself,
since another may have another login.
"""
