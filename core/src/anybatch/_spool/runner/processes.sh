# Finds the command's processes, and sends them a signal. The command has no process group of its own,
# because the script's is all that some schedulers kill.
#
# Reads: _ab_pid, _ab_packed, _ab_shell, _ab_claim.
# Sets:  nothing that outlasts a call.

_ab_SHORTEST_STAT_LINE=65
_ab_INT_BIT=2 # in a mask of signals, signal N is bit N - 1

# Lists the command's processes in _ab_tree, parents first. On Linux it also fills, by process id,
# _ab_parent_of, _ab_name_of, and the masks _ab_ignored_by and _ab_caught_by.
# The caller makes all five local, because a trap may list the tree again between any two commands.
# shellcheck disable=SC2086,SC2206 # only lists of numbers are split into words
_ab_list_tree() {
    local file line pid parent i children=()
    if [[ -r /proc/$$/stat ]]; then
        for file in /proc/[0-9]*/stat; do
            read -r line 2>/dev/null <"$file" || continue
            if ((${#line} < _ab_SHORTEST_STAT_LINE)); then
                continue # cut short by a line break in that process's name
            fi
            # The line is `PID (NAME) STATE PARENT ...`, and the name may hold anything. See proc(5).
            pid=${line%% *}
            set -- ${line##*) }
            line=${line#*(}
            children[$2]+=" $pid"
            _ab_parent_of[pid]=$2 _ab_name_of[pid]=${line%)*}
            _ab_ignored_by[pid]=${31} _ab_caught_by[pid]=${32}
        done
    else
        while read -r pid parent; do
            children[parent]+=" $pid"
        done < <(ps -A -o pid= -o ppid=)
    fi
    children[0]='' # an empty subscript means 0, and every process descends from 0

    if [[ $_ab_packed ]]; then
        _ab_tree=("$_ab_pid")
    else
        _ab_tree=(${children[_ab_pid]}) # _ab_pid is the status wrapper
    fi
    for ((i = 0; i < ${#_ab_tree[@]}; i++)); do
        _ab_tree+=(${children[_ab_tree[i]]})
    done
}

_ab_signal_all() { # SIGNAL
    local _ab_tree=() _ab_parent_of=() _ab_name_of=() _ab_ignored_by=() _ab_caught_by=()
    _ab_list_tree
    kill -s "$1" "${_ab_tree[@]}" 2>/dev/null
}

# Signals the program, but not the `tee` beside it: if any process handles the signal, only those that do
# get it. The command's first process always gets it.
_ab_signal_program() { # SIGNAL
    local pid parent number handlers=()
    if read -r pid 2>/dev/null <"$_ab_claim.launcher"; then # it hands the signal to each rank, on any node
        kill -s "$1" "$pid" 2>/dev/null
        return
    fi
    _ab_capture number kill -l "$1"
    local bit=$((1 << (number - 1)))
    local _ab_tree=() _ab_parent_of=() _ab_name_of=() _ab_ignored_by=() _ab_caught_by=()
    _ab_list_tree
    local root=${_ab_tree[0]:-0} targets=("${_ab_tree[@]:0:1}")

    for pid in "${_ab_tree[@]}"; do
        if [[ $pid == "$root" && $_ab_shell && ${_ab_name_of[pid]} == bash ]]; then
            continue # the command's own shell, whose traps are ours: see shell/traps.sh
        elif ((_ab_caught_by[pid] & bit)); then
            handlers[pid]=1
        fi
    done

    for pid in "${_ab_tree[@]:1}"; do
        parent=${_ab_parent_of[pid]:-0}
        if [[ ${handlers[pid]} ]]; then
            targets+=("$pid")
        elif ((_ab_ignored_by[pid] & ~_ab_ignored_by[root] & _ab_INT_BIT)); then
            continue # a background job: a shell starts those with INT ignored
        elif ((${#handlers[@]} == 0)); then
            targets+=("$pid")
        elif [[ ${handlers[parent]} && ${_ab_name_of[parent]} == *sh ]]; then
            targets+=("$pid") # a shell runs its trap only once its foreground child has ended
        fi
    done
    kill -s "$1" "${targets[@]}" 2>/dev/null
}
