"""The parts of what a job inherits. `_spool.environment` puts them together.

Bash parses the whole runner for each job that is not packed. So what only some batches need is a **step**:
one of the bash files here, behind its inputs, as text that the runner evaluates once. `steps.py` has the
inputs of each.
"""
