# shellcheck shell=bash
# Settles each variable between the node and the submitter. The script has started with a mix: what the node
# and the scheduler set, which wins; their defaults, which do not; and perhaps a copy of the sender's.
#
# Reads: the inputs below.
# Sets:  _ab_copied_all; changes _ab_variables and _ab_pack_variables, and unsets the sender's variables.
# Its local variables start with _ab_, so that none hides one of the node's.

declare _ab_may_copy                  # the scheduler is not known to keep the sender's variables from a job
declare -a _ab_sender_names           # those that it may have copied
declare -a _ab_sender_fingerprints    # of the value of each; empty if the submitter has the same
declare -a _ab_sender_search_paths    # NAME=VALUE, for those of them that end in PATH
declare -a _ab_inherited_search_paths # the names of such variables that the job inherits
declare -a _ab_default_names          # the variables of which the node's value is only a default
declare -a _ab_path_variables         # NAME=VALUE, inherited if the node has that path
declare -a _ab_host_names             # the variables that are to hold the node's name

_ab_SYSTEM_PATH=/usr/local/bin:/usr/bin:/bin

_ab_copied_all=''    # the scheduler has copied the sender's whole environment
_ab_login_process='' # the login shell that the script runs in or under, if any
_ab_before_login=''  # the variables with which that started, each between two line breaks
_ab_merged=''        # the result of _ab_merge

