# Tells whether the kernel killed for memory while a job ran, and whether that was somebody else's process.
# The node's count has a cgroup's kills too: in Linux's mm/oom_kill.c, __oom_kill_process counts each before it
# sends the signal. That is tested with a stand-in file only, since the test clusters have no cgroups.
#
# Reads: _ab_vmstat, _ab_vmstat_line, _ab_cgroup_list, _ab_cgroup_root.
# Sets:  _ab_oom_kills, _ab_own_oom_kills.

# Sets _ab_oom_kills to the kernel's line `oom_kill COUNT`, or to nothing if there is none.
_ab_count_oom_kills() {
    local lines=()
    # Hot path: read only the line that has the count on the submit host. If this node's kernel has it
    # elsewhere, or bash is 3.2 and has no mapfile, search the whole file.
    mapfile -t -s "$_ab_vmstat_line" -n 1 lines 2>/dev/null <"$_ab_vmstat"
    _ab_oom_kills=${lines[0]}
    if [[ $_ab_oom_kills != "oom_kill "* ]]; then
        _ab_search_oom_kills "$_ab_vmstat"
        _ab_oom_kills=$_ab_value
    fi
}

# Sets _ab_value to that line of a file, or to nothing.
_ab_search_oom_kills() { # FILE
    local text='' pattern='oom_kill [0-9]+'
    _ab_value=''
    read -r -d '' text 2>/dev/null <"$1"
    if [[ $text =~ $pattern ]]; then
        _ab_value=${BASH_REMATCH[0]}
    fi
}

# Sets _ab_own_oom_kills likewise, for the script's cgroup. The kernel counts a kill in that of its victim.
_ab_count_own_oom_kills() {
    local controllers path file=''
    while IFS=: read -r _ controllers path; do
        if [[ ,$controllers, == *,memory,* ]]; then # version 1
            file=$_ab_cgroup_root/memory$path/memory.oom_control
            break
        elif [[ -z $controllers ]]; then # version 2, where the nearest with the controller counts
            while [[ $path == /* && ! -e $_ab_cgroup_root$path/memory.events ]]; do
                path=${path%/*}
            done
            file=$_ab_cgroup_root$path/memory.events
        fi
    done <"$_ab_cgroup_list"
    _ab_search_oom_kills "$file"
    _ab_own_oom_kills=$_ab_value
} 2>/dev/null

# Once for the element, since a pack starts no job after a kill. If the node has had none, nor has the cgroup.
_ab_start_counting_oom_kills() {
    _ab_count_oom_kills
    _ab_own_oom_kills=$_ab_oom_kills
    [[ $_ab_oom_kills == "oom_kill 0" ]] || _ab_count_own_oom_kills
}

_ab_cgroup_was_spared() {
    local before=$_ab_own_oom_kills
    _ab_count_own_oom_kills
    [[ $before && $before == "$_ab_own_oom_kills" ]]
}
