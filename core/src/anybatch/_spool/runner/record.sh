# Works out what a job's exit record says: its notes, and the flags of its `end` line.
# Every name that goes through _ab_note, _ab_flag or _ab_fail is a Flag in ../exit_record.py.
#
# Reads: _ab_claim, _ab_code, _ab_outputs, _ab_unfinished, _ab_multi_node, _ab_signal_delay, _ab_has_next,
#        _ab_stop_signal, _ab_kill_at, _ab_oom_kills, _ab_oom_kills_before.
# Sets:  _ab_flags, each with a space before it; _ab_defer_rest; _ab_record, the claim's text for this run.

_ab_KILLED_BY_INT=130
_ab_KILLED_BY_TERM=143
_ab_PACK_SIGNAL_WAIT=0.5 # seconds

# A note is written at once, so a subshell can leave one, and it outlasts a script that is killed.
_ab_note() { # NAME[=VALUE]
    echo "note $1" >>"$_ab_claim"
}

# A flag is kept for the `end` line. One that comes again moves to the back.
_ab_flag() { # NAME[=VALUE]
    _ab_flags="${_ab_flags/ $1/} $1"
}

# Ends the subshell that was to become the command, with a note that says why.
_ab_fail() { # CODE NAME[=VALUE]
    _ab_note "$2"
    exit "$1"
}

# Other processes leave notes for the script too.
_ab_read_record() {
    _ab_record=''
    read -r -d '' _ab_record 2>/dev/null <"$_ab_claim"
    _ab_record=${_ab_record##*start }
}

# Sets _ab_value to the number in the latest note of that name, or to nothing.
_ab_find_note() { # NAME
    _ab_value=''
    if [[ $_ab_record == *"note $1="* ]]; then
        _ab_value=${_ab_record##*"note $1="}
        _ab_value=${_ab_value%%[!0-9,]*}
    fi
}

# The command may have ended of a signal that has yet to reach this script. Its trap would add a flag.
_ab_wait_for_late_signal() {
    if [[ $_ab_signal_delay && -z $_ab_flags ]]; then
        sleep "$_ab_signal_delay"
    fi
    # If that signal is stopping the whole pack, the next job must not start.
    if [[ $_ab_has_next && -z $_ab_stop_signal && -z $_ab_kill_at ]] &&
        ((_ab_code == _ab_KILLED_BY_INT || _ab_code == _ab_KILLED_BY_TERM)); then
        sleep "$_ab_PACK_SIGNAL_WAIT"
    fi
}

# Completes the flags once the command has ended. _ab_run_job skips this for the simplest success, so its
# test must cover whatever is looked at here.
_ab_choose_flags() {
    local outputs_missing=''
    if [[ -z $_ab_oom_kills_before || -z $_ab_oom_kills ]]; then
        _ab_flag blind
    elif [[ $_ab_oom_kills_before != "$_ab_oom_kills" ]]; then
        _ab_flag oom
        if _ab_cgroup_was_spared; then
            _ab_note spared
        fi
        _ab_defer_rest=1 # so that what the scheduler reports is about this job alone
    fi
    if _ab_job_is_late; then
        _ab_flag late
    fi
    if [[ $_ab_multi_node ]]; then
        _ab_flag nodes
    fi
    if ((${#_ab_outputs[@]})); then
        _ab_collect_outputs || outputs_missing=1
    fi
    _ab_wait_for_late_signal

    if [[ -z $_ab_flags ]] && ((_ab_code < _ab_SIGNAL_CODE_BASE)); then
        # These two stand alone, so they replace a flag that a trap adds just now.
        if ((_ab_code == 0)) && [[ -z $outputs_missing && -z $_ab_unfinished ]]; then
            _ab_flags=" ok"
        else
            _ab_flags=" plain"
        fi
    elif [[ $_ab_has_next && -z $_ab_stop_signal && -z $_ab_defer_rest ]]; then
        _ab_flag more
    fi
    # A run that failed by itself is no checkpoint: the next attempt has to write every output.
    if [[ $_ab_outputs_file && -z $_ab_stop_signal && ! $_ab_flags =~ warned|limit|signal|continued ]] &&
        ((_ab_code < _ab_SIGNAL_CODE_BASE)); then
        : >"$_ab_outputs_file"
    fi
}
