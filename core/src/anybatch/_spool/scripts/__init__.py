"""A job's script is copied at the submit, so that what was submitted runs.

`calls` finds the script in a command, `copies` keeps it in the group's folder, and `stand_ins` makes the
file that runs the copy as if it lay in the script's place. runner/script.sh chooses which of the two runs.

The journal has only the command as typed. The copy runs if the script differs from it when the job starts.
It always does under bash 5, so that no later edit reaches the job, and for a script whose directives were
read. A Python script always gets its stand-in, which compares. Without a shared file system, the copy of a
script inside `cwd` takes its place in the job's folder, and needs no stand-in.
"""
