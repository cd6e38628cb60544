# shellcheck shell=bash
# The start of a command's own shell. Bash runs a trap only once its foreground program has ended, so these
# keep the shell alive until that program has dealt with the signal.
#
# The files of this folder are joined into one line, so that the command's line numbers start at 1.
# So keep each command on a line of its own, with no `case` and no line that continues on the next.
#
# Reads: nothing.
# Sets:  traps.

# Then die of the signal.
for _ab_signal in TERM INT HUP; do
    # shellcheck disable=SC2064 # each trap is to hold its signal's name
    trap "trap - $_ab_signal; kill -$_ab_signal \$\$" "$_ab_signal"
done

# Then go on, unless the program died of the signal: its code is then 128 + the signal's number.
# The subshell keeps the `$(...)` away from these traps: see ../capture.sh.
_ab_code=0
for _ab_signal in USR1 USR2 ALRM; do
    # shellcheck disable=SC2064 # likewise
    trap "_ab_code=\$?; ((_ab_code <= 128)) || ! (test \$((_ab_code - 128)) = \$(kill -l $_ab_signal)) || exit \$_ab_code" "$_ab_signal"
done
