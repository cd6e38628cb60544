# Sees that a job's declared outputs are its own. Each is described before the command and after it, and one
# that has not changed was left by an earlier run. No old file is touched, and no two clocks are compared.
#
# Reads: _ab_outputs, _ab_outputs_file, _ab_cwd, _ab_claim, _ab_staged.
# Sets:  _ab_outputs_before.

# For a file system's clock to move on, so that what the command writes gets another time than the old file.
_ab_TICK_SECONDS=0.02
_ab_COARSE_TICK_SECONDS=1.1

# Lists a path, what it links to, and all that is in it. `-c` gives the time of the last change, which every
# write moves, and which `cp -p`, `tar` and `rsync` cannot set back.
_ab_list_output() { # PATH
    local full_time=--full-time
    if [[ $OSTYPE == darwin* || $OSTYPE == *bsd* ]]; then
        full_time=-T
    fi
    : <"$1" # NFS asks its server again when a file is opened
    ls -dcin "$full_time" -- "$1"
    ls -AHRcin "$full_time" -- "$1"
} 2>/dev/null

# Prints a checksum, or `none` where there is nothing that could be old: no file, or a device.
_ab_describe_output() { # PATH
    if [[ -f $1 || -d $1 ]]; then
        # Keep only lines with a time. A folder's total of blocks can change by itself, as on ZFS.
        _ab_list_output "$1" | cut -s -d : -f 1- | cksum
    else
        echo none
    fi
}

# Before the command. A job that carries on from a checkpoint keeps what its first run saw, in a file.
_ab_remember_outputs() {
    local path line pause=''
    _ab_outputs_before=()
    if [[ -s $_ab_outputs_file ]]; then
        while IFS='' read -r line; do
            _ab_outputs_before+=("$line")
        done <"$_ab_outputs_file"
    fi
    if ((${#_ab_outputs_before[@]} != ${#_ab_outputs[@]})); then
        _ab_outputs_before=()
        for path in "${_ab_outputs[@]}"; do
            path=$_ab_cwd/$path line=none
            if [[ -e $path ]]; then
                _ab_capture line _ab_describe_output "$path"
                pause=${pause:-$_ab_TICK_SECONDS}
                _ab_has_fine_times "$path" || pause=$_ab_COARSE_TICK_SECONDS
            fi
            _ab_outputs_before+=("$line")
        done
        if [[ $_ab_outputs_file ]]; then
            printf '%s\n' "${_ab_outputs_before[@]}" >"$_ab_outputs_file"
        fi
    fi
    if [[ $pause ]]; then
        sleep "$pause"
    fi
}

# Some file systems, such as Lustre, keep only whole seconds.
_ab_has_fine_times() { # PATH
    local listing
    _ab_capture listing ls -Hdcn --full-time -- "$1" 2>/dev/null
    [[ $listing =~ :[0-9][0-9]\.0*[1-9] ]]
}

# A description that a signal cut short is empty, and proves nothing.
_ab_output_is_new() { # NUMBER PATH
    local before=${_ab_outputs_before[$1]} now
    if [[ $before == none ]]; then
        return 0
    fi
    _ab_capture now _ab_describe_output "$2"
    [[ $before && $now && $now != "$before" ]]
}

# Fails if an output is missing or old. Where files are staged, it copies output N to CLAIM.N, to travel back.
_ab_collect_outputs() {
    local number path status=0
    for ((number = 0; number < ${#_ab_outputs[@]}; number++)); do
        path=$_ab_cwd/${_ab_outputs[number]}
        if [[ -e $path ]]; then
            if ! _ab_output_is_new "$number" "$path"; then
                _ab_note "stale=$number"
            elif [[ -z $_ab_staged ]] || cp -RLp -- "$path" "$_ab_claim.$number"; then
                continue
            fi
        fi
        _ab_note "output=$number"
        status=1
    done
    return "$status"
}
