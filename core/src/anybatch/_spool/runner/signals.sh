# Handles the signals that the script gets: records each, and sees that the command gets it exactly once.
#
# A command that traps TERM and exits with 0 must not get a plain record. Slurm signals children first, so the
# script also heeds the CONT that comes before. Where nothing does, as on PBS Pro, the backend's signal_delay
# narrows that race, and does not close it. Bash runs a trap inside another, so signals are queued.
#
# Reads: _ab_pid, _ab_has_deadlines.
# Sets:  _ab_stop_signal, _ab_defer_rest, _ab_interrupted, _ab_flags; file descriptor 9.

_ab_SETTLE_SECONDS=0.2 # for a signal to reach the other processes, or for a new command to start

_ab_signal_probe=''    # the probe's process id
_ab_got_signal=''      # a signal has come, so the probe may be dead
_ab_pending_signals='' # those to forward, each as its flag and a space

# The probe is an idle child that dies of any signal sent to the whole job. So we know whether the command
# has that signal already: a second TERM would cut its clean-up short.
# It reads a pipe from descriptor 9, so it ends when the script does. To save a process, it is also the timer.
_ab_start_signal_probe() {
    if [[ $_ab_has_deadlines ]]; then
        exec 9> >(_ab_run_timer)
    else
        exec 9> >(TMOUT=0 read -r)
    fi
    _ab_signal_probe=$!
}

_ab_is_alive() { # PID
    kill -0 "$1" 2>/dev/null
}

# Gives the command a signal that the script got, unless the whole job got it.
_ab_forward_signal() { # stop=SIGNAL|signal=SIGNAL
    sleep "$_ab_SETTLE_SECONDS"
    if ! _ab_is_alive "$_ab_signal_probe"; then
        _ab_start_signal_probe
    elif ! _ab_is_alive "$_ab_pid"; then
        return 0
    elif [[ $1 == stop=* ]]; then
        _ab_signal_all "${1#*=}"
    else
        _ab_signal_program "${1#*=}"
    fi
}

# Bash runs a trap inside another. So the inner one only joins the queue in _ab_pending_signals, once for
# each signal, and the outer one works through it for as long as the command lives.
_ab_on_signal() { # stop=SIGNAL|signal=SIGNAL
    local earlier=$_ab_pending_signals
    _ab_interrupted=1 _ab_got_signal=1
    _ab_flag "$1"
    if [[ $1 == stop=* ]]; then
        _ab_stop_signal=${1#*=}
    fi
    if [[ -z $_ab_pid || $earlier == *"$1 "* ]]; then
        return 0 # no command is running, or this signal is in the queue
    fi
    _ab_pending_signals+="$1 "
    if [[ $earlier ]]; then
        return 0 # this is an inner trap
    fi
    while [[ $_ab_pending_signals ]] && _ab_is_alive "$_ab_pid"; do
        _ab_forward_signal "${_ab_pending_signals%% *}"
        _ab_pending_signals=${_ab_pending_signals#* }
    done
    _ab_pending_signals=''
}

# CONT comes before TERM on some schedulers, and so before the command can have ended. A pack starts
# nothing after it, so that what the scheduler reports is about the job that was running.
_ab_on_continue() {
    _ab_interrupted=1 _ab_defer_rest=1
    _ab_flag continued
}

# The status wrapper, in status.sh, must outlive the same signals.
# shellcheck disable=SC2064 # each trap is to hold its signal's name
_ab_set_traps() {
    local name
    for name in TERM INT HUP QUIT XCPU ABRT; do
        trap "_ab_on_signal stop=$name" "$name"
    done
    for name in USR1 USR2 ALRM; do
        trap "_ab_on_signal signal=$name" "$name"
    done
    trap _ab_on_continue CONT
    if [[ $_ab_has_deadlines ]]; then
        trap _ab_on_timer URG
    fi
    trap : PIPE # we may write to a probe that is dead
}
