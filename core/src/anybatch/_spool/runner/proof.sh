# Looks for the proof that a command's shell got as far as the command. Its exit code is none: a setup line
# or a start-up file can end that shell with 0, or `exec` another. shell/ writes the notes that are read here.
#
# Reads: _ab_claim, _ab_code.
# Sets:  _ab_code.

_ab_check_shell() {
    _ab_read_record
    [[ $_ab_record == *"note reached"* && $_ab_record != *"note status="* ]] || _ab_correct_code
}

_ab_correct_code() {
    if [[ $_ab_record == *"note reached"* ]]; then
        _ab_find_note status
    elif [[ -e $_ab_claim.reached ]]; then
        return
    else
        _ab_find_note entry
        _ab_note "unreached=$_ab_value"
        _ab_value=1
    fi
    ((_ab_code)) || _ab_code=${_ab_value:-1}
}
