"""The worker: a long-lived process on a node, which takes a group's jobs from the spool and runs them.

It travels as one zip file, and any Python from 3.9 on has to run it. So it imports only the standard library
and, by relative imports, itself.

The job script starts it, so it has all that the group's jobs inherit. Its own output is in the group's
folder, as logs.ATTEMPT.N/-NUMBER.err. `main` takes jobs while some fit. `backlog`, `queues`, `parents` and
`room` find the next, and `runner` and `run` see it to its end, in a process group of its own.

Its records are the job script's, and also name the worker, whose verdict is the job's second witness:

the command ended of a signal, or was stopped     has `more`, and is settled at once
the worker got a stop signal                      has `stop=`, and gets the worker's verdict
a kill for memory, and the command died of KILL   has `oom` and `more`, and is settled at once
likewise, but no job died of KILL                 has `oom`, unless its peak clears it. The worker takes no
                                                  more jobs, and a cause of its end is the job's
the worker died before it wrote to the claim      is empty, and gets the verdict of the last worker to die

Worker N leaves when it runs nothing, and no more than N jobs are left that it could run. Those wait for
parents, and the worker that ends a job always looks for its children before it leaves.
"""
