# shellcheck shell=bash
# Chooses between a job's command as it was typed, and the one that runs the copy of its script.
# ../script.py puts this before main.sh, and only for a batch in which some job has a script.
#
# Reads: _ab_cwd, and the options below.
# Sets:  _ab_script_changed, in the subshell that becomes the command.

declare _ab_cwd _ab_script _ab_script_copy _ab_script_in_pieces

_ab_script_changed=''

# Before the job has its own variables and functions. A copy has no NUL, so `read` takes all of it.
_ab_compare_script() {
    local path=$_ab_script submitted='' now='' LC_ALL=C
    [[ $path == /* ]] || path=$_ab_cwd/$path
    _ab_script_changed=1
    if [[ -f $path && -r $path && -r $_ab_script_copy ]]; then
        IFS='' read -r -d '' submitted <"$_ab_script_copy"
        IFS='' read -r -d '' -n "$((${#submitted} + 1))" now <"$path"
        [[ $now != "$submitted" ]] || _ab_script_changed=''
    fi
}

# Once it has them. Bash reads a script as it goes, so an edit would reach one that is running. The stand-in
# prevents that where it differs in nothing: under bash 5, with no BASH_ENV but that of `module`.
_ab_needs_stand_in() {
    [[ -z $_ab_script_changed ]] || return 0
    [[ $_ab_script_in_pieces ]] && ((BASH_VERSINFO[0] >= 5)) &&
        [[ -z ${BASH_ENV-} || $BASH_ENV -ef ${MODULESHOME-}/init/bash ]]
}
