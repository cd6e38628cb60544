# shellcheck shell=bash
# Gives each command the limits and the umask that the script itself could not work under.
#
# Reads: the inputs below.
# Sets:  _ab_command_steps.

declare _ab_command_umask          # the submitter's
declare -a _ab_command_hard_limits # flags and values for `ulimit`
declare -a _ab_command_soft_limits # flags and values for `ulimit -S`
declare -a _ab_passed_flags        # of each limit that the scheduler passes on, if the sender's is another
declare -a _ab_sender_limits       # the sender's soft value of each of those
declare -a _ab_submitter_limits    # the submitter's

# Any value but the sender's is the node's, as after `sbatch --propagate=NONE`, and stays.
for _ab_number in "${!_ab_passed_flags[@]}"; do
    if [[ $(ulimit -S "${_ab_passed_flags[_ab_number]}") == "${_ab_sender_limits[_ab_number]}" ]]; then
        _ab_command_soft_limits+=("${_ab_passed_flags[_ab_number]}" "${_ab_submitter_limits[_ab_number]}")
    fi
done

_ab_limit_command() {
    umask "$_ab_command_umask"
    _ab_set_limits -SH "${_ab_command_hard_limits[@]}"
    _ab_set_limits -S "${_ab_command_soft_limits[@]}"
}

_ab_command_steps+=(_ab_limit_command)
