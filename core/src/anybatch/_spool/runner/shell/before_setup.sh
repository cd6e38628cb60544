# shellcheck shell=bash
# Comes before a job's setup lines, in the command's own shell. However that shell leaves during the setup,
# even by `exit 0`, the job has failed. Where no trap can run, as after `exec`, ../proof.sh sees to that.
# ../../command.py writes each entry as:
#
#     _ab_begin_setup N; eval -- 'TEXT'; _ab_check_setup; _ab_offer_tools
#
# Reads: $1, the claim.
# Sets:  traps on EXIT and ERR; _ab_setup_entry, which is empty once the setup is over.

_ab_claim=$1
shift

_ab_begin_setup() { # NUMBER
    _ab_setup_entry=$1
    echo "note entry=$1" >>"$_ab_claim"
}

_ab_fail_setup() { # CODE
    if [[ $_ab_setup_entry ]]; then
        echo "note setup=$_ab_setup_entry" >>"$_ab_claim"
        _ab_setup_entry=''
        exit "$(($1 == 0 ? 1 : $1))"
    fi
}

# Looks at the status of the command before it.
_ab_check_setup() {
    _ab_code=$?
    ((_ab_code == 0)) || _ab_fail_setup "$_ab_code"
}

trap '_ab_fail_setup $?' EXIT
# This sees a failing line inside an entry. It lets pass one inside a file that an entry sources.
trap '_ab_code=$?; ((${#BASH_SOURCE[@]})) || _ab_fail_setup $_ab_code' ERR