# This must agree with `fingerprint` in sender.py.
_ab_has_fingerprint() { # VALUE FINGERPRINT
    local LC_ALL=C _ab_at _ab_byte _ab_digest=0
    [[ ${#1} == "${2%.*}" ]] || return 1
    for ((_ab_at = ${#1} > 64 ? ${#1} - 64 : 0; _ab_at < ${#1}; _ab_at++)); do
        printf -v _ab_byte %d "'${1:_ab_at:1}"
        _ab_digest=$(((_ab_digest * 263 + (_ab_byte & 255)) % 65521))
    done
    [[ $_ab_digest == "${2#*.}" ]]
}

# A site's defaults, such as `-V` in sge_request, can make any scheduler copy. Then most names have arrived.
_ab_drop_senders_variables() {
    local _ab_number _ab_name _ab_arrived=0 _ab_missing=0
    for _ab_name in "${_ab_sender_names[@]}"; do
        if [[ -z ${!_ab_name+set} ]]; then
            _ab_missing=$((_ab_missing + 1))
        elif ! _ab_is_default "$_ab_name"; then
            _ab_arrived=$((_ab_arrived + 1))
        fi
    done
    if ((_ab_arrived > _ab_missing)); then
        _ab_copied_all=1 _ab_may_copy=1
    fi
    [[ $_ab_may_copy ]] || return 0

    for _ab_number in "${!_ab_sender_names[@]}"; do
        _ab_name=${_ab_sender_names[_ab_number]}
        if [[ -z ${!_ab_name+set} ]] || ! _ab_has_fingerprint "${!_ab_name}" "${_ab_sender_fingerprints[_ab_number]}"; then
            continue
        elif [[ $_ab_name == LC_ALL ]]; then
            export -n LC_ALL
        elif [[ $_ab_name != PATH ]]; then # the script itself goes on with the sender's PATH
            unset -v "$_ab_name"
        fi
    done
}

_ab_is_default() { # NAME
    [[ " ${_ab_default_names[*]} " == *" $1 "* ]]
}

# Grid Engine and PBS start a login shell. The submitter's shell has read the same profile and moved on, as
# by `module load`. So only what that shell was started with is the node's.
_ab_find_login_shell() {
    local _ab_text=''
    if shopt -q login_shell; then
        _ab_login_process=$$
    elif read -r -d '' _ab_text <"/proc/$PPID/cmdline" && [[ $_ab_text == -* ]]; then
        _ab_login_process=$PPID
    else
        return 0
    fi
    while IFS='' read -r -d '' _ab_text; do
        _ab_before_login+=$'\n'$_ab_text$'\n'
    done <"/proc/$_ab_login_process/environ"
} 2>/dev/null

_ab_is_from_profile() { # NAME
    local _ab_newline=$'\n'
    [[ $_ab_login_process && $_ab_before_login != *"$_ab_newline$1=${!1}$_ab_newline"* ]]
}

# A prolog's `PATH=/site/bin:$PATH` was added to the sender's value, or to nothing. This adds it to the
# submitter's, in _ab_merged, and fails if the node's value is not of that kind.
_ab_merge() { # NAME SUBMITTERS
    local _ab_entry _ab_value=:${!1}: _ab_gap=::
    for _ab_entry in "${_ab_sender_search_paths[@]}"; do
        if [[ $_ab_entry == "$1="?* && $_ab_value == *":${_ab_entry#*=}:"* ]]; then
            _ab_gap=:${_ab_entry#*=}:
        fi
    done
    [[ $_ab_value == *"$_ab_gap"* ]] || return 1
    local _ab_before=${_ab_value%%"$_ab_gap"*}: _ab_after=:${_ab_value#*"$_ab_gap"}
    case $_ab_before$_ab_after in
        *:/usr/local/bin:* | *:/usr/bin:* | *:/bin:*) return 1 ;; # a default, which is like the sender's by chance
    esac
    if [[ $2 ]]; then
        _ab_merged=$_ab_before$2$_ab_after
    else
        _ab_merged=$_ab_before${_ab_after#:}
    fi
    _ab_merged=${_ab_merged#:} _ab_merged=${_ab_merged%:}
}

# Succeeds, with the job's value in _ab_merged, if the node has a say in this inherited variable.
_ab_node_wins() { # NAME SUBMITTERS
    if [[ -z ${!1+set} || ${!1} == "$2" ]] || _ab_is_from_profile "$1"; then
        return 1
    elif [[ $1 == *PATH ]] && _ab_merge "$1" "$2"; then
        return 0
    fi
    _ab_merged=${!1}
    ! _ab_is_default "$1"
}

_ab_prefer_nodes_values() {
    local _ab_number _ab_entry
    for _ab_number in "${!_ab_variables[@]}"; do
        _ab_entry=${_ab_variables[_ab_number]}
        if _ab_node_wins "${_ab_entry%%=*}" "${_ab_entry#*=}"; then
            _ab_variables[_ab_number]=${_ab_entry%%=*}=$_ab_merged
        fi
    done
    for _ab_number in "${!_ab_pack_variables[@]}"; do
        _ab_entry=${_ab_pack_variables[_ab_number]}
        if _ab_node_wins "${_ab_entry%%=*}" "${_ab_entry#*=}"; then
            _ab_pack_variables[_ab_number]=${_ab_entry%%=*}=$_ab_merged
        fi
    done
}

# For the search paths that the job does not inherit, takes the sender's part out of the node's value.
_ab_clean_search_paths() {
    local _ab_entry _ab_name _ab_fallback
    for _ab_entry in "${_ab_sender_search_paths[@]}"; do
        _ab_name=${_ab_entry%%=*} _ab_fallback=''
        if [[ $_ab_name == PATH ]]; then
            _ab_fallback=$_ab_SYSTEM_PATH
        fi
        if [[ " ${_ab_inherited_search_paths[*]} " == *" $_ab_name "* || -z ${!_ab_name} ]]; then
            continue
        elif [[ $_ab_may_copy || ${!_ab_name} != "${_ab_entry#*=}" ]] && _ab_merge "$_ab_name" "$_ab_fallback"; then
            _ab_variables+=("$_ab_name=$_ab_merged")
        fi
    done
}

# A folder that the scheduler has made for the job wins. Slurm's /tmp is only a default.
_ab_add_paths_that_hold() {
    local _ab_entry _ab_name _ab_value
    for _ab_entry in "${_ab_path_variables[@]}"; do
        _ab_name=${_ab_entry%%=*} _ab_value=${_ab_entry#*=}
        if [[ -w ${_ab_value#FILE:} ]] && { [[ ${!_ab_name:-/tmp} == /tmp ]] || _ab_is_from_profile "$_ab_name"; }; then
            _ab_variables[${#_ab_variables[@]}]=$_ab_entry
        fi
    done
    for _ab_name in "${_ab_host_names[@]}"; do
        _ab_variables[${#_ab_variables[@]}]=$_ab_name=$HOSTNAME
    done
}

_ab_find_login_shell
_ab_drop_senders_variables
_ab_prefer_nodes_values
_ab_clean_search_paths
_ab_add_paths_that_hold
