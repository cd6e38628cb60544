# shellcheck shell=bash
# conda, mamba and module are functions of the submitter's shell, which a job inherits only if they are
# exported. Their variables, or PATH, say where to find them. So each gets a stand-in that loads the real
# function when it is first called. None activates anything: the job keeps the submitter's environment.
#
# Reads: CONDA_EXE, MAMBA_EXE, MODULESHOME, PATH.
# Sets:  those of the functions that the shell lacks and can load.

# shellcheck disable=SC1090,SC1091,SC2317 # the files are the site's, and the functions are the user's to call

_ab_stand_in() { # NAME LOADER
    if ! declare -F "$1" >/dev/null; then
        eval "$1() { unset -f $1; $2 $1 && $1 \"\$@\"; }"
    fi
}

_ab_load_conda() {
    source "$_ab_conda_scripts/conda.sh"
}

# Mamba 1 builds on conda's functions.
_ab_load_mamba_of_conda() {
    _ab_load_conda && source "$_ab_conda_scripts/mamba.sh"
}

_ab_load_mamba() { # NAME
    [[ ${MAMBA_EXE-} != */$1 ]] || set -- "$MAMBA_EXE"
    eval "$("$1" shell hook --shell bash)"
}

# Lmod and Environment Modules both have this file.
_ab_load_modules() {
    source "$MODULESHOME/init/bash"
}

# Called again after each entry of a setup, since `module load` may have put conda on the PATH.
_ab_offer_tools() {
    _ab_conda_scripts=${CONDA_EXE-}
    if [[ -z $_ab_conda_scripts ]] && type -P conda >/dev/null; then
        _ab_conda_scripts=$(type -P conda)
    fi
    _ab_conda_scripts=${_ab_conda_scripts%/*/*}/etc/profile.d
    [[ ! -r $_ab_conda_scripts/conda.sh ]] || _ab_stand_in conda _ab_load_conda
    for _ab_name in mamba micromamba; do
        if [[ ${MAMBA_EXE-} == */$_ab_name && -x $MAMBA_EXE ]]; then
            _ab_stand_in "$_ab_name" _ab_load_mamba
        elif [[ -r $_ab_conda_scripts/conda.sh && -r $_ab_conda_scripts/$_ab_name.sh ]]; then
            _ab_stand_in "$_ab_name" _ab_load_mamba_of_conda
        elif type -P "$_ab_name" >/dev/null; then
            _ab_stand_in "$_ab_name" _ab_load_mamba
        fi
    done
    if [[ ${MODULESHOME-} && -r $MODULESHOME/init/bash ]]; then
        _ab_stand_in module _ab_load_modules
        _ab_stand_in ml _ab_load_modules
    fi
}

_ab_offer_tools
