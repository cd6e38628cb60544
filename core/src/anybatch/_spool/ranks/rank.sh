# shellcheck shell=bash
# One rank: gives the command its number, and notes how it ended. launch.sh puts the job's values before this.
#
# Reads: the positional parameters, which are the command, and the variables below.
# Sets:  ANYBATCH_RANK.

declare _ab_rank         # its number, if no launcher has started it
declare _ab_number_names # the variables in which a launcher may have put that
declare _ab_failures     # see watch.sh
declare _ab_successes    # likewise

for _ab_name in $_ab_number_names; do
    _ab_rank=${_ab_rank:-${!_ab_name-}}
done
if [[ -z $_ab_rank ]]; then
    echo "anybatch: the launcher must put the rank's number in one of $_ab_number_names" >&2
    exit 1
fi
export ANYBATCH_RANK=$_ab_rank

# Open MPI gives each rank a process group of its own, and Grid Engine kills only the job's. So such a rank
# goes when its launcher has gone. A line on stdin ends this watch, which starts no process while it waits.
_ab_follow_launcher() {
    trap '' TERM INT HUP QUIT XCPU USR1 USR2 ALRM
    if kill -0 -- "-$$" && kill -0 "$PPID"; then
        while kill -0 "$PPID" && kill -0 $$; do
            read -r -t 1 _ && return
        done
        kill -KILL -- "-$$"
    fi
    read -r _
} >/dev/null 2>&1

# Bash would report a killed command, in this file's terms. A low descriptor may be the MPI's own.
_ab_run_command() { # WATCH WORD...
    { (exec -- "${@:2}" 2>&199 199>&-) || _ab_code=$?; } 199>&2 2>/dev/null
    trap '' PIPE
    echo 2>/dev/null >"$1"
}

# The command gets the same signals. A rank that was told to stop is not the one that failed.
_ab_was_stopped=''
trap _ab_was_stopped=1 TERM INT HUP
trap : QUIT XCPU USR1 USR2 ALRM
_ab_code=0
if [[ -e $1 ]] || type -P -- "$1" >/dev/null; then
    _ab_run_command >(_ab_follow_launcher) "$@"
else # bash's own message would name this file
    printf '%s: command not found\n' "$1" >&2
    _ab_code=127
fi
if ((_ab_code == 0)); then
    : >"$_ab_successes/$_ab_rank"
elif [[ -z $_ab_was_stopped ]]; then
    echo "$_ab_rank $_ab_code $HOSTNAME" >>"$_ab_failures"
fi
exit "$_ab_code"
