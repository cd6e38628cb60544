# Gives a command what it would inherit in its submitter's shell. ../environment.py works that out.
# What only some batches need comes as steps, from ../inherited/.
#
# Reads: the inputs below, JobInputs, _ab_env, _ab_cpus, _ab_hosts.
# Sets:  the environment, the umask and the limits; the state below, which the steps change.

## EnvironmentInputs: at the top of the `run` file.

declare -a _ab_unset_names      # variables that the script has, and the command must not
declare -a _ab_pack_variables   # NAME=VALUE, inherited; a pack exports these once, for all its jobs
declare -a _ab_variables        # NAME=VALUE, inherited; exported for each command
declare -a _ab_scheduler_values # NAME=VALUE, the scheduler's variables that describe the job's group
declare _ab_index_name          # the scheduler's variable that is to hold the job's index
declare -a _ab_function_names   # the submitter's exported functions
declare -a _ab_function_bodies  # for each of those names, `() { ... }`
declare _ab_script_umask        # the submitter's, but for any bits that would hinder the owner
declare -a _ab_hard_limits      # flags and values for `ulimit`, which sets the soft limits too
declare -a _ab_soft_limits      # flags and values for `ulimit -S`
declare _ab_gid                 # the submitter's Unix group
declare _ab_group_step          # the step for a script that has another group
declare -a _ab_steps            # the other steps that this batch needs

_ab_launcher=()      # words to put before the command
_ab_command_steps=() # functions to call for each command, once it has its variables
_ab_group_switch=''  # a function that starts _ab_exec_command again, under the submitter's group

# Once for the element, before its first job.
_ab_prepare_environment() {
    [[ -z $_ab_script_umask ]] || umask "$_ab_script_umask"
    _ab_set_limits -SH "${_ab_hard_limits[@]}"
    _ab_set_limits -S "${_ab_soft_limits[@]}"
    for _ab_step in "${_ab_steps[@]}"; do
        eval "$_ab_step"
    done
    if [[ $_ab_gid && $_ab_gid != "${GROUPS[0]}" ]]; then
        eval "$_ab_group_step"
    fi
    export "${_ab_pack_variables[@]}" ANYBATCH_CPUS="$_ab_cpus" ANYBATCH_HOSTS="$_ab_hosts"
}

# In the subshell that becomes the command. It has no local variables: one would hide a variable of the job's.
_ab_enter_environment() {
    unset -v "${_ab_unset_names[@]}"
    # Bash has a default PATH, but does not export it.
    export PATH "${_ab_variables[@]}" "${_ab_scheduler_values[@]}" ${_ab_index_name:+"$_ab_index_name=$_ab_index"}
    for _ab_step in "${_ab_command_steps[@]}"; do
        "$_ab_step"
    done
    export "${_ab_env[@]}" ANYBATCH_JOB_ID="$_ab_id" ANYBATCH_INDEX="$_ab_index" ANYBATCH_ATTEMPT="$_ab_attempt"
    if ((${#_ab_function_names[@]})); then # last, since a function may have the name of a builtin
        _ab_export_functions
    fi
}

# All at once if that works. Otherwise each comes as near as the node's hard limit lets it.
_ab_set_limits() { # -S|-SH FLAG VALUE...
    if (($# > 1)) && ! ulimit "$@"; then
        while (($# > 1)); do
            ulimit "$1" "$2" "$3" || ulimit -S "$2" hard
            set -- "$1" "${@:4}"
        done
    fi
} 2>/dev/null

_ab_export_functions() {
    shopt -s extglob # a body may use such patterns, and would not parse without it
    for _ab_number in "${!_ab_function_names[@]}"; do
        _ab_name=${_ab_function_names[_ab_number]}
        if builtin eval "function $_ab_name ${_ab_function_bodies[_ab_number]}"; then
            builtin export -f -- "${_ab_name?}"
        fi
    done
}
