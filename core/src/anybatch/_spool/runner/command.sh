# Starts a job's command, with its folder, streams and environment. All of this runs in a subshell, which
# the command then replaces. A step that fails leaves a note, and ends the subshell.
#
# Reads: JobInputs, JobOptions, _ab_staged, _ab_restarted, _ab_claim.
# Sets:  nothing that the script sees.

_ab_NOT_EXECUTABLE=126 # the codes that a shell gives
_ab_NOT_FOUND=127

# It has no local variables, since one would hide a variable of the job's with the same name.
_ab_exec_command() { # WORD...
    trap - INT QUIT # bash starts a background subshell with these ignored
    [[ -z $_ab_group_switch ]] || "$_ab_group_switch" "$@"
    if [[ $_ab_has_options ]]; then
        _ab_prepare_files
    fi
    cd -- "$_ab_cwd" || _ab_fail 1 cwd
    # Hot path: open the three streams at once. If that fails, _ab_open_streams finds out which one did.
    # A job that joins its streams counts as having options.
    if [[ $_ab_has_options || $_ab_restarted ]] || ! exec <"$_ab_stdin" >"$_ab_stdout" 2>"$_ab_stderr"; then
        _ab_open_streams
    fi
    exec 9>&- # the signal probe's pipe

    _ab_enter_environment

    if [[ $_ab_script ]] && _ab_needs_stand_in; then
        set -- "${_ab_stand_in_words[@]}"
    fi
    if [[ $_ab_shell ]]; then
        _ab_exec_shell "$1"
    elif [[ $1 == */* && -x $1 && ! -d $1 ]] || type -P -- "$1" >/dev/null; then
        if ((${#_ab_launcher[@]})) && _ab_is_bare_script "$1"; then
            set -- "$BASH" -- "$_ab_bare_script" "${@:2}"
        fi
        exec -- "${_ab_launcher[@]}" "$@"
    else
        _ab_exec_missing_program "$@"
    fi
}

# Whether a program is text with no #! line, which a launcher gives to sh. Sets _ab_bare_script to its path.
_ab_is_bare_script() { # PROGRAM
    _ab_bare_script=$(type -P -- "$1")
    [[ -x $_ab_bare_script && -r $_ab_bare_script ]] || return 1
    [[ $_ab_bare_script == /* ]] || _ab_bare_script=$PWD/${_ab_bare_script#./}
    _ab_start_of_file='' # it stops short at a NUL, which every binary has among its first bytes
    if IFS='' read -r -d '' -n 64 _ab_start_of_file <"$_ab_bare_script" &&
        ((${#_ab_start_of_file} < 64)); then
        return 1
    fi
    [[ $_ab_start_of_file != '#!'* ]]
}

# Makes the folders of the streams and outputs, keeps an earlier attempt's streams, and checks the inputs
# and the script.
_ab_prepare_files() {
    local path number
    if [[ $_ab_staged ]]; then
        mkdir -p -- "$_ab_cwd"
    fi
    [[ -d $_ab_cwd ]] || _ab_fail 1 cwd
    [[ -z $_ab_job_number ]] || _ab_prepare_directives
    for path in "$_ab_stdout" "$_ab_stderr"; do
        if [[ $path && ! -d ${path%/*}/ ]]; then
            mkdir -p -- "${path%/*}"
        fi
        _ab_keep_earlier_stream "$path"
    done
    for ((number = 0; number < ${#_ab_inputs[@]}; number++)); do
        [[ -e $_ab_cwd/${_ab_inputs[number]} ]] || _ab_fail 1 "input=$number"
    done
    for path in "${_ab_outputs[@]}"; do
        if [[ $path == */* && ! -d $_ab_cwd/${path%/*} ]]; then
            mkdir -p -- "$_ab_cwd/${path%/*}"
        fi
    done
    if [[ $_ab_program_copy ]]; then
        chmod +x -- "$_ab_program_copy"
    fi
    [[ -z $_ab_script || $_ab_job_number ]] || _ab_compare_script
}

# Moves aside what an earlier attempt wrote. In /dev, even what seems a file can be a link to a descriptor.
_ab_keep_earlier_stream() { # PATH
    if [[ $_ab_earlier_suffix && -z $_ab_restarted && -f $1 && ($1 != /dev/* || $1 == /dev/shm/*) ]]; then
        mv -f -- "$1" "$1$_ab_earlier_suffix"
    fi
}

# Opens the streams one by one, to say which is at fault. After a restart it appends.
_ab_open_streams() {
    if [[ $_ab_restarted ]]; then
        exec >>"$_ab_stdout" || _ab_fail 1 stdout
    else
        exec >"$_ab_stdout" || _ab_fail 1 stdout
    fi
    if [[ -z $_ab_stderr ]]; then
        exec 2>&1 || _ab_fail 1 stderr
    elif [[ $_ab_restarted ]]; then
        exec 2>>"$_ab_stderr" || _ab_fail 1 stderr
    else
        exec 2>"$_ab_stderr" || _ab_fail 1 stderr
    fi
    exec <"$_ab_stdin" || _ab_fail 1 stdin
}

# Runs text that ../command.py has put together from shell/. That shell gets the claim as $1.
_ab_exec_shell() { # TEXT
    if [[ $_ab_shell == argument ]]; then
        exec "${_ab_launcher[@]}" "$BASH" -o pipefail -c "$1" bash "$_ab_claim"
    elif [[ $_ab_shell == script ]]; then
        # For shell/background.sh. The shell reads one line from stdin, and the job's stdin waits on 7.
        # shellcheck disable=SC2016 # the new shell expands it
        exec "${_ab_launcher[@]}" "$BASH" -o pipefail -s "$_ab_claim" \
            7<&0 8<<<"$1" <<<'eval "$(</dev/fd/8)" <&7 7<&- 8<&-'
    fi
    # The text is too long for an argument, or has setup lines, which other users should not see in `ps`.
    # shellcheck disable=SC2016 # the new shell expands it
    exec "${_ab_launcher[@]}" "$BASH" -o pipefail -c 'eval "$(</dev/fd/8)" 8<&-' bash "$_ab_claim" 8<<<"$1"
}

# For a program that this node cannot run: runs its staged copy, or fails as a shell would.
_ab_exec_missing_program() { # WORD...
    if [[ $_ab_program_copy ]]; then
        exec -- "${_ab_launcher[@]}" "$_ab_program_copy" "${@:2}"
    elif [[ $1 == */* && -e $1 ]]; then
        printf '%s: not an executable file\n' "$1" >&2
        _ab_fail "$_ab_NOT_EXECUTABLE" mode
    else
        printf '%s: command not found\n' "$1" >&2
        _ab_fail "$_ab_NOT_FOUND" program
    fi
}
