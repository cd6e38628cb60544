# Decides whether a job runs here. The claim is a file that only one taker can create: this script, to run
# the job or to defer it, or a client, to revoke it. ../exit_record.py reads what is written to it.
#
# Reads: _ab_claim, _ab_slot, _ab_token, _ab_event_log, _ab_restartable, _ab_parents, _ab_earlier_claims,
#        _ab_time_limit, _ab_pack_deadline, _ab_ran_a_job, _ab_now, _ab_host.
# Sets:  _ab_restarted; _ab_defer_rest.

_ab_DEFERRED=aside # the first line of a deferred job's claim

# Tells waiting clients which claim to read. It is only a hint: they also look for themselves.
_ab_append_event() {
    if [[ $_ab_event_log ]]; then
        echo "$_ab_token $_ab_slot" 2>/dev/null >>"$_ab_event_log"
    fi
}

# Takes the claim and writes its first line. Fails if the job must not run here.
_ab_take_claim() { # LINE
    set -o noclobber # makes `>` an exclusive create
    if { echo "$1" && times; } 2>/dev/null >"$_ab_claim"; then
        set +o noclobber
    else
        set +o noclobber
        _ab_retake_claim "$1"
    fi
}

# For a claim that could not be created. Succeeds only if the scheduler has restarted a restartable job.
_ab_retake_claim() { # LINE
    local text=''
    if [[ -L $_ab_claim ]]; then
        return 1 # a client revoked it
    fi
    read -r -d '' text 2>/dev/null <"$_ab_claim"
    case $text in
    '')
        echo "anybatch: cannot write $_ab_claim on $_ab_host: is the spool full, read-only or gone?" >&2
        exit 1
        ;;
    *" ok ."* | *" plain ."* | *" more ."*) return 1 ;; # an earlier run ended for good
    "start "*) ;;                                       # an earlier run was cut short
    *) return 1 ;;                                      # an earlier run deferred the job
    esac

    if [[ $_ab_restartable && $1 != "$_ab_DEFERRED" ]]; then
        _ab_restarted=1
        { echo "$1" && times; } >>"$_ab_claim"
    else
        _ab_note restart
        _ab_append_event
        return 1
    fi
}

# The scheduler is trusted with order alone, so look at how the parents ended.
_ab_parents_allow() {
    local parent text
    for parent in "${_ab_parents[@]}"; do
        text=''
        read -r -d '' text 2>/dev/null <"${parent#*:}"
        if [[ $parent == any:* && $text == "start "* ]]; then
            continue
        elif [[ $text != *" ok ."* ]]; then
            return 1
        fi
    done
}

# A node that was given up for dead may have run an earlier attempt to its end.
_ab_earlier_attempt_succeeded() {
    local claim text
    for claim in "${_ab_earlier_claims[@]}"; do
        text=''
        read -r -d '' text 2>/dev/null <"$claim"
        if [[ $text == *" ok ."* ]]; then
            return 0
        fi
    done
    return 1
}

_ab_must_defer() {
    # After its first job, a pack starts none that its own limit could cut short.
    if [[ $_ab_ran_a_job && $_ab_pack_time_limit ]] &&
        ((_ab_now + _ab_time_limit * _ab_SECOND > _ab_pack_deadline)); then
        _ab_defer_rest=1
    fi
    [[ $_ab_defer_rest ]] || ! _ab_parents_allow || _ab_earlier_attempt_succeeded
}

# Leaves the job to the client, which skips it or submits it again.
_ab_defer() {
    if _ab_take_claim "$_ab_DEFERRED"; then
        _ab_append_event
    fi
}
