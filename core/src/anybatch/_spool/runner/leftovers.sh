# Looks for processes that a command left behind when it exited with 0, for linger.sh to wait for. It needs
# Linux's /proc. Such processes have lost their parent by now, but they are still in the script's session.
#
# Reads: _ab_child, _ab_started, _ab_now, _ab_linger_code.
# Sets:  _ab_stat, _ab_name, and the state below.

_ab_FEW_PIDS=64
_ab_STAT_START=64 # characters, which reach past the session even with the longest name and ids

# Places in _ab_stat.
_ab_STATE=0 _ab_PARENT=1 _ab_GROUP=2 _ab_SESSION=3 _ab_USER_TIME=11 _ab_SYSTEM_TIME=12 _ab_START_TIME=19

_ab_session='' _ab_process_group='' # the script's own, once they are needed

# Hot path. Process ids are given out in turn, so a short command can have left only those between its own
# and the latest. That spares a pack the reading of all of /proc.
_ab_check_leftovers() {
    local pid last=0
    IFS=' ' read -r _ _ _ _ last 2>/dev/null </proc/loadavg
    if ((last < _ab_child || last > _ab_child + _ab_FEW_PIDS || _ab_now - _ab_started > _ab_SECOND)); then
        _ab_check_all_processes
        return
    fi
    for ((pid = _ab_child + 1; pid <= last; pid++)); do
        if [[ -O /proc/$pid ]] && _ab_shares_session "$pid"; then
            _ab_linger
            return
        fi
    done
}

_ab_check_all_processes() {
    local folder
    for folder in /proc/[0-9]*; do
        if [[ -O $folder ]] && _ab_shares_session "${folder#/proc/}"; then
            _ab_linger
            return
        fi
    done
}

_ab_linger() {
    eval "$_ab_linger_code"
    _ab_wait_for_leftovers
}

# Sets _ab_stat to the fields that follow the name, and _ab_name. See proc(5), where STATE is field 3.
_ab_read_stat() { # PID
    local line='' IFS=' '
    read -r -d '' line 2>/dev/null <"/proc/$1/stat"
    # shellcheck disable=SC2206 # only a letter and numbers are split
    _ab_stat=(${line##*) })
    line=${line#*(}
    _ab_name=${line%)*}
    [[ ${_ab_stat[0]} ]]
}

# A daemon, such as ssh-agent, has a session of its own. The script's own children are not the command's.
_ab_shares_session() { # PID
    local start
    if [[ -z $_ab_session ]]; then
        _ab_read_stat $$ || return
        _ab_session=${_ab_stat[_ab_SESSION]} _ab_process_group=${_ab_stat[_ab_GROUP]}
    fi
    # Hot path: most processes are other jobs', and this costs far less than parsing their lines.
    if read -r -N "$_ab_STAT_START" start 2>/dev/null <"/proc/$1/stat" && [[ $start != *"$_ab_session"* ]]; then
        return 1
    fi
    _ab_read_stat "$1" &&
        [[ ${_ab_stat[_ab_SESSION]} == "$_ab_session" && ${_ab_stat[_ab_STATE]} != Z ]] &&
        (($1 != $$ && $1 != PPID && _ab_stat[_ab_PARENT] != $$))
}
