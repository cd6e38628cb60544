# shellcheck shell=bash
# For a scheduler that names an element by the array's id and an index, as in `qdel $JOB_ID.$SGE_TASK_ID`.
# With the job's own index, that pair could name a sibling. So the id then becomes the element's whole name:
# alone it names this element, and with an index after it, none.
#
# Reads: the inputs below, _ab_index_name, _ab_index.
# Sets:  _ab_command_steps.

declare _ab_id_name      # the variable with the array's id
declare _ab_before_index # what stands between the id and the index in an element's name
declare _ab_after_index  # and what follows the index

declare _ab_index_name _ab_index

_ab_schedulers_index=${!_ab_index_name}

_ab_name_own_element() {
    if [[ $_ab_index != "$_ab_schedulers_index" ]]; then
        export "$_ab_id_name=${!_ab_id_name}$_ab_before_index$_ab_schedulers_index$_ab_after_index"
    fi
}

_ab_command_steps+=(_ab_name_own_element)
