"""The worker: a long-lived process on a node, which takes a group's jobs from the spool and runs them.

It travels as one zip file, and any Python from 3.9 on has to run it. So it imports only the standard library
and, by relative imports, itself. docs/worker.md describes it.
"""
