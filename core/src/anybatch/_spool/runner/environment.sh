# Gives a command what it would inherit in its submitter's shell. ../environment.py works that out.
#
# Reads: the inputs below, JobInputs, _ab_env, _ab_cpus, _ab_hosts.
# Sets:  the environment.

## EnvironmentInputs: at the top of the `run` file.

declare -a _ab_unset_names     # variables that the scheduler may have copied from the sending client
declare -a _ab_pack_variables  # NAME=VALUE, inherited; a pack exports these once, for all its jobs
declare -a _ab_variables       # NAME=VALUE, inherited; exported for each command
declare -a _ab_function_names  # the submitter's exported functions
declare -a _ab_function_bodies # for each of those names, `() { ... }`

# Once for the element, before its first job.
_ab_prepare_environment() {
    export "${_ab_pack_variables[@]}" ANYBATCH_CPUS="$_ab_cpus" ANYBATCH_HOSTS="$_ab_hosts"
}

# In the subshell that becomes the command. It has no local variables: one would hide a variable of the job's.
_ab_enter_environment() {
    unset -v "${_ab_unset_names[@]}"
    export PATH "${_ab_variables[@]}" # bash has a default PATH, but does not export it
    if ((${#_ab_function_names[@]})); then
        _ab_export_functions
    fi
    export "${_ab_env[@]}" ANYBATCH_JOB_ID="$_ab_id" ANYBATCH_INDEX="$_ab_index" ANYBATCH_ATTEMPT="$_ab_attempt"
}

_ab_export_functions() {
    shopt -s extglob # a body may use such patterns, and would not parse without it
    for _ab_number in "${!_ab_function_names[@]}"; do
        _ab_name=${_ab_function_names[_ab_number]}
        if eval "function $_ab_name ${_ab_function_bodies[_ab_number]}"; then
            export -f -- "${_ab_name?}"
        fi
    done
}
