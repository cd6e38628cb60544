# shellcheck shell=bash
# Notes that the command was reached. Even with no setup, the file that BASH_ENV names has run before.
#
# Reads: $1, the claim.
# Sets:  nothing.

# This shell has the job's limits. Under `ulimit -f 0` it can still make an empty file.
trap : XFSZ
echo "note reached" 2>/dev/null >>"$1" || : >"$1.reached"
trap - XFSZ
shift
