# shellcheck shell=bash
# Where the scheduler has given the script a limit of the sender's, the job gets the submitter's in its place.
# Any other value is the node's, as after `sbatch --propagate=NONE`, and stays.
#
# Reads: the inputs below.
# Sets:  _ab_soft_limits.

declare -a _ab_limit_flags      # for `ulimit`, of each limit in which the two differ
declare -a _ab_sender_limits    # the sender's soft value of each
declare -a _ab_submitter_limits # the submitter's

for _ab_number in "${!_ab_limit_flags[@]}"; do
    if [[ $(ulimit -S "${_ab_limit_flags[_ab_number]}") == "${_ab_sender_limits[_ab_number]}" ]]; then
        _ab_soft_limits+=("${_ab_limit_flags[_ab_number]}" "${_ab_submitter_limits[_ab_number]}")
    fi
done
