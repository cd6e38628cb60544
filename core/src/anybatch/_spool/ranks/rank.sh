# shellcheck shell=bash
# One rank: gives the command its number, and notes its failure. launch.sh puts the job's values before this.
#
# Reads: the positional parameters, which are the command, and the variables below.
# Sets:  ANYBATCH_RANK.

declare _ab_rank         # its number, if no launcher has started it
declare _ab_number_names # the variables in which a launcher may have put that
declare _ab_failures     # see watch.sh

for _ab_name in $_ab_number_names; do
    _ab_rank=${_ab_rank:-${!_ab_name-}}
done
if [[ -z $_ab_rank ]]; then
    echo "anybatch: the launcher must put the rank's number in one of $_ab_number_names" >&2
    exit 1
fi
export ANYBATCH_RANK=$_ab_rank

# The command gets the same signals. A rank that was told to stop is not the one that failed.
_ab_was_stopped=''
trap _ab_was_stopped=1 TERM INT HUP
trap : QUIT XCPU USR1 USR2 ALRM
_ab_code=0
if [[ -e $1 ]] || type -P -- "$1" >/dev/null; then
    (exec -- "$@") || _ab_code=$?
else # bash's own message would name this file
    printf '%s: command not found\n' "$1" >&2
    _ab_code=127
fi
if ((_ab_code)) && [[ -z $_ab_was_stopped ]]; then
    echo "$_ab_rank $_ab_code $HOSTNAME" >>"$_ab_failures"
fi
exit "$_ab_code"
