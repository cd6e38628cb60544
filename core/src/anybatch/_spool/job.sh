# Runs one element of a batch: claims each of its jobs, runs it, and records how it ended.
#
# For bash and coreutils. script.py puts the batch's settings and _ab_environment before this text,
# and records.py reads what it writes. Every name starts with _ab_, so that no variable of the user's
# is touched. The command stays in this process group, which is all that some schedulers kill.
#
# Bash copies a function's body at each call, and after a fork every page that it touches costs a fault.
# So what each job runs is short, and what is rare has a function of its own.

if [[ ${EPOCHREALTIME-} ]]; then
    _ab_clock() { _ab_now=${EPOCHREALTIME/[.,]/}; }
else
    _ab_clock() { # BSD's date has no %N
        # A signal to the whole job reaches date too.
        until _ab_now=$(trap '' TERM INT HUP USR1 USR2 && date +%s%N)000000 || (($? < 128)); do :; done
        _ab_now=${_ab_now//[!0-9]/}
        _ab_now=${_ab_now:0:16}
    }
fi

_ab_search_kills() {
    local text='' pattern='oom_kill ([0-9]+)'
    _ab_kills=
    [[ -r $_ab_vmstat ]] && read -r -d '' text <"$_ab_vmstat"
    [[ $text =~ $pattern ]] && _ab_kills=${BASH_REMATCH[0]}
}

# Tries the line that has the count on the submit host first.
_ab_count_kills() {
    _ab_kills=
    mapfile -t -s "$_ab_vmstat_line" -n 1 _ab_kills 2>/dev/null <"$_ab_vmstat"
    [[ $_ab_kills == oom_kill\ * ]] || _ab_search_kills
}

_ab_note() { echo "note $*" >>"$_ab_claim"; }

# Tells waiting clients which claim to read. Only a hint: they also look for themselves.
_ab_ring() { [[ -z $_ab_bell ]] || echo "$_ab_token $_ab_slot" 2>/dev/null >>"$_ab_bell"; }

_ab_warning_due() { [[ $_ab_warn ]] && ((_ab_now - _ab_began >= _ab_warn * 1000000 - 500000)); }
_ab_limit_due() { [[ $_ab_time ]] && ((_ab_now - _ab_began >= _ab_time * 1000000)); }

# In the canary, which hears of each job's start. It ticks only when there is something to do, since a
# trap that comes just as the command ends can cost its exit status.
_ab_keep_time() {
    local IFS=' ' second line heard=''
    while :; do
        second=$SECONDS line=''
        if IFS='' read -r -t 1 line; then
            set -- $heard$line
            _ab_slot=$1 _ab_began=$2 _ab_warn=$3 heard=''
            continue
        fi
        ((SECONDS > second)) || exit # the script has ended
        heard+=$line
        [[ $_ab_slot ]] || continue
        _ab_clock
        if _ab_warning_due; then
            _ab_warn=''
        elif [[ -z $_ab_packed$_ab_carried ]]; then
            continue
        elif [[ ! -e $_ab_folder/$((_ab_slot / 1000))/$_ab_slot.stop ]] && ! _ab_limit_due; then
            continue
        fi
        kill -URG $$ 2>/dev/null || exit
    done
}

# An idle child that dies of any signal sent to the whole job. So we know whether the command has that
# signal already: a second TERM would cut its clean-up short. With deadlines to keep, it also ticks.
_ab_start_canary() {
    if [[ $_ab_ticks ]]; then exec 9> >(_ab_keep_time); else exec 9> >(TMOUT=0 read -r); fi
    _ab_canary=$!
}

# Lists the command's processes in _ab_tree, parents first. The caller makes the arrays local, because
# a trap may list the tree again between any two commands.
_ab_list_tree() {
    local file line pid parent i children=()
    if [[ -r /proc/$$/stat ]]; then
        for file in /proc/[0-9]*/stat; do
            read -r line 2>/dev/null <"$file" || continue
            ((${#line} > 64)) || continue # cut short by a line break in some process's name
            pid=${line%% *}
            set -- ${line##*) }
            line=${line#*(}
            children[$2]+=" $pid" _ab_parent[pid]=$2 _ab_program[pid]=${line%)*}
            _ab_ignored[pid]=${31} _ab_caught[pid]=${32}
        done
    else
        while read -r pid parent; do children[parent]+=" $pid"; done < <(ps -A -o pid= -o ppid=)
    fi
    children[0]='' # an empty subscript means 0, and every process descends from 0
    if [[ $_ab_packed ]]; then _ab_tree=("$_ab_pid"); else _ab_tree=(${children[_ab_pid]}); fi
    for ((i = 0; i < ${#_ab_tree[@]}; i++)); do _ab_tree+=(${children[_ab_tree[i]]}); done
}

_ab_signal_all() {
    local _ab_tree=() _ab_parent=() _ab_program=() _ab_ignored=() _ab_caught=()
    _ab_list_tree
    kill -s "$1" "${_ab_tree[@]}" 2>/dev/null
}

# Signals the program, and spares the `tee` beside it: if any process handles the signal, only those
# get it. A shell runs its trap only once its foreground child has ended, so that child gets it too.
_ab_signal_program() {
    local pid parent bit=$((1 << ($(kill -l "$1") - 1))) handlers=()
    local _ab_tree=() _ab_parent=() _ab_program=() _ab_ignored=() _ab_caught=()
    _ab_list_tree
    local root=${_ab_tree[0]:-0} targets=("${_ab_tree[@]:0:1}")
    for pid in "${_ab_tree[@]}"; do
        # The command's own shell has a trap of ours for every signal.
        [[ $pid == "$root" && $_ab_shell && ${_ab_program[pid]} == bash ]] && continue
        ((_ab_caught[pid] & bit)) && handlers[pid]=1
    done
    for pid in "${_ab_tree[@]:1}"; do
        parent=${_ab_parent[pid]:-0}
        if [[ ${handlers[pid]} ]]; then
            targets+=("$pid")
        elif ((_ab_ignored[pid] & 2 & ~_ab_ignored[root])); then
            continue # a shell starts its background jobs with INT ignored
        elif ((${#handlers[@]} == 0)) || [[ ${handlers[parent]} && ${_ab_program[parent]} == *sh ]]; then
            targets+=("$pid")
        fi
    done
    kill -s "$1" "${targets[@]}" 2>/dev/null
}

# Gives the command a signal that the script got, unless the whole job got it.
_ab_pass_on() { # stop=NAME|signal=NAME
    sleep 0.2
    if ! kill -0 "$_ab_canary" 2>/dev/null; then
        _ab_start_canary
    elif ! kill -0 "$_ab_pid" 2>/dev/null; then
        return 0
    elif [[ $1 == stop=* ]]; then
        _ab_signal_all "${1#*=}"
    else
        _ab_signal_program "${1#*=}"
    fi
}

# Bash runs a trap inside another. So the inner one only joins the queue in _ab_owed, once for each
# signal, and the outer one works through it for as long as the command lives.
_ab_on_signal() { # stop=NAME|signal=NAME
    local earlier=$_ab_owed
    _ab_woke=1 _ab_signalled=1 _ab_flags="${_ab_flags/ $1/} $1"
    [[ $1 != stop=* ]] || _ab_stop=${1#*=}
    [[ $_ab_pid && $earlier != *"$1 "* ]] || return 0
    _ab_owed+="$1 "
    [[ -z $earlier ]] || return 0
    while [[ $_ab_owed ]] && kill -0 "$_ab_pid" 2>/dev/null; do
        _ab_pass_on "${_ab_owed%% *}"
        _ab_owed=${_ab_owed#* }
    done
    _ab_owed=''
}

_ab_on_tick() {
    _ab_woke=1
    [[ $_ab_pid ]] || return 0
    _ab_clock
    if _ab_warning_due; then
        _ab_warn='' _ab_flags+=" warned"
        _ab_note warned
        _ab_signal_program "$_ab_warn_signal"
    fi
    # In a pack the scheduler knows nothing of this job, so its limit and its cancel are ours to enforce.
    # So is the limit where files are carried, or they would not come back.
    [[ $_ab_packed$_ab_carried ]] || return 0
    if [[ $_ab_kill_at ]]; then
        ((_ab_now < _ab_kill_at)) || _ab_signal_all KILL
        return 0
    elif [[ -e $_ab_claim.stop ]]; then
        _ab_flags+=" cancelled"
    elif _ab_limit_due; then
        _ab_flags+=" limit"
    else
        return 0
    fi
    _ab_kill_at=$((_ab_now + 5000000))
    _ab_signal_all TERM
}

# The scheduler is trusted with order alone, so look at how the parents ended.
_ab_parents_allow() {
    local parent text
    for parent in "${_ab_parents[@]}"; do
        text=
        read -r -d '' text 2>/dev/null <"${parent#*:}"
        [[ $text == *" ok ."* || ($parent == any:* && $text == start\ *) ]] || return 1
    done
}

_ab_fail() { # CODE NOTE
    _ab_note "$2"
    exit "$1"
}

# For a job that names files: makes the folders of its streams, and keeps an earlier attempt's.
_ab_prepare() { # CWD STDIN STDOUT STDERR
    local path
    [[ -z $_ab_carried ]] || mkdir -p -- "$1"
    [[ -d $1 ]] || _ab_fail 1 cwd
    for path in "$3" "$4"; do
        [[ -z $path || -d ${path%/*}/ ]] || mkdir -p -- "${path%/*}"
        if [[ $_ab_keep && -z $_ab_again && -f $path && $path != /dev/* ]]; then mv -f -- "$path" "$path$_ab_keep"; fi
    done
    for ((path = 0; path < ${#_ab_inputs[@]}; path++)); do
        [[ -e $1/${_ab_inputs[path]} ]] || _ab_fail 1 "input=$path"
    done
    [[ -z $_ab_program_copy ]] || chmod +x -- "$_ab_program_copy"
}

# The slow way, which appends after a restart and says which stream is at fault.
_ab_open_streams() { # STDIN STDOUT STDERR
    if [[ $_ab_again ]]; then exec >>"$2"; else exec >"$2"; fi || _ab_fail 1 stdout
    if [[ -z $3 ]]; then exec 2>&1; elif [[ $_ab_again ]]; then exec 2>>"$3"; else exec 2>"$3"; fi ||
        _ab_fail 1 stderr
    exec <"$1" || _ab_fail 1 stdin
}

_ab_exec_shell() { # TEXT
    [[ $_ab_shell == input ]] || exec "$BASH" -o pipefail -c "$1" bash "$_ab_claim"
    # Too long for an argument, or not for other users' eyes.
    exec "$BASH" -o pipefail -c 'eval "$(</dev/fd/8)" 8<&-' bash "$_ab_claim" 8<<<"$1"
}

_ab_exec_missing() { # WORD...
    [[ -z $_ab_program_copy ]] || exec -- "$_ab_program_copy" "${@:2}"
    if [[ $1 == */* && -e $1 ]]; then
        printf '%s: not an executable file\n' "$1" >&2
        _ab_fail 126 mode
    fi
    printf '%s: command not found\n' "$1" >&2
    _ab_fail 127 program
}

# In a subshell, which becomes the command.
_ab_become() { # CWD STDIN STDOUT STDERR WORD...
    trap - INT QUIT
    [[ -z $_ab_special ]] || _ab_prepare "$1" "$2" "$3" "$4"
    cd -- "$1" || _ab_fail 1 cwd
    [[ -z $_ab_special$_ab_again ]] && exec <"$2" >"$3" 2>"$4" || _ab_open_streams "$2" "$3" "$4"
    exec 9>&-
    shift 4
    _ab_environment
    export "${_ab_env[@]}" ANYBATCH_JOB_ID="$_ab_id" ANYBATCH_INDEX="$_ab_index" ANYBATCH_ATTEMPT="$_ab_attempt"
    [[ -z $_ab_shell ]] || _ab_exec_shell "$1"
    [[ $1 == */* && -x $1 && ! -d $1 ]] || type -P -- "$1" >/dev/null || _ab_exec_missing "$@"
    exec -- "$@"
}

# Bash loses a child's status if a trap interrupts `wait` just as that child ends, which a signal to the
# whole job makes likely. A foreground child's status is safe, so this subshell keeps a copy.
_ab_shepherd() {
    trap '_ab_woke=1' HUP INT QUIT TERM XCPU ABRT USR1 USR2 ALRM CONT
    (_ab_become "$@")
    _ab_code=$?
    [[ -z $_ab_woke ]] || _ab_note "code=$_ab_code"
    exit "$_ab_code"
} 2>/dev/null

# A code above 128 may only mean that a signal cut the wait short, whether or not bash then ran its trap.
_ab_wait_again() {
    local again text='' lost=''
    while ((_ab_code > 128)); do
        if kill -0 "$_ab_pid"; then
            [[ $_ab_packed ]] || kill -CONT "$_ab_pid" # has the shepherd keep its copy
        elif [[ -z $_ab_woke ]]; then
            break
        elif [[ $'\n'$(jobs -rp)$'\n' == *$'\n'$_ab_pid$'\n'* ]]; then
            lost=1 # and another wait would never return
            break
        fi
        _ab_woke='' lost=1
        wait "$_ab_pid"
        again=$?
        ((again == 127)) || _ab_code=$again lost=''
    done
    read -r -d '' text <"$_ab_claim"
    if [[ ${text##*start } =~ note\ code=([0-9]+) ]]; then
        _ab_code=${BASH_REMATCH[1]}
    elif [[ $lost ]]; then
        _ab_flags+=" unsure"
    fi
} 2>/dev/null

_ab_check_outputs() { # CWD
    local i
    for ((i = 0; i < ${#_ab_outputs[@]}; i++)); do
        if [[ ! -e $1/${_ab_outputs[i]} ]]; then
            _ab_note "output=$i"
            _ab_incomplete=1
        elif [[ $_ab_carried ]]; then
            cp -RLp -- "$1/${_ab_outputs[i]}" "$_ab_claim.$i" || { _ab_note "output=$i" && _ab_incomplete=1; }
        fi
    done
}

# Takes the claim with one exclusive create. Fails if this job must not run here.
_ab_take_claim() { # LINE
    set -C
    { echo "$1" && times; } 2>/dev/null >"$_ab_claim" && set +C || _ab_claim_is_taken "$1"
}

_ab_claim_is_taken() { # LINE
    local text=''
    set +C
    [[ -L $_ab_claim ]] && return 1 # a client took it back
    read -r -d '' text 2>/dev/null <"$_ab_claim"
    if [[ -z $text ]]; then
        echo "anybatch: cannot write $_ab_claim on $_ab_host: is the spool full, read-only or gone?" >&2
        exit 1
    fi
    [[ $text == start\ * && $text != *" ok ."* && $text != *" plain ."* && $text != *" more ."* ]] || return 1
    if [[ $_ab_restartable && $1 != aside ]]; then
        _ab_again=1
        { echo "$1" && times; } >>"$_ab_claim"
    else
        _ab_note restart
        _ab_ring
        return 1
    fi
}

# Whether to leave this job to the client.
_ab_steps_aside() {
    # Start nothing that the pack's own limit could cut short.
    if [[ $_ab_ran && $_ab_pack_time ]] && ((_ab_now + _ab_time * 1000000 > _ab_pack_ends)); then _ab_leave=1; fi
    [[ $_ab_leave ]] || ! _ab_parents_allow || return 1
    _ab_take_claim aside && _ab_ring
    return 0
}

# Sets the flags of a record that may be more than a plain success.
_ab_judge() { # CWD
    if [[ -z $_ab_before || -z $_ab_kills ]]; then
        _ab_flags+=" blind"
    elif [[ $_ab_before != "$_ab_kills" ]]; then
        # The scheduler's word on this must concern this job alone, so the pack ends here.
        _ab_flags+=" oom" _ab_leave=1
    fi
    ! _ab_limit_due || _ab_flags+=" late"
    [[ -z $_ab_nodes ]] || _ab_flags+=" nodes"
    _ab_incomplete=''
    _ab_check_outputs "$1"
    # The command may have ended of a signal that has yet to reach this script.
    [[ -z $_ab_delay || $_ab_flags ]] || sleep "$_ab_delay"
    [[ -z $_ab_more || $_ab_stop$_ab_kill_at ]] || ((_ab_code != 130 && _ab_code != 143)) || sleep 0.5
    if [[ -z $_ab_flags ]] && ((_ab_code < 128)); then
        if ((_ab_code == 0)) && [[ -z $_ab_incomplete ]]; then _ab_flags=" ok"; else _ab_flags=" plain"; fi
    elif [[ $_ab_more && -z $_ab_stop$_ab_leave ]]; then
        _ab_flags+=" more"
    fi
}

_ab_reset() { _ab_special='' _ab_env=() _ab_parents=() _ab_inputs=() _ab_outputs=() _ab_warn='' _ab_keep='' _ab_program_copy=''; }

# A batch's part files call this for each job. Around a job that sets any of _ab_reset's values, they
# set _ab_special and then call _ab_reset.
_ab_job() { # SLOT ID INDEX ATTEMPT CWD STDIN STDOUT STDERR WORD...
    _ab_clock
    _ab_slot=$1 _ab_id=$2 _ab_index=$3 _ab_attempt=$4 _ab_claim=${_ab_carried:-$_ab_folder/$(($1 / 1000))}/$1 \
        _ab_began=$_ab_now _ab_before=$_ab_kills _ab_flags='' _ab_kill_at='' _ab_again='' _ab_woke=''
    shift 4
    [[ $_ab_stop ]] || { [[ $_ab_special$_ab_leave$_ab_pack_time ]] && _ab_steps_aside; } && return
    _ab_take_claim "start $_ab_began $_ab_host" || return
    _ab_ring
    [[ -z $_ab_signalled ]] || kill -0 "$_ab_canary" 2>/dev/null || _ab_start_canary
    [[ -z $_ab_ticks ]] || echo "$_ab_slot $_ab_began $_ab_warn" >&9
    "$_ab_child" "$@" &
    _ab_pid=$! _ab_ran=1
    [[ -z $_ab_stop ]] || { sleep 0.2 && _ab_signal_all "$_ab_stop"; }
    wait "$_ab_pid" 2>/dev/null
    _ab_code=$?
    ((_ab_code <= 128)) || _ab_wait_again
    _ab_pid=''
    _ab_clock
    _ab_count_kills
    if [[ $_ab_code$_ab_flags$_ab_special$_ab_time$_ab_nodes$_ab_delay == 0 && $_ab_kills == "${_ab_before:-?}" ]]; then
        _ab_flags=" ok"
    else
        _ab_judge "$1"
    fi
    { times && echo "end $_ab_code $_ab_now$_ab_flags ."; } >>"$_ab_claim"
    _ab_ring
}

[[ ${LC_ALL+set} ]] || LC_ALL=C # not exported: it spares bash from loading each job's LANG
_ab_slot='' _ab_pid='' _ab_stop='' _ab_flags='' _ab_leave='' _ab_ran='' _ab_code=0 _ab_child=_ab_shepherd
_ab_owed='' _ab_signalled=''
[[ -z $_ab_packed ]] || _ab_child=_ab_become # a pack saves the fork
export ANYBATCH_CPUS="$_ab_cpus" ANYBATCH_HOSTS="$_ab_hosts"
_ab_start_canary
for _ab_name in TERM INT HUP QUIT XCPU ABRT; do trap "_ab_on_signal stop=$_ab_name" "$_ab_name"; done
for _ab_name in USR1 USR2 ALRM; do trap "_ab_on_signal signal=$_ab_name" "$_ab_name"; done
# CONT comes before TERM on some schedulers, and so before the command can have ended. A pack starts
# nothing after it, so that the scheduler's word concerns the job that was running.
trap '_ab_woke=1 _ab_flags="${_ab_flags/ continued/} continued" _ab_leave=1' CONT
trap _ab_on_tick URG
trap : PIPE # a canary may be dead
_ab_reset
_ab_count_kills
_ab_clock
_ab_pack_ends=$((_ab_now + ${_ab_pack_time:-0} * 1000000))
source "$_ab_part" || exit 1
# Schedulers give higher codes a meaning of their own.
[[ $_ab_ran || -z $_ab_stop ]] && ((_ab_code < 64)) && exit "$_ab_code"
exit 1
