# Tells the time, and whether the running job has reached a deadline. Times are in microseconds.
#
# Reads: _ab_started, _ab_suspended, _ab_time_limit, _ab_warn_after.
# Sets:  _ab_now.

_ab_SECOND=1000000

if [[ ${EPOCHREALTIME-} ]]; then
    # Bash 5 has seconds with six decimals, after the locale's decimal sign.
    _ab_read_clock() { _ab_now=${EPOCHREALTIME/[.,]/}; }
else
    # A signal to the whole job reaches date too. So it ignores them, and runs again if one came first.
    _ab_print_time() {
        trap '' TERM INT HUP USR1 USR2
        date +%s%N
        (($? >= _ab_SIGNAL_CODE_BASE)) || echo .
    }
    _ab_read_clock() {
        local text=''
        until [[ $text == *. ]]; do
            _ab_capture text _ab_print_time
        done
        # Keep ten digits of seconds and six of a fraction. BSD's date has no %N, and prints an N.
        text=${text//[!0-9]/}000000
        _ab_now=${text:0:16}
    }
fi

# Time that the job spent suspended does not count. The clock is read once a second, so this rounds to the
# nearest reading.
_ab_warning_is_due() {
    [[ $_ab_warn_after ]] &&
        ((_ab_now - _ab_started >= (_ab_warn_after + _ab_suspended) * _ab_SECOND - _ab_SECOND / 2))
}

_ab_limit_is_reached() {
    [[ $_ab_time_limit ]] && ((_ab_now - _ab_started >= (_ab_time_limit + _ab_suspended) * _ab_SECOND))
}

# The same, for the script itself: it first asks the timer, which may know of a suspension that has just ended.
_ab_job_is_late() {
    _ab_limit_is_reached && _ab_ask_timer && _ab_limit_is_reached
}
