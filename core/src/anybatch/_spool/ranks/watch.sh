# shellcheck shell=bash
# Waits for the ranks, and stops them all once one has failed. Not every launcher does so by itself.
#
# Reads: the variables below, and uses ../runner/processes.sh.
# Sets:  _ab_pid and _ab_packed, for that file.

declare -a _ab_children # the launcher's process id, or those of the ranks
declare _ab_failures    # the file to which a rank that fails appends `RANK CODE NODE`
declare _ab_successes   # the folder in which a rank that succeeds makes a file, since NFS can lose a line
declare _ab_ranks

_ab_SECONDS_TO_KILL=10
_ab_QUICK_LOOKS=20
_ab_SECONDS_TO_SEE_FILES=60 # that another node has made

# Forgets the children that have ended, and keeps the first code that is not 0.
_ab_collect_children() {
    for _ab_i in "${!_ab_children[@]}"; do
        if ! kill -0 "${_ab_children[_ab_i]}"; then
            wait "${_ab_children[_ab_i]}"
            _ab_status=$?
            ((_ab_code)) || _ab_code=$_ab_status
            unset "_ab_children[_ab_i]"
        fi
    done
} 2>/dev/null

# shellcheck disable=SC2034 # _ab_signal_all reads them
_ab_signal_children() { # SIGNAL
    _ab_packed=1
    for _ab_pid in "${_ab_children[@]}"; do
        _ab_signal_all "$1"
    done
}

# Sets _ab_missing to the ranks that have not succeeded.
_ab_find_missing() {
    command -p ls -- "$_ab_successes" >/dev/null # which makes NFS look again
    _ab_missing=()
    for ((_ab_i = 0; _ab_i < _ab_ranks; _ab_i++)); do
        [[ -e $_ab_successes/$_ab_i ]] || _ab_missing+=("$_ab_i")
    done
}

# A launcher also exits with 0 if it started too few ranks, or killed them after MPI_Abort with the code 0.
_ab_require_successes() {
    _ab_stop_at=$((SECONDS + _ab_SECONDS_TO_SEE_FILES))
    while _ab_find_missing; ((${#_ab_missing[@]})); do
        if [[ $ANYBATCH_HOSTS != *" "* ]] || ((SECONDS >= _ab_stop_at)); then
            echo "anybatch: the launcher exited with 0, but ${#_ab_missing[@]} of $_ab_ranks ranks" \
                "did not start or did not finish, such as rank ${_ab_missing[0]}" >&2
            exit 1
        fi
        command -p sleep 1
    done
}

# Exits with the code of the first rank that failed. A launcher's is often that of a rank which it killed.
_ab_watch_ranks() { # SECONDS, for which a launcher may stop the ranks by itself
    _ab_code=0 _ab_looks=0 _ab_stop_at='' _ab_signal=TERM
    while _ab_collect_children; ((${#_ab_children[@]})); do
        if [[ -z $_ab_stop_at ]] && { ((_ab_code)) || read -r _ <"$_ab_failures"; }; then
            _ab_stop_at=$((SECONDS + $1))
        fi
        if [[ $_ab_stop_at ]] && ((SECONDS >= _ab_stop_at)); then
            _ab_signal_children "$_ab_signal"
            _ab_stop_at=$((SECONDS + _ab_SECONDS_TO_KILL)) _ab_signal=KILL _ab_looks=0
        fi
        if ((_ab_looks++ < _ab_QUICK_LOOKS)); then
            command -p sleep 0.1
        else
            command -p sleep 1
        fi
    done 2>/dev/null
    if read -r _ab_rank _ab_status _ab_name <"$_ab_failures"; then
        echo "anybatch: rank $_ab_rank failed first, with code $_ab_status on $_ab_name" >&2
        [[ $_ab_status == [1-9]* && $_ab_status != *[!0-9]* ]] || exit 1 # NFS can mix two nodes' lines
        exit "$_ab_status"
    fi
    ((_ab_code)) || _ab_require_successes
    exit "$_ab_code"
}
