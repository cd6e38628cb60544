# shellcheck shell=bash
# The script that the scheduler gets. It finds the batch's folder, and hands over to the `run` file there.
# A scheduler may read a script's text for directives and macros, so no line here may hold a # or a %.
#
# Reads: StubInputs.
# Sets:  _ab_element, this element's number from 0; _ab_folder, where files are staged.

source ./inputs.sh

_ab_element=0
if [ -n "$_ab_index_variable" ]; then
    _ab_own_index=${!_ab_index_variable:?$_ab_index_variable is not set}
    # shellcheck disable=SC2086 # they are numbers
    set -- $_ab_index_ranges
    while [ -n "${4-}" ] && [ "$_ab_own_index" -ge "$4" ]; do
        _ab_element=$((_ab_element + $3))
        shift 3
    done
    _ab_element=$((_ab_element + (_ab_own_index - $1) / $2))
    set --
fi
_ab_folder=${_ab_folder:-$PWD/in.$_ab_element}

# shellcheck source=/dev/null # the run file is written for each batch
if [ -r "$_ab_folder/run" ]; then . "$_ab_folder/run"; fi

# The run file ends with `exit`.
echo "anybatch: $HOSTNAME cannot see $_ab_folder: set spool_dir to a shared folder" >&2
exit 1
