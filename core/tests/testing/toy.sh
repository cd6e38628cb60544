#!/bin/bash
# A scheduler with arrays and no queue, for testing the kit: toy.sh FOLDER submit|list|kill ...
cd "$1" || exit 1
shopt -s nullglob
case $2 in
submit) # NAME FIRST LAST CPUS, with the script on stdin
    cat >"$$.script"
    for ((index = $4; index <= $5; index++)); do
        echo "$3" >"$$.$index.name"
        (
            set -m
            TOY_INDEX=$index bash "$$.script" &
            echo $! >"$$.$index.pid"
            wait $!
            echo $? >"$$.$index.code"
        ) &>/dev/null &
    done
    echo $$
    ;;
list)
    echo "ID NAME CODE"
    for id in "${@:3}"; do
        code=
        [[ -s $id.code ]] && read -r code <"$id.code"
        [[ -e $id.name ]] && echo "$id $(<"$id.name") ${code:--}"
    done
    exit 0
    ;;
kill) # a bare number is a whole array
    for id in "${@:3}"; do
        for name in "$id".nam[e] "$id".*.name; do
            job=${name%.name}
            until [[ -s $job.pid ]]; do sleep 0.01; done
            if [[ -e $job.code ]] || ! kill -KILL -- "-$(<"$job.pid")" 2>/dev/null; then
                echo "$job has ended" >&2
            fi
        done
    done 2>&1 | grep . >&2 && exit 1
    exit 0
    ;;
esac
