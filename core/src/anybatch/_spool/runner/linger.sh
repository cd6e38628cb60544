# shellcheck shell=bash
# shellcheck disable=SC2154 # the rest of the runner sets what is read here, and a test checks the names
# Waits for the processes that a command left behind, and tells work from helpers. Few jobs need this, so it
# comes as the text of _ab_linger_code, which leftovers.sh evaluates.
#
# - A daemon, with a session of its own, or a background job of `setup`, is not waited for.
# - A helper ran beside the command for a second or more, or is a loop around `sleep`. It is waited for until
#   it ends, has been idle for 20 s, or is idle near the time limit. The job succeeds.
# - Any other, such as the reader of >(...), is waited for. Idle for 20 s, it is stopped and fails the job.
# - Whatever is still busy after 10 minutes is stopped, and fails the job.
#
# So work that only waits, such as a forgotten `srun ... &` beside another step, passes for a helper. A string
# that ends in `&` and has `setsid` or `while true` is held to these rules too, since it may never end.
#
# Reads: _ab_id, _ab_started, _ab_record, _ab_stderr, _ab_stdout, _ab_stop_signal, _ab_time_limit.
# Sets:  _ab_unfinished, _ab_flags, _ab_now.

# Waiting is counted in looks, and so stands still while the job is suspended.
_ab_LOOK_SECONDS=0.2
_ab_IDLE_LOOKS=100 # 20 s
_ab_MOST_LOOKS=3000 # 10 minutes
_ab_BUSY_WEIGHT=3 # a busy look undoes this many idle ones, so idle means busy less than a quarter of the time
_ab_BUSY_TICKS=2 # of CPU time, between two looks
_ab_BUSY_BYTES=16384 # written between two looks

_ab_TICKS_PER_SECOND=100 # the unit of times in /proc

# Sets `words` to a process's arguments.
_ab_read_arguments() { # PID
    local word
    words=''
    while IFS='' read -r -d '' word; do
        words+="$word "
    done <"/proc/$1/cmdline"
}

# A backend may fork a helper at the top of the script, too shortly before the job to tell by its start.
_ab_is_fork_of_script() { # PID
    local words own
    _ab_read_arguments $$
    own=$words
    _ab_read_arguments "$1"
    [[ $words == "$own" ]]
}

