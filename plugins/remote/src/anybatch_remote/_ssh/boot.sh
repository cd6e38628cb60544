# Runs in sh on the login node, and starts the far side with the best Python that there is.
# Before this text come the values of: mark, loader, python (which may be empty).
# shellcheck shell=sh disable=SC2154

if command -v anybatch >/dev/null 2>&1; then
    anybatch --exec "$loader" && exit
    printf '\n%s mismatch %s at %s\n' "$mark" "$(anybatch --version 2>&1 </dev/null | tail -n 1)" "$(command -v anybatch)"
    exit
fi

try() {
    if "$1" -S -c 'import sys; sys.exit(sys.version_info < (3, 11))' </dev/null >/dev/null 2>&1; then
        exec "$1" -c "$loader"
    fi
}

case $python in
"") for name in python3 python3.11 python3.12 python3.13 python3.14 python3.15 python; do try "$name"; done ;;
\~/*) try "$HOME/${python#??}" ;;
*) try "$python" ;;
esac
printf '\n%s no-python %s\n' "$mark" "$("${python:-python3}" --version 2>&1 </dev/null | tail -n 1)"
