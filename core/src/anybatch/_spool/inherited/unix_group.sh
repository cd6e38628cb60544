# shellcheck shell=bash
# The script has another Unix group than the submitter had, as after `newgrp` where the scheduler uses the
# user's primary group. Only `sg` can change that, and it starts a new shell, in which much of the
# environment is lost. So the command's subshell writes itself out, and carries on in that shell.
#
# Reads: the inputs below, _ab_gid.
# Sets:  _ab_group_switch, or else _ab_command_steps.

declare _ab_uid   # the submitter's. A job that runs as another user keeps its group
declare _ab_group # the name of the submitter's group; empty if it has none

_ab_signal_reset='' # the command that undoes ignored signals, if this node has one

_ab_exec_in_group() { # WORD...
    _ab_group_switch=''
    exec 6<<<"$(export -p && declare -p "${!_ab_@}" && declare -f && printf '%q ' _ab_exec_command "$@")"
    # Some builds of sg stay as the command's parent. That must outlive the signals that the command handles.
    if [[ $_ab_signal_reset ]]; then
        trap '' HUP INT QUIT TERM XCPU ABRT USR1 USR2 ALRM
    fi
    exec sg "$_ab_group" -c "exec $_ab_signal_reset '$BASH' -p -c 'eval \"\$(</dev/fd/6)\" 6<&-'"
}

_ab_report_group() {
    echo "anybatch: sg cannot give the job its submitter's group ${_ab_group:-$_ab_gid} on $HOSTNAME" >&2
}

# Anybody but a member would be asked for a password.
_ab_can_switch_group() {
    [[ $_ab_group ]] || return 1
    ((EUID == 0)) || [[ " $(id -G "$(id -un)") " == *" $_ab_gid "* ]] || return 1
    sg "$_ab_group" -c true </dev/null
} 2>/dev/null

if ((EUID == _ab_uid)) && _ab_can_switch_group; then
    _ab_group_switch=_ab_exec_in_group
    if /usr/bin/env --default-signal true 2>/dev/null; then
        _ab_signal_reset='/usr/bin/env --default-signal'
    fi
elif ((EUID == _ab_uid)); then
    _ab_command_steps+=(_ab_report_group)
fi
