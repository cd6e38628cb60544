# shellcheck shell=bash
# The submitter reached its folder through a symbolic link. A job in or below that folder sees the same path
# in PWD, if it leads there on this node too.
#
# Reads: the inputs below, _ab_cwd.
# Sets:  _ab_command_steps.

declare _ab_real_folder    # the submitter's working folder
declare _ab_logical_folder # its PWD

declare _ab_cwd

_ab_use_logical_folder() {
    if [[ $_ab_cwd/ == "$_ab_real_folder"/* && $_ab_logical_folder${_ab_cwd#"$_ab_real_folder"} -ef . ]]; then
        export PWD=$_ab_logical_folder${_ab_cwd#"$_ab_real_folder"}
    fi
}

_ab_command_steps+=(_ab_use_logical_folder)
