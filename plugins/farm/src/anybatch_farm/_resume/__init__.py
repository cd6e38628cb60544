"""Decides what has to run again, and why. docs/reruns.md has the rules.

`keys` says what each job does, and `matching` finds its earlier try. `reasons` compares the two, and asks
`declared_files` and `overwritten` whether the try's files still stand.
"""
