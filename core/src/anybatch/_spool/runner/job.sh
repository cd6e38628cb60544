# One job from start to end: takes its claim, starts its command, waits, and writes the `end` line.
#
# This is the hot path, with _ab_exec_command and the few functions that both always call. Bash copies a
# function's body at each call, and after a fork every page that it touches costs a fault. So what each job
# runs is short, and what is rare has a function of its own.
#
# Reads: JobInputs, JobOptions, and the element's state in main.sh.
# Sets:  the job's state below, and _ab_ran_a_job.

_ab_claim=''            # the path of its claim
_ab_started=''          # when it started
_ab_restarted=''        # the scheduler restarted it, so its streams are appended to
_ab_pid=''              # the script's child, while that runs
_ab_child=''            # the same, also once it has ended
_ab_interrupted=''      # a trap has run, and may have cut `wait` short
_ab_kill_at=''          # once the script has sent it TERM: when to send KILL
_ab_oom_kills_before='' # the node's count at its start
_ab_suspended=0         # for how many seconds it has been suspended, as far as is known
_ab_unfinished=''       # the name of a process that its command left at work
_ab_code=0              # its command's exit code
_ab_flags=''            # for its `end` line

_ab_reset_options() {
    _ab_has_options='' _ab_env=() _ab_parents=() _ab_earlier_claims=() _ab_inputs=() _ab_outputs=()
    _ab_warn_after='' _ab_warn_signal='' _ab_earlier_suffix='' _ab_program_copy='' _ab_outputs_file=''
    _ab_script='' _ab_script_copy='' _ab_script_in_pieces='' _ab_stand_in_words=()
    _ab_job_number='' _ab_id_variable='' _ab_script_variables=() _ab_named_stdout='' _ab_named_stderr=''
    _ab_appends='' _ab_script_ranks='' _ab_script_rank_cpus='' _ab_script_slots_command='' _ab_host_files=''
}

# Where files are staged, only the node knows the folder that they are in.
_ab_resolve_staged_paths() {
    local name
    for name in _ab_cwd _ab_stdin _ab_stdout _ab_stderr _ab_program_copy _ab_script_copy; do
        if [[ ${!name} && ${!name} != /* ]]; then
            printf -v "$name" '%s/%s' "$PWD" "${!name}"
        fi
    done
    _ab_claim=$PWD/out.$_ab_element/$_ab_slot
    _ab_has_options=1 # its folders have yet to be made
}

# A part file calls this for each job. Arguments cost less than an assignment for each input there would.
_ab_run_job() { # JobInputs... WORD...
    _ab_slot=$1 _ab_id=$2 _ab_index=$3 _ab_attempt=$4 _ab_cwd=$5 \
        _ab_stdin=$6 _ab_stdout=$7 _ab_stderr=$8 _ab_shell=$9 _ab_has_next=${10}
    shift 10
    _ab_read_clock
    _ab_claim=$_ab_folder/$((_ab_slot / _ab_shard_size))/$_ab_slot \
        _ab_started=$_ab_now _ab_oom_kills_before=$_ab_oom_kills \
        _ab_flags='' _ab_kill_at='' _ab_restarted='' _ab_interrupted='' _ab_suspended=0 _ab_unfinished='' _ab_record=''
    [[ -z $_ab_staged ]] || _ab_resolve_staged_paths

    [[ -z $_ab_stop_signal ]] || return 0
    # Hot path: joined, these are empty only if each is, and then _ab_must_defer can find no reason.
    if [[ $_ab_has_options$_ab_defer_rest$_ab_pack_time_limit ]] && _ab_must_defer; then
        _ab_defer
        return 0
    fi
    _ab_take_claim "start $_ab_started $_ab_host" || return 0
    _ab_append_event

    if ((${#_ab_outputs[@]})); then
        _ab_remember_outputs
    fi
    if [[ $_ab_got_signal ]] && ! _ab_is_alive "$_ab_signal_probe"; then
        _ab_start_signal_probe
    fi
    if [[ $_ab_has_deadlines ]]; then
        echo "$_ab_slot $_ab_started $_ab_warn_after" >&9 # to _ab_run_timer
    fi
    "$_ab_child_function" "$@" &
    _ab_pid=$! _ab_child=$! _ab_ran_a_job=1
    if [[ $_ab_stop_signal ]]; then # it came while there was no command to forward it to
        sleep "$_ab_SETTLE_SECONDS" && _ab_signal_all "$_ab_stop_signal"
    fi
    wait "$_ab_pid" 2>/dev/null
    _ab_code=$?
    ((_ab_code <= _ab_SIGNAL_CODE_BASE)) || _ab_wait_again
    _ab_pid=''

    _ab_read_clock
    [[ -z $_ab_shell ]] || _ab_check_shell
    [[ $_ab_code$_ab_kill_at != 0 ]] || _ab_check_leftovers
    _ab_count_oom_kills
    # Fast path: the code is 0, there is no flag, unfinished work, option, time limit, second node or signal
    # delay, and the count of OOM kills has not moved. Joined, these give "0" only if the code is 0 and the
    # others are empty. The `?` matches no count, for a node that has none.
    # This must pass only where _ab_choose_flags would also give `ok`.
    if [[ $_ab_code$_ab_flags$_ab_unfinished$_ab_has_options$_ab_time_limit$_ab_multi_node$_ab_signal_delay == 0 &&
        $_ab_oom_kills == "${_ab_oom_kills_before:-?}" ]]; then
        _ab_flags=" ok"
    else
        _ab_choose_flags
    fi
    { times && echo "end $_ab_code $_ab_now$_ab_flags ."; } >>"$_ab_claim"
    _ab_append_event
}
