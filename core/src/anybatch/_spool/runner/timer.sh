# Keeps the deadlines that the scheduler does not: a job's warning, the time limit and the cancel of one
# job of a pack, and the time limit of a staged job, whose files would not come back from a kill.
#
# The signal probe runs _ab_run_timer, which sends URG to the script. Its trap, _ab_on_timer, does the work.
#
# The timer also measures suspensions. No process can see its own STOP, but the timer is stopped with the rest
# of the job, and so finds a gap between two looks at the clock. It tells the script in a note. That time
# counts neither for the script's deadlines nor for a verdict that infers a timeout. A scheduler may count it.
#
# Reads: _ab_pid, _ab_claim, _ab_folder, _ab_shard_size, _ab_packed, _ab_staged, _ab_warn_signal.
# Sets:  _ab_warn_after, _ab_kill_at, _ab_interrupted, _ab_flags, _ab_suspended, _ab_pack_deadline.

_ab_KILL_AFTER_SECONDS=5 # between our TERM and our KILL

# Reads `SLOT STARTED WARN_AFTER` at each job's start, and looks at the clock every second, or when it reads an
# empty line. It sends URG only when something is due, since a trap that comes just as the command ends can
# cost its exit status. A probe that replaces a dead one has inherited the running job's values.
_ab_run_timer() {
    local IFS=' ' second text message='' first_asked=''
    if [[ $_ab_slot ]]; then
        _ab_read_suspended
    fi
    _ab_read_clock
    trap _ab_measure_gap EXIT # a signal that ends the probe may have come during a suspension
    while :; do
        second=$SECONDS text=''
        if IFS='' read -r -t 1 text; then
            # shellcheck disable=SC2086 # three numbers, to be split
            set -- $message$text
            message=''
            if (($#)); then
                _ab_slot=$1 _ab_started=$2 _ab_warn_after=$3 _ab_suspended=0 first_asked=''
                ((_ab_now >= _ab_started)) || _ab_now=$_ab_started # a gap before that is not this job's
                _ab_find_claim
            else
                _ab_measure_gap
            fi
            continue
        fi
        # Bash 3.2 gives a time-out the same status as the end of the pipe, but only a time-out takes time.
        if ((SECONDS <= second)); then
            trap - EXIT
            exit
        fi
        message+=$text # the time-out may have cut a line in two

        _ab_measure_gap
        if [[ -z $_ab_slot ]]; then
            continue
        elif _ab_warning_is_due; then
            _ab_warn_after=''
        elif [[ -z $_ab_packed && -z $_ab_staged ]]; then
            continue
        elif [[ ! -e $_ab_claim.stop ]] && ! _ab_limit_is_reached; then
            continue
        elif [[ -z $first_asked ]]; then
            first_asked=$SECONDS
        elif ((SECONDS < first_asked + _ab_KILL_AFTER_SECONDS)); then
            continue # nothing is due before the KILL, and a late URG could strike the next job as it ends
        fi
        kill -URG $$ 2>/dev/null || exit
    done
}

_ab_find_claim() {
    if [[ $_ab_staged ]]; then
        _ab_claim=$PWD/out.$_ab_element/$_ab_slot
    else
        _ab_claim=$_ab_folder/$((_ab_slot / _ab_shard_size))/$_ab_slot
    fi
}

# Reads the clock. Of the time since the last reading, the timer can have slept through one second.
_ab_measure_gap() {
    local before=$_ab_now seconds
    _ab_read_clock
    seconds=$(((_ab_now - before + _ab_SECOND / 2) / _ab_SECOND - 1))
    if [[ $_ab_slot ]] && ((seconds > 0)); then
        _ab_suspended=$((_ab_suspended + seconds))
        _ab_read_record
        [[ $_ab_record == *" ."* ]] || _ab_note "suspended=$_ab_suspended" # the `end` line stays the last
    fi
}

# Takes in what the timer has noted, and gives the pack that time back.
_ab_read_suspended() {
    local _ab_record _ab_value # a trap may call this while the script is using them
    _ab_read_record
    _ab_find_note suspended
    if ((_ab_value > _ab_suspended)); then
        _ab_pack_deadline=$((_ab_pack_deadline + (_ab_value - _ab_suspended) * _ab_SECOND))
        _ab_suspended=$_ab_value
    fi
}

_ab_ask_timer() {
    if [[ -z $_ab_kill_at ]]; then
        echo 2>/dev/null >&9
        sleep "$_ab_SETTLE_SECONDS"
    fi
    _ab_read_suspended
}

_ab_on_timer() {
    _ab_interrupted=1
    if [[ -z $_ab_pid ]]; then
        return 0
    fi
    _ab_read_suspended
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
