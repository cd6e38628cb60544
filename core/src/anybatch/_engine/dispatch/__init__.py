"""Step 4: submit what has become ready. The caller holds the cluster's send lock.

This is the one mechanism behind outages, retries, submit limits, and dependencies that a scheduler
cannot hold. `dispatcher` goes through the groups. For each, `readiness` and `dependencies` choose the
jobs, `batching` plans their batches, `build` describes one, and `submit` gives it to the scheduler.
`recover` deals with a submit that gave no answer.
"""