# For a process whose parent is gone. A session may hold other jobs. A process that has cleared its
# environment is known by its process group.
_ab_is_the_jobs() { # PID
    local entry
    while IFS='' read -r -d '' entry; do
        if [[ $entry == ANYBATCH_JOB_ID=* ]]; then
            [[ ${entry#*=} == "$_ab_id" ]]
            return
        fi
    done <"/proc/$1/environ"
    ! _ab_is_fork_of_script "$1" && _ab_read_stat "$1" && ((_ab_stat[_ab_GROUP] == $$)) &&
        _ab_read_stat "${_ab_stat[_ab_PARENT]}" && ((_ab_stat[_ab_GROUP] != _ab_process_group))
} 2>/dev/null

# The functions from here to _ab_wait_for_leftovers share its local variables.

# Fills root_of with each process of the command's, and its topmost ancestor that is left.
_ab_find_leftovers() {
    local folder pid root parent_of=() is_the_jobs=()
    root_of=()
    for folder in /proc/[0-9]*; do
        pid=${folder#/proc/}
        if [[ -O $folder ]] && _ab_shares_session "$pid"; then
            [[ $ended_at ]] || _ab_find_end_in_ticks
            if ((_ab_stat[_ab_START_TIME] >= started_at)); then # else an earlier job of the pack left it
                parent_of[pid]=${_ab_stat[_ab_PARENT]}
            fi
        fi
    done
    for pid in "${!parent_of[@]}"; do
        root=$pid
        while [[ ${parent_of[parent_of[root]]} ]]; do
            root=${parent_of[root]}
        done
        if [[ -z ${is_the_jobs[root]} ]]; then
            _ab_is_the_jobs "$root" && is_the_jobs[root]=1 || is_the_jobs[root]=0
        fi
        if ((is_the_jobs[root])); then
            root_of[pid]=$root
        fi
    done
}

_ab_print_own_start() {
    _ab_read_stat self && echo "${_ab_stat[_ab_START_TIME]}"
}

# The start of a new subshell is the present, on the clock that the starts of processes are given in.
_ab_find_end_in_ticks() {
    local present ended=$_ab_now # the clock was last read as the command ended
    _ab_read_clock
    _ab_capture present _ab_print_own_start
    # On a busy node that was seconds ago, and work that had just begun would pass for a helper.
    ended_at=$((present - (_ab_now - ended) * _ab_TICKS_PER_SECOND / _ab_SECOND))
    _ab_read_clock
    started_at=$((present - (_ab_now - _ab_started) * _ab_TICKS_PER_SECOND / _ab_SECOND - 2))
}

# Sets `busy` if a process has been at work since the last look, and counts each root's calls of `sleep`.
_ab_look_at() { # PID
    local root=${root_of[$1]} key value ticks bytes=0
    _ab_read_stat "$1" || return
    ticks=$((_ab_stat[_ab_USER_TIME] + _ab_stat[_ab_SYSTEM_TIME]))
    while read -r key value; do
        [[ $key != wchar: ]] || bytes=$value
    done <"/proc/$1/io"
    if [[ ${_ab_stat[_ab_STATE]} == [RD] ]] ||
        ((ticks - ticks_of[$1] >= _ab_BUSY_TICKS || bytes - bytes_of[$1] >= _ab_BUSY_BYTES)); then
        busy=1
    fi
    ticks_of[$1]=$ticks bytes_of[$1]=$bytes
    if [[ $_ab_name == sleep && -z ${sleeps_seen[$1]} ]]; then
        sleeps_seen[$1]=1 sleeps_of[root]=$((sleeps_of[root] + 1))
    fi
} 2>/dev/null

# Whether another of the command's processes writes to this one's input.
_ab_is_fed() { # PID
    local pid input=/proc/$1/fd/0
    for pid in "${!root_of[@]}"; do
        if [[ $input -ef /proc/$pid/fd/1 || $input -ef /proc/$pid/fd/2 ]]; then
            return 0
        fi
    done
    return 1
}

# Sets `waited_for` to the name of a process to wait for, and `work` to that of one that is no helper.
_ab_sort_leftovers() {
    local pid
    waited_for='' work='' busy=''
    for pid in "${!root_of[@]}"; do
        [[ $setup_jobs == *,${root_of[pid]},* ]] || _ab_look_at "$pid"
    done
    for pid in "${!root_of[@]}"; do
        if ((root_of[pid] != pid)) || ! _ab_read_stat "$pid"; then
            continue
        elif [[ -p /proc/$pid/fd/0 ]]; then
            # The rest of a pipeline goes with its head. With no writer left, as in >(...), it is finishing.
            _ab_is_fed "$pid" || waited_for=$_ab_name work=$_ab_name
        elif [[ $setup_jobs != *,$pid,* ]]; then
            waited_for=$_ab_name
            if ((_ab_stat[_ab_START_TIME] > ended_at - _ab_TICKS_PER_SECOND && sleeps_of[pid] < 2)); then
                work=$_ab_name # it did not run beside the command, and is no loop around `sleep`
            fi
        fi
    done
}

# A helper must not cost the job its success, so it is not watched into the last tenth of the time limit.
_ab_limit_is_near() {
    [[ $_ab_time_limit ]] || return
    _ab_read_suspended
    ((_ab_now - _ab_started >= _ab_time_limit * _ab_SECOND * 9 / 10 + (_ab_suspended - 1) * _ab_SECOND))
}

_ab_only_helpers_are_left() {
    [[ -z $work ]] && ((idle_looks > 1)) && { ((idle_looks >= _ab_IDLE_LOOKS)) || _ab_limit_is_near; }
}

_ab_wait_for_leftovers() {
    local root_of=() ticks_of=() bytes_of=() sleeps_of=() sleeps_seen=() started_at='' ended_at=''
    local looks idle_looks=0 waited_for work busy setup_jobs
    _ab_find_note reached
    setup_jobs=,$_ab_value,
    for ((looks = 0; ; looks++)); do
        _ab_find_leftovers
        _ab_sort_leftovers
        if [[ -z $waited_for ]]; then # look twice, since one may just have handed over to a child
            _ab_find_leftovers
            _ab_sort_leftovers
        fi
        _ab_read_clock
        if [[ -z $waited_for ]]; then
            return
        elif [[ $busy ]]; then
            idle_looks=$((idle_looks > _ab_BUSY_WEIGHT ? idle_looks - _ab_BUSY_WEIGHT : 0))
        else
            idle_looks=$((idle_looks + 1))
        fi

        if [[ $_ab_stop_signal ]]; then
            break
        elif [[ -e $_ab_claim.stop ]]; then
            _ab_flag cancelled
            break
        elif _ab_only_helpers_are_left; then
            echo "anybatch: the command left $waited_for running. It was idle, so the job ends without it" \
                2>/dev/null >>"${_ab_stderr:-$_ab_stdout}"
            return
        elif [[ $_ab_packed$_ab_staged ]] && _ab_job_is_late; then
            _ab_flag limit
            break
        elif ((idle_looks >= _ab_IDLE_LOOKS || looks >= _ab_MOST_LOOKS)); then
            break
        fi
        sleep "$_ab_LOOK_SECONDS"
    done

    # Stop them, or they would write beside the next attempt. After a stop signal, that is under way.
    _ab_unfinished=${work:-$waited_for}
    _ab_note "unfinished=${_ab_unfinished//[!A-Za-z0-9._-]/_}"
    if [[ -z $_ab_stop_signal ]] || _ab_is_alive "$_ab_signal_probe"; then
        kill -TERM "${!root_of[@]}" 2>/dev/null
    fi
}
