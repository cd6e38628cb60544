# shellcheck shell=bash
# For a scheduler that names an element by the array's id and an index, as in `qdel $JOB_ID.$SGE_TASK_ID`.
# With the job's own index, that pair could name a sibling. So the id then becomes one such as 41_2, which is
# unique to the element and names no job. The scheduler's own form will not do: `qdel 41.2.3` deletes all of 41.
#
# Reads: the input below, _ab_index_name, _ab_index.
# Sets:  _ab_command_steps.

declare _ab_id_name # the variable with the array's id

declare _ab_index_name _ab_index

_ab_schedulers_index=${!_ab_index_name}

_ab_disarm_id() {
    if [[ $_ab_index != "$_ab_schedulers_index" ]]; then
        export "$_ab_id_name=${!_ab_id_name}_$_ab_schedulers_index"
    fi
}

_ab_command_steps+=(_ab_disarm_id)
