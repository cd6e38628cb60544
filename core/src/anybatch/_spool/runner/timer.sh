# Keeps the deadlines that the scheduler does not: a job's warning, the time limit and the cancel of one
# job of a pack, and the time limit of a staged job, whose files would not come back from a kill.
#
# The signal probe runs _ab_run_timer, which sends URG to the script. Its trap, _ab_on_timer, does the work.
#
# Reads: _ab_pid, _ab_claim, _ab_folder, _ab_shard_size, _ab_packed, _ab_staged, _ab_warn_signal.
# Sets:  _ab_warn_after, _ab_kill_at, _ab_interrupted, _ab_flags.

_ab_KILL_AFTER_SECONDS=5 # between our TERM and our KILL

# Reads `SLOT STARTED WARN_AFTER` at each job's start, and looks at the clock every second. It sends URG only
# when something is due, since a trap that comes just as the command ends can cost its exit status.
# A probe that replaces a dead one has inherited the running job's values.
_ab_run_timer() {
    local IFS=' ' second text message=''
    while :; do
        second=$SECONDS text=''
        if IFS='' read -r -t 1 text; then
            # shellcheck disable=SC2086 # three numbers, to be split
            set -- $message$text
            _ab_slot=$1 _ab_started=$2 _ab_warn_after=$3 message=''
            continue
        fi
        # Bash 3.2 gives a time-out the same status as the end of the pipe, but only a time-out takes time.
        if ((SECONDS <= second)); then
            exit
        fi
        message+=$text # the time-out may have cut a line in two
        if [[ -z $_ab_slot ]]; then
            continue
        fi

        _ab_read_clock
        if _ab_warning_is_due; then
            _ab_warn_after=''
        elif [[ -z $_ab_packed && -z $_ab_staged ]]; then
            continue
        elif [[ ! -e $_ab_folder/$((_ab_slot / _ab_shard_size))/$_ab_slot.stop ]] && ! _ab_limit_is_reached; then
            continue
        fi
        kill -URG $$ 2>/dev/null || exit
    done
}

_ab_on_timer() {
    _ab_interrupted=1
    if [[ -z $_ab_pid ]]; then
        return 0
    fi
    _ab_read_clock
    if _ab_warning_is_due; then
        _ab_warn_after=''
        _ab_flag warned
        _ab_note warned
        _ab_signal_program "$_ab_warn_signal"
    fi

    if [[ -z $_ab_packed && -z $_ab_staged ]]; then
        return 0
    elif [[ $_ab_kill_at ]]; then
        if ((_ab_now >= _ab_kill_at)); then
            _ab_signal_all KILL
        fi
    elif [[ -e $_ab_claim.stop ]]; then
        _ab_flag cancelled
        _ab_stop_command
    elif _ab_limit_is_reached; then
        _ab_flag limit
        _ab_stop_command
    fi
}

_ab_stop_command() {
    _ab_kill_at=$((_ab_now + _ab_KILL_AFTER_SECONDS * _ab_SECOND))
    _ab_signal_all TERM
}
