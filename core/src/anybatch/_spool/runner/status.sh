# Gets the command's true exit code. Bash loses a child's status if a trap interrupts `wait` just as that
# child ends, which a signal to the whole job makes likely.
#
# Reads: _ab_pid, _ab_claim, _ab_packed, _ab_stop_signal.
# Sets:  _ab_code, _ab_interrupted, _ab_flags.
#
# Two functions close with 2>/dev/null, or bash would report a killed child in the scheduler's log.

_ab_NO_SUCH_CHILD=127 # from `wait`

# A subshell between the script and the command. The status of a foreground child is safe, so after any
# signal it keeps a copy in the claim. A pack does without it, to save a fork for each job.
_ab_status_wrapper() { # WORD...
    trap '_ab_interrupted=1' USR1 USR2 ALRM CONT
    trap '_ab_interrupted=1 _ab_stop_signal=TERM' HUP INT QUIT TERM XCPU ABRT
    (
        # A stop to the whole job is not forwarded, so one that came before this fork would miss the command.
        [[ -z $_ab_stop_signal ]] || exit "$_ab_KILLED_BY_TERM"
        _ab_exec_command "$@"
    )
    _ab_code=$?
    if [[ $_ab_interrupted ]]; then
        _ab_note "code=$_ab_code"
    fi
    exit "$_ab_code"
} 2>/dev/null

_ab_counts_as_running() {
    local pids newline=$'\n'
    _ab_capture pids jobs -rp
    [[ $newline$pids$newline == *$newline$_ab_pid$newline* ]]
}

# For a code above 128, which may only mean that a signal cut the wait short, whether or not bash then ran
# its trap. Waits until the child has really ended.
_ab_wait_again() {
    local status text='' lost=''
    while ((_ab_code > _ab_SIGNAL_CODE_BASE)); do
        if kill -0 "$_ab_pid"; then
            if [[ -z $_ab_packed ]]; then
                kill -CONT "$_ab_pid" # a harmless signal, which makes the wrapper keep its copy
            fi
        elif [[ -z $_ab_interrupted ]]; then
            break # no trap ran, so the code is the child's own
        elif _ab_counts_as_running; then
            lost=1 # bash takes the dead child for running, so another wait would never return
            break
        fi
        _ab_interrupted='' lost=1
        wait "$_ab_pid"
        status=$?
        if ((status != _ab_NO_SUCH_CHILD)); then
            _ab_code=$status lost=''
        fi
    done

    # Prefer the wrapper's copy, if it wrote one since the latest `start` line.
    read -r -d '' text <"$_ab_claim"
    if [[ ${text##*start } =~ note\ code=([0-9]+) ]]; then
        _ab_code=${BASH_REMATCH[1]}
    elif [[ $lost ]]; then
        _ab_flag unsure
    fi
} 2>/dev/null
