# Every value that Python gives the runner. ../inputs.py has a dataclass for each section, with the same
# names, and a test holds the two together. What a job inherits is declared in environment.sh.
#
# An empty value means "no" or "none", and a switch that is on is 1. These declarations are for people and
# for shellcheck: no job runs them.

## StubInputs: at the top of stub.sh, the script that the scheduler gets.

declare _ab_index_variable # the scheduler's variable with this element's index; empty outside an array
declare _ab_index_ranges   # that variable's values: the first, the step and the length of each range
declare _ab_folder         # the batch's folder; empty where files are staged, and then stub.sh sets it
declare _ab_as_lane        # run no element, and become a lane: see ../lanes.py

## BatchInputs: at the top of the batch's `run` file.

declare _ab_token             # names the batch in the event log
declare _ab_event_log         # the file that gets a line for each start and end; empty where files are staged
declare _ab_staged            # the node cannot see the spool, so files travel in in.N/ and out.N/
declare _ab_shard_size        # how many claims, or part files, share one subfolder of the batch's
declare _ab_elements_per_part # how many elements share one part file
declare _ab_host_variable     # the variable with this node's name
declare _ab_hosts_command     # bash that prints the job's nodes; empty unless the job asks for `nodes`
declare _ab_cpus              # the value of ANYBATCH_CPUS
declare _ab_multi_node        # the job asks for `nodes`
declare _ab_time_limit        # one job's limit, in seconds
declare _ab_packed            # the element is a pack: it runs several jobs in turn
declare _ab_pack_time_limit   # the whole pack's limit, in seconds
declare _ab_has_deadlines     # the script must watch the clock: for a pack, or a time limit
declare _ab_has_outputs       # some job declares outputs
declare _ab_restartable       # run a job again if the scheduler restarts it
declare _ab_signal_delay      # seconds by which the scheduler's signal may reach us after the command
declare _ab_vmstat            # the file with the kernel's count of kills for memory
declare _ab_vmstat_line       # how many lines come before that count on the submit host
declare _ab_cgroup_list       # the file that names a process's cgroups
declare _ab_cgroup_root       # where those are mounted
declare _ab_reserved_codes    # exit codes that the scheduler acts on, each between spaces
declare _ab_substitute_code   # what the script exits with in their place
declare _ab_linger_code       # linger.sh, as text: bash then parses it only for a job that needs it
declare -a _ab_lane_command   # starts a lane, if the batch can have any

## JobInputs: in a part file, the arguments of _ab_run_job in this order. The command's words follow.
# Paths are absolute. Where files are staged, they may be relative to the folder that the script starts in.

declare _ab_slot     # the job's position in the batch, which names its claim
declare _ab_id       # the value of ANYBATCH_JOB_ID
declare _ab_index    # the value of ANYBATCH_INDEX
declare _ab_attempt  # the value of ANYBATCH_ATTEMPT
declare _ab_cwd      # the working folder
declare _ab_stdin    # the file to read
declare _ab_stdout   # the file to write
declare _ab_stderr   # likewise; empty to join stdout
declare _ab_shell    # empty to run the words. Else the one word is bash, to hand on as `argument`, `input` or `script`
declare _ab_has_next # another job of the pack follows

## JobOptions: in a part file, those that a job has are set before its call, and _ab_reset_options follows.
# So a job that has none of them pays nothing for them.

declare _ab_has_options    # the job has one of these, or names or joins its streams: it takes the slow path
declare -a _ab_env         # NAME=VALUE, the job's own variables
declare -a _ab_parents     # ok:CLAIM for a parent that must succeed, any:CLAIM for one that must have started
declare -a _ab_earlier_claims # of earlier attempts that were given up: if one succeeded, this one is deferred
declare -a _ab_inputs      # paths in the working folder that must exist before the command
declare -a _ab_outputs     # paths in the working folder that it must write
declare _ab_outputs_file   # for a job that carries on from a checkpoint: what its outputs were at first
declare _ab_warn_after     # seconds after the start at which to warn of the time limit
declare _ab_warn_signal    # the name of the signal that warns
declare _ab_earlier_suffix # what to add to the names of the streams that an earlier attempt left
declare _ab_program_copy   # a staged copy of the program, to run if the node has none
declare _ab_script         # the script that the command starts, from the working folder
declare _ab_script_copy    # that script as it was at the submit
declare _ab_script_in_pieces # it is one that bash reads as it goes
declare -a _ab_stand_in_words # the command's words with the script's stand-in, which runs that copy
declare _ab_job_number     # for a script with directives, as are those below: its id as a number
declare _ab_id_variable    # the scheduler's variable with an id that is this job's alone, to use instead
declare -a _ab_script_variables # NAME=TEMPLATE to set, or NAME to unset
declare _ab_named_stdout   # the template of the file to which _ab_stdout is to be a link
declare _ab_named_stderr   # likewise
declare _ab_appends        # its streams are appended to
declare _ab_script_ranks   # how many ranks it has
declare _ab_script_rank_cpus # the CPUs of each
declare _ab_script_slots_command # bash that prints a node for each slot, if the scheduler places its ranks
declare _ab_host_files     # the start of the paths of its host files
