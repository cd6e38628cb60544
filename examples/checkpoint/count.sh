#!/usr/bin/env bash
# Adds up the numbers from 1 to $1, one a second. When it is warned it saves its work and leaves, and
# the next attempt carries on from there.

# Any end after a warning counts as a timeout, so an attempt may find the work done.
[[ ! -e sum.txt ]] || exit 0

next=1 sum=0 warned=
trap 'warned=1' USR1
[[ ! -e checkpoint ]] || read -r next sum <checkpoint

while ((next <= $1)); do
    if [[ $warned ]]; then
        echo "$next $sum" >checkpoint.new && mv checkpoint.new checkpoint
        exit
    fi
    sleep 1
    echo "attempt $ANYBATCH_ATTEMPT added $next" >>progress.txt
    sum=$((sum + next)) next=$((next + 1))
done
echo "$sum" >sum.txt
