"""List jobs with `qstat`. PBS gives states and ends in one listing, so every hook that reads uses this.

`query` runs the command, `formats` parses its output, and `listing` looks jobs up in the result. Each is a
`job.Job`, whose durations, sizes and times `values` reads.
"""
