# shellcheck shell=bash
# Runs one element of a batch: sets up what its jobs share, and reads the part file that calls them.
#
# ../script.py writes a batch's `run` file: the batch's inputs, and then this text, with each `source ./`
# line replaced by that file, and without comments or `declare` lines. To change the runner:
#
# - ../worker/ writes the same records. Change both, and add a row to core/tests/spool/test_both_runners.py.
# - Use only coreutils and what bash 3.2 has. CONTRIBUTING.md says how to test on an old bash.
# - Use _ab_capture in place of $(...) wherever the script has its traps: see capture.sh.
# - Put "${_ab_launcher[@]}" before whatever command.sh starts. For words before a command, see ../command.py.
# - Start each function's and global's name with _ab_, which no variable of a job may. Use `local`, but not in
#   the functions that become the command, where it would hide one of the job's.
# - Bash parses all of it for each job that is not packed, and runs job.sh for every job. So start no process
#   there, and measure a change with the benchmark `local`.
# - Keep a number sign between spaces out of strings, or it is removed as a comment.
# - Give the reason beside each check of ShellCheck's that you disable.
#
# Reads: all of inputs.sh, and _ab_element from stub.sh.
# Sets:  the element's state below; _ab_host, _ab_child_function, _ab_pack_deadline.

# Not exported. It makes bash parse faster, and keeps it from loading the locale of each job's LANG.
if [[ -z ${LC_ALL+set} ]]; then
    LC_ALL=C
fi

source ./inputs.sh
source ./capture.sh
source ./clock.sh
source ./claim.sh
source ./record.sh
source ./memory.sh
source ./proof.sh
source ./leftovers.sh
source ./processes.sh
source ./signals.sh
source ./environment.sh
source ./command.sh
source ./status.sh
source ./job.sh
if [[ $_ab_has_deadlines ]]; then # a definition has a cost, and most jobs need none of these
    source ./timer.sh
fi
if [[ $_ab_has_outputs ]]; then
    source ./outputs.sh
fi

declare _ab_element

_ab_SIGNAL_CODE_BASE=128 # bash gives 128 + N for a child that signal N killed

# The element's state.
_ab_stop_signal='' # the latest signal that asked the script to stop: start no further job
_ab_defer_rest=''  # leave the pack's remaining jobs to the client
_ab_ran_a_job=''
_ab_slot='' # no job yet, for the timer

# Set up what all the element's jobs share.

_ab_host=${!_ab_host_variable:-$HOSTNAME}
_ab_hosts=$_ab_host
if [[ $_ab_hosts_command ]]; then
    # shellcheck disable=SC2005,SC2046 # splitting and echo put the names on one line
    _ab_hosts=$(set -f && echo $(eval "$_ab_hosts_command"))
fi
_ab_prepare_environment

if [[ $_ab_as_lane ]]; then
    [[ -z $_ab_group_switch ]] || exit 1 # the scheduler then runs each element's script
    _ab_enter_environment
    SHLVL=$((SHLVL + 1)) # `exec` lowers it here, but not in a command's subshell
    exec -- "${_ab_launcher[@]}" "${_ab_lane_command[@]}"
fi

if [[ $_ab_staged ]]; then
    mkdir -p "$PWD/out.$_ab_element"
    _ab_part_file=$_ab_folder/part
else
    _ab_part=$((_ab_element / _ab_elements_per_part))
    _ab_part_file=$_ab_folder/$((_ab_part / _ab_shard_size))/part$_ab_part
fi
if [[ $_ab_packed ]]; then
    _ab_child_function=_ab_exec_command
else
    _ab_child_function=_ab_status_wrapper
fi

_ab_start_signal_probe
_ab_set_traps
_ab_reset_options
_ab_start_counting_oom_kills
_ab_read_clock
_ab_pack_deadline=$((_ab_now + ${_ab_pack_time_limit:-0} * _ab_SECOND))

# Run the jobs. A part file fails if it has none for this element.

# shellcheck source=/dev/null # part files are written for each batch
source "$_ab_part_file" || exit 1

if [[ $_ab_stop_signal && -z $_ab_ran_a_job || $_ab_reserved_codes == *" $_ab_code "* ]]; then
    exit "$_ab_substitute_code"
fi
exit "$_ab_code"
