# Stands in for `$(...)`, which the script must not use once it has traps. Since 4.3, bash runs a trap while it
# reads such output. If the child ends during that trap, bash loses it, and then waits for it for as long as
# any other child lives. The signal probe always does. Nothing waits for the child of a `<(...)`.
#
# Reads: nothing.
# Sets:  the variable that the caller names.

if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 403)); then
    _ab_capture() { # NAME WORD...
        local IFS=$' \t\n' # whatever the caller has, so that the last line break is dropped
        read -r -d '' "$1" < <("${@:2}")
    }
else
    # An old bash leaks a file descriptor for each `<(...)` in a function.
    _ab_capture() {
        printf -v "$1" %s "$("${@:2}")"
    }
fi
