# shellcheck shell=bash
# Comes after a job's setup lines, and undoes before_setup.sh. A trap that the setup itself set stays.
#
# Reads: nothing.
# Sets:  _ab_setup_entry, so that the trap on EXIT does nothing.

_ab_setup_entry=''
if [[ $(trap -p ERR) == *_ab_fail_setup* ]]; then
    trap - ERR
fi
