# shellcheck shell=bash
# Gives a script with directives its scheduler's variables and output files. ../scripts/setting.py has filled
# in all that the client knows. ../script.py puts this before main.sh, for a batch in which some job has a script.
#
# Reads: JobInputs, the element's hosts, and the options below.
# Sets:  in the subshell that becomes the command, _ab_command_steps, _ab_restarted and _ab_script_changed.

declare _ab_cwd _ab_stdout _ab_stderr _ab_host _ab_hosts _ab_staged _ab_earlier_suffix _ab_restarted
declare _ab_job_number _ab_id_variable _ab_named_stdout _ab_named_stderr _ab_appends
declare _ab_script_ranks _ab_script_rank_cpus _ab_script_slots_command _ab_host_files
declare -a _ab_script_variables _ab_command_steps

_ab_MARK=$'\x1f'
_ab_filled=''

_ab_prepare_directives() {
    _ab_script_changed=1 # it may be neither executable nor clean, so its copy runs
    [[ -z $_ab_appends ]] || _ab_restarted=1 # which keeps the streams, and appends to them
    [[ -z $_ab_named_stdout ]] || _ab_link_stream "$_ab_named_stdout" "$_ab_stdout" || _ab_fail 1 stdout
    [[ -z $_ab_named_stderr ]] || _ab_link_stream "$_ab_named_stderr" "$_ab_stderr" || _ab_fail 1 stderr
    local number
    for number in "${!_ab_script_variables[@]}"; do
        _ab_fill_in "${_ab_script_variables[number]}"
        _ab_script_variables[number]=$_ab_filled
    done
    _ab_command_steps+=(_ab_set_script_variables)
}

# The client looks for the stream in the spool, and finds the way from there.
_ab_link_stream() { # TEMPLATE LINK
    _ab_fill_in "$1"
    [[ $_ab_filled == /* ]] || _ab_filled=$_ab_cwd/$_ab_filled
    mkdir -p -- "${_ab_filled%/*}/" "${2%/*}"
    _ab_keep_earlier_stream "$_ab_filled"
    ln -sfn -- "$_ab_filled" "$2"
}

# It has no local variables, since one would hide a variable of the job's with the same name.
_ab_set_script_variables() {
    for _ab_filled in "${_ab_script_variables[@]}"; do
        if [[ $_ab_filled == *=* ]]; then
            export "${_ab_filled?}"
        else
            unset -v "$_ab_filled"
        fi
    done
}

# Replaces each NAME:WIDTH between two marks, and leaves the result in _ab_filled.
_ab_fill_in() { # TEMPLATE
    local rest=$1 placeholder value
    _ab_filled=''
    while [[ $rest == *"$_ab_MARK"* ]]; do
        _ab_filled+=${rest%%"$_ab_MARK"*} rest=${rest#*"$_ab_MARK"}
        placeholder=${rest%%"$_ab_MARK"*} rest=${rest#*"$_ab_MARK"}
        value=$(_ab_node_value "${placeholder%:*}")
        [[ $placeholder == *: || $value == *[!0-9]* ]] || printf -v value "%${placeholder#*:}d" "$value"
        _ab_filled+=$value
    done
    _ab_filled+=$rest
}

_ab_node_value() { # NAME
    local hosts lines
    read -r -a hosts <<<"$_ab_hosts"
    case $1 in
    job_id) _ab_print_job_number ;;
    host) echo "$_ab_host" ;;
    hosts) echo "${_ab_hosts// /,}" ;;
    nodes) echo "${#hosts[@]}" ;;
    ranks_here) _ab_print_shares 1 | { read -r _ lines && echo "$lines"; } ;;
    cpus) _ab_print_shares "$_ab_script_rank_cpus" | { read -r _ lines && echo "$lines"; } ;;
    rank_hosts) lines=$(_ab_print_rank_hosts) && echo "${lines//$'\n'/ }" ;;
    host_counts) lines=$(_ab_print_shares "$_ab_script_rank_cpus") && echo "${lines//$'\n'/ }" ;;
    host_file) _ab_write_host_file hosts _ab_print_rank_hosts ;;
    host_count_file) _ab_write_host_file counts _ab_print_shares "$_ab_script_rank_cpus" ;;
    esac
}

# The scheduler's own number, where it is this job's alone.
_ab_print_job_number() {
    local id=''
    [[ -z $_ab_id_variable ]] || id=${!_ab_id_variable}
    id=${id%%.*} # the server's name
    [[ $id && $id != *[!0-9]* ]] || id=$_ab_job_number
    echo "$id"
}

# A line for each rank, with its node. The scheduler's slots say where it has put ranks that it was to place.
_ab_print_rank_hosts() {
    local slots rank
    read -r -a slots <<<"$_ab_hosts"
    if [[ $_ab_script_slots_command ]] && ((${#slots[@]} > 1)); then
        read -r -d '' -a slots < <(eval "$_ab_script_slots_command")
    fi
    for ((rank = 0; rank < _ab_script_ranks; rank++)); do
        echo "${slots[rank * ${#slots[@]} / _ab_script_ranks]:-$_ab_host}"
    done
}

# A line for each node, with its ranks times FACTOR.
_ab_print_shares() { # FACTOR
    local count host
    _ab_print_rank_hosts | uniq -c | while read -r count host; do
        echo "$host $((count * $1))"
    done
}

_ab_write_host_file() { # SUFFIX COMMAND...
    local path=$_ab_host_files.$1
    [[ -z $_ab_staged ]] || path=$_ab_cwd.$1
    mkdir -p -- "${path%/*}" && "${@:2}" >"$path" && echo "$path"
}
