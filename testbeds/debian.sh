# shellcheck shell=bash
# Debian's packages for the testbeds. Source this file from a script that has `set -euo pipefail`.
#
#   debian_install PACKAGE...
#       Install those that the system lacks.
#   debian_unpack SUITE FOLDER FINISH PACKAGE...
#       Unpack another suite's packages, and the libraries that they need, in FOLDER. Then call the
#       function FINISH. The system stays as it is. It is done once: delete FOLDER to follow sid.
#   debian_relink FOLDER RPATH FILE...
#       Make programs and libraries use the loader in FOLDER and the libraries in RPATH, with no help
#       from the environment. Links and scripts are skipped.
#
# Tests start clusters in parallel, so installing and unpacking are done under locks.

DEBIAN_PACKAGES=/var/tmp/testbed-packages
DEBIAN_LIB=usr/lib/$(uname -m)-linux-gnu

_system_apt() {
    mkdir -p "$DEBIAN_PACKAGES"
    DEBIAN_FRONTEND=noninteractive flock -o "$DEBIAN_PACKAGES/apt.lock" \
        apt-get -qq -o DPkg::Lock::Timeout=300 "$@"
}

# Empty until the system has fetched its lists.
# shellcheck disable=SC2016 # apt expands it
_debian_mirror() { apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p; }

debian_install() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    _system_apt update
    _system_apt install -y --no-install-recommends "${missing[@]}" >/dev/null
}

debian_unpack() (
    suite=$1 folder=$2 finish=$3 work=$2/apt
    shift 3
    mkdir -p "${folder%/*}"
    exec 9>"$folder.lock"
    flock 9
    [[ ! -e $folder/ready ]] || return 0
    debian_install patchelf debian-archive-keyring
    [[ $(_debian_mirror) ]] || _system_apt update

    rm -rf "$folder"
    mkdir -p "$work"/{lists/partial,debs}
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(_debian_mirror) $suite main" >"$work/list"
    apt=(apt-get -qq -o APT::Sandbox::User=root -o "Dir::Etc::sourcelist=$work/list" -o Dir::Etc::sourceparts=-
        -o Dir::State::status=/dev/null -o "Dir::State::lists=$work/lists" -o "Dir::Cache=$work")
    "${apt[@]}" update
    libraries=$("${apt[@]}" install --no-install-recommends --print-uris "$@" |
        awk '{sub(/_.*/, "", $2); print $2}' | grep -E '^(lib|zlib)' | grep -vE 'perl|libjs|python')
    # shellcheck disable=SC2086
    (cd "$work/debs" && "${apt[@]}" download "$@" $libraries)
    for file in "$work"/debs/*.deb; do dpkg -x "$file" "$folder"; done
    "$finish"
    rm -rf "$work"
    touch "$folder/ready"
)

debian_relink() {
    local folder=$1 rpath=$2 file
    shift 2
    for file; do
        if [[ -L $file ]] || ! patchelf --print-rpath "$file" &>/dev/null; then continue; fi
        if patchelf --print-interpreter "$file" &>/dev/null; then
            patchelf --set-interpreter "$folder/$DEBIAN_LIB"/ld-linux-*.so.? --force-rpath --set-rpath "$rpath" "$file"
        else
            patchelf --force-rpath --set-rpath "$rpath" "$file"
        fi
    done
}
