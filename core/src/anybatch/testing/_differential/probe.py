"""The probe, and the two shells with unusual settings from which it is run and sent."""

import re

# It prints each thing that it inherited as `KEY=VALUE` and a NUL. With an argument, its first attempt fails.
_PROBE = r"""
say() { printf '%s=%s\0' "$1" "$2"; }
variables() { if [[ -r /proc/$$/environ ]]; then cat "/proc/$$/environ"; else env -0; fi; }
while IFS= read -r -d '' entry; do printf 'variable %s\0' "$entry"; done < <(variables)
say umask "$(umask)"
for flag in c d e f i l m n q r s t u v x; do
    say "soft limit -$flag" "$(ulimit -S -$flag 2>&1)"
    say "hard limit -$flag" "$(ulimit -H -$flag 2>&1)"
done
say user "$(id -u)"
say group "$(id -g)"
say groups "$(id -G)"
say nice "$(nice)"
say folder "$PWD"
say terminal "$(if [[ -t 0 || -t 2 ]]; then echo yes; fi)"
say descriptors "$(for ((n = 3; n < 255; n++)); do if [[ -e /dev/fd/$n ]]; then echo "$n"; fi; done)"
while read -r key value; do
    case $key in SigIgn: | SigBlk: | Cpus_allowed_list: | Mems_allowed_list:) say "${key%:}" "$value" ;; esac
done <<<"$(cat /proc/self/status 2>/dev/null)"
for file in oom_score_adj personality; do say "$file" "$(cat "/proc/self/$file" 2>/dev/null)"; done
[[ -z $1 || $ANYBATCH_ATTEMPT != 1 ]]
"""
COMMAND = ["bash", "-p", "-c", _PROBE, "probe"]

# Each starts in the check's folder, where `link` leads to `real`. Then come the words that start a program.
SUBMITTER = r"""
umask 027
ulimit -S -n 200 -s 7000 -c 3 -t 86400 -f 4000000
trap '' HUP
exec 7</dev/null
cd link
export KIT_BOTH=submitter KIT_EMPTY= KIT_LINES=$'a\nb' TEMP=300 HOST=db1 LINES=7 DISPLAY=:77
export PATH=$PATH:/kit/submitter TZ=KIT-3 IFS=: PS1='kit> ' CDPATH=/kit OPTERR=0 UID SHELLOPTS
unset LC_ALL
kit_both() { echo submitter; }
export -f kit_both
start=(env 'kit.odd-name=it'\''s $HOME' FUNCNEST=50 nice -n 2)
"""
SENDER = r"""
umask 002
ulimit -S -n 300 -s 6000 -c 5 -t 90000 -f 5000000
trap '' USR2
export KIT_BOTH=sender KIT_SENDER=sender TEMP=400 PATH=$PATH:/kit/sender TZ=KIT-5 LC_ALL=POSIX
kit_both() { echo sender; }
kit_sender() { echo sender; }
export -f kit_both kit_sender
start=(env kit.odd-name=sender kit.sender=sender nice -n 1)
"""
# What those two set. The node has no say in these.
CHOSEN = re.compile(r"variable (KIT_.*|kit\..*|BASH_FUNC_kit_.*|TEMP|HOST|LINES|TZ|IFS|PS1|LC_ALL)")


def parse(output: str) -> dict[str, str]:
    """What the probe printed, by key."""
    found = {}
    for entry in filter(None, output.split("\0")):
        key, _, value = entry.partition("=")
        # Each bash lays a function out in its own way.
        found[key] = " ".join(value.split()) if key.startswith("variable BASH_FUNC_") else value
    return found
