# shellcheck shell=bash
# Puts `env` and `nice` before the command, for what bash cannot do: variables with names such as `a.b` or
# SHELLOPTS, niceness, and signals that the script was started with ignored or blocked, as PIPE can be under
# HTCondor. Each replaces itself with the next, so no process is added.
#
# Reads: the inputs below, _ab_copied_all, _ab_env.
# Sets:  _ab_launcher, _ab_command_steps.

declare -a _ab_odd_names        # the submitter's variables that bash cannot export
declare -a _ab_odd_values       # the value of each
declare -a _ab_odd_words        # each name, quoted for `env -S`
declare -a _ab_sender_odd_names # the sender's functions and odd variables that the job must not get
declare _ab_nice                # the submitter's niceness; empty if it cannot matter
declare _ab_may_lower_nice      # the script's own niceness is not the scheduler's choice

declare _ab_env _ab_copied_all

# Other users can read a process's arguments. So each value travels in a variable, which `env -S` expands.
_ab_export_odd_values() {
    for _ab_number in "${!_ab_odd_names[@]}"; do
        export "_ab_odd_$_ab_number=${_ab_odd_values[_ab_number]}"
        for _ab_entry in "${_ab_env[@]}"; do
            if [[ $_ab_entry == "${_ab_odd_names[_ab_number]}="* ]]; then
                export "_ab_odd_$_ab_number=${_ab_entry#*=}"
            fi
        done
    done
}

_ab_report_odd_names() {
    echo "anybatch: $HOSTNAME needs coreutils 8.30 to give the job ${_ab_odd_names[*]}" >&2
}

_ab_prepare_launcher() {
    local name number nice signals options=() carriers='' assignments='' increment=0
    nice=$(type -P nice) || return 0
    if [[ $_ab_nice ]]; then
        increment=$((_ab_nice - $("$nice")))
        if ((increment < 0)) && [[ -z $_ab_may_lower_nice || $("$nice" -n "$increment" "$nice" 2>&1) != "$_ab_nice" ]]; then
            increment=0
        fi
    fi
    if signals=$(/usr/bin/env --list-signal-handling true 2>&1) && [[ $signals ]]; then
        options+=(--default-signal)
    fi
    if [[ $_ab_copied_all ]]; then
        for name in "${_ab_sender_odd_names[@]}"; do
            options+=(-u "$name")
        done
    fi
    if ((${#_ab_odd_names[@]})) && ! /usr/bin/env -S true 2>/dev/null; then
        _ab_command_steps+=(_ab_report_odd_names)
    elif ((${#_ab_odd_names[@]})); then
        _ab_command_steps+=(_ab_export_odd_values)
        for number in "${!_ab_odd_names[@]}"; do
            carriers+="-u _ab_odd_$number -u ${_ab_odd_words[number]} "
            assignments+=" ${_ab_odd_words[number]}=\${_ab_odd_$number}"
        done
        options+=(-S "$carriers--$assignments")
    fi

    # `nice` is there even with nothing to add, since `env` would take a program with = in its name for a variable.
    if ((${#options[@]})); then
        _ab_launcher=(/usr/bin/env "${options[@]}" "$nice" -n "$increment" --)
    elif ((increment)); then
        _ab_launcher=("$nice" -n "$increment" --)
    fi
}

_ab_prepare_launcher
