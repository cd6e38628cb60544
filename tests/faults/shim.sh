#!/bin/bash
# Stands in for one of a scheduler's commands, under that command's name, and runs the real one.
#
# A file in armed/NAME/ is a fault for one call, and standing/NAME is one for every call. Each holds
# "KIND ID NUMBER". A fault goes into the file `strikes` only once it has had its effect.

name=${0##*/} folder=${0%/shims/*} kind=''
[[ $1 == --version || $1 == -help || $1 == -dry-run ]] && exec "$name" "$@" # these reach no scheduler
for file in "$folder/armed/$name"/*; do
    [[ -f $file ]] && mv "$file" "$folder/taken/$$" 2>/dev/null && read -r kind id number <"$folder/taken/$$" && break
done
[[ $kind ]] || read -r kind id number 2>/dev/null <"$folder/standing/$name"

strike() { echo "$id $1" >>"$folder/strikes"; }

# If the client has died already, our parent is somebody else.
is_clients() { [[ -e $folder/clients/$PPID ]]; }
kill_client() { is_clients && kill -KILL "$PPID" && strike "client killed $1"; }
stop_client() { is_clients && kill -STOP "$PPID" && strike "client stopped $1"; }

banner() { printf '%s\n' '+----------------------+' '| Maintenance | Monday |' '+----------------------+' '' 2027; }

# Prints the start of the answer, up to the middle of a line.
cut_off() {
    local text
    text=$("$name" "$@") || exit
    ((${#text})) || exit 0
    text=${text:0:1 + number % (${#text} > 1 ? ${#text} - 1 : 1)}
    while [[ $text == *$'\n' ]]; do text=${text%?}; done
    printf %s "$text"
}

# Submits the script with a line of ours after its first.
prefaced() {
    local first
    read -r first
    { printf '%s\n' "$first" "$1" && cat; } | "$name" "${@:2}"
}

case $kind in
    kill-before) kill_client "between the journal write and the submit" ;;
    kill-after) "$name" "$@" >/dev/null && kill_client "between the submit and its answer" ;;
    kill-early) kill_client "while its submit is on the way" && sleep $((1 + number % 4)) && exec "$name" "$@" ;;
    kill-asking) "$name" "$@" >/dev/null; kill_client "in a query or a cancel" ;;
    stop-after) "$name" "$@" && stop_client "between the submit and its answer" ;;
    stop-early) # the submit goes on when the client does
        stop_client "while its submit is on the way"
        while grep -qs '^State:.T' "/proc/$PPID/status"; do sleep 0.2; done
        exec "$name" "$@"
        ;;
    slow)
        echo "$name" >>"$folder/slow-calls"
        sleep "$number"
        exec "$name" "$@"
        ;;
    time-out)
        "$name" "$@" >/dev/null || exit
        strike "submit accepted, but reported as timed out"
        echo "$name: error: Batch job submission failed: Socket timed out on send/recv operation" >&2
        exit 1
        ;;
    hang)
        "$name" "$@" >/dev/null
        strike "command hangs"
        exec sleep 900
        ;;
    banner)
        strike "command prints a banner"
        banner
        banner >&2
        exec "$name" "$@"
        ;;
    farewell)
        "$name" "$@" || exit
        strike "command prints a banner"
        banner
        ;;
    cut) cut_off "$@" && strike "answer cut off mid-line, with status 0" ;;
    cut-failing)
        cut_off "$@" && strike "answer cut off mid-line, with status 1"
        exit 1
        ;;
    node-clock) # with no EPOCHREALTIME, as in an old bash, the script asks date
        prefaced "unset EPOCHREALTIME; date() { echo \$((EPOCHSECONDS $number)); }" "$@"
        ;;
    node-view) # the nodes write their claims to a copy of the folder, which the client does not see
        for word; do [[ $word == --chdir=* ]] && claims=${word#*=}/0; done
        cp -r "$claims" "$folder/views/$id"
        ln -s "$claims" "$folder/views/$id.real"
        mount="mount --bind $folder/views/$id $claims"
        prefaced "[[ \$VIEW ]] || VIEW=1 exec unshare -m sh -c '$mount && exec bash \"\$0\"' \"\$0\"" "$@"
        ;;
    *) exec "$name" "$@" ;;
esac
