"""A job's script is copied at the submit, so that what was submitted runs. See docs/job-script.md.

`calls` finds the script in a command, `copies` keeps it in the group's folder, and `stand_ins` makes the
file that runs the copy as if it lay in the script's place. runner/script.sh chooses which of the two runs.
"""
