# shellcheck shell=bash
# Comes after a command that has an `&`, and exits with the code of the first background job that failed and
# that the command did not `wait` for. Those of the setup do not count. ../../command.py follows this with:
#
#     _ab_check_jobs all      the command ends in `&`, so its work is in the background: wait for it
#     _ab_check_jobs ended    the others are left to ../leftovers.sh, which cannot learn their codes
#
# `bash -c` forgets a background job once it has ended, so this shell has to read its text from stdin.
#
# Reads: the command's status; _ab_setup_jobs.
# Sets:  nothing.

_ab_result=$?
((_ab_result == 0)) || exit "$_ab_result"

_ab_check_job() { # PID
    _ab_code=0
    [[ ,${_ab_setup_jobs-}, == *,$1,* ]] || wait "$1" || _ab_code=$?
    # 143 is for TERM, as from `kill` to a helper.
    ((_ab_result || _ab_code == 143)) || _ab_result=$_ab_code
}

# With no folder for temporary files, as in some containers, the work is still waited for.
_ab_give_up() { # all|ended
    [[ $1 != all ]] || wait $!
    exit
}

_ab_check_jobs() { # all|ended
    set +u
    # Through a file, because a subshell is not told of every job that has ended.
    _ab_list=$(command -p mktemp 2>/dev/null) || _ab_give_up "$1"
    jobs -p >|"$_ab_list"
    _ab_jobs=$(<"$_ab_list") _ab_running=$(jobs -rp) _ab_job=''
    command -p rm -f -- "$_ab_list"
    while IFS='' read -r _ab_job; do
        if [[ $_ab_job && ($1 == all || $'\n'$_ab_running$'\n' != *$'\n'$_ab_job$'\n'*) ]]; then
            _ab_check_job "$_ab_job"
        fi
    done <<<"$_ab_jobs"
    # Even this shell forgets a job that a signal killed, but it keeps the code of the last.
    if [[ $1 == all && $! && $_ab_jobs != *$!* ]] && ! kill -0 $! 2>/dev/null; then
        _ab_check_job $!
    fi
    exit "$_ab_result"
}
