# shellcheck shell=bash
# Comes after a job's setup lines, undoes before_setup.sh, and notes that the command was reached.
# A trap that the setup itself set stays.
#
# Reads: _ab_claim.
# Sets:  _ab_setup_entry, so that our trap on EXIT does nothing; _ab_setup_jobs, as `PID,PID`.

declare _ab_claim

_ab_setup_entry=''
if [[ $(trap -p ERR) == *_ab_fail_setup* ]]; then
    trap - ERR
fi

# The setup's own trap on EXIT may end in `exit 0`, so the command's code is noted before that trap runs.
_ab_note_status() { # CODE
    (($1 == 0)) || echo "note status=$1" >>"$_ab_claim"
    return "$1"
}

# The `&&` hands the code on to that trap, without setting off `set -e`.
_ab_guard_trap() { # trap -- TEXT EXIT
    if [[ ${3-} && $3 != *_ab_fail_setup* ]]; then
        trap -- "_ab_note_status \$? && :; $3" EXIT
    fi
}
eval "_ab_guard_trap $(trap -p EXIT)"

_ab_setup_jobs=$(jobs -p)
_ab_setup_jobs=${_ab_setup_jobs//[!0-9]/,}
echo "note reached=$_ab_setup_jobs" >>"$_ab_claim"
