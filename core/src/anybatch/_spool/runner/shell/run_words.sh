# shellcheck shell=bash
# Runs a command that is a list of words, after its setup. With `exec`, the first word can only be a
# program, and never a function or a builtin. The subshell keeps this shell alive, for its traps.
#
# Reads: the positional parameters.
# Sets:  nothing.

(exec -- "$@")
