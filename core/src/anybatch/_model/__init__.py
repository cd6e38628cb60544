"""The values that everything else passes around: jobs, their fields, states and units.

A job's fields are declared in `spec`, in the terms of `declaration`, `checks` and `cli_flags`. `fields`
layers and stores them. `values` has what backends take and give.
"""
