"""Step 4: submit what has become ready.

This is the one mechanism behind outages, retries, submit limits, and dependencies that a scheduler
cannot hold. `dispatcher` goes through the groups. For each, `readiness` and `dependencies` choose the
jobs, `batching` plans their batches, `build` describes one, `enter` records it, and `submit` gives it to
the scheduler. `recover` deals with a submit that gave no answer. `publish` gives a group's jobs to its
workers, and then it is those that are submitted. `unsent` ends the jobs that cannot go.
"""
