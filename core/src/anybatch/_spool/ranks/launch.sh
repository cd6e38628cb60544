# shellcheck shell=bash
# Chooses the launcher, and starts the ranks. It runs after `setup`, which may have loaded an MPI, in a
# subshell of the command's own shell. watch.sh and ../runner/processes.sh come before it.
# No variable is local or without the prefix, since it would hide one of the job's from the ranks.
#
# Reads: the inputs below, _ab_claim, ANYBATCH_HOSTS.
# Sets:  files beside the claim, which last while the ranks run.

declare _ab_kind           # a built-in launcher's name, or `template`
declare _ab_own_kind       # the scheduler's own launcher, if it has one
declare _ab_ranks          # in all
declare _ab_nodes          # empty if the scheduler places the ranks
declare _ab_ranks_per_node # likewise
declare _ab_cpus_per_rank
declare _ab_gpus_by_rank  # the job asked for GPUs for each rank
declare _ab_slots_command # bash that prints a node for each slot; empty if a job has only one node
declare _ab_template      # a template's words, as bash
declare _ab_rank_code     # sets the command's words, and then rank.sh

declare _ab_claim

set +eu +C +a
trap - ERR
IFS=$' \t\n'

_ab_hostfile=$_ab_claim.hosts
_ab_rank_file=$_ab_claim.rank
_ab_failures=$_ab_claim.failures
_ab_successes=$_ab_claim.successes
_ab_launcher_file=$_ab_claim.launcher # see _ab_signal_program
trap 'command -p rm -rf -- "$_ab_claim".{hosts,rank,failures,successes,launcher}' EXIT

# Where launchers put a rank's number. Slurm's comes last, since an MPI may start its daemons with srun.
_ab_NUMBER_NAMES=(OMPI_COMM_WORLD_RANK PMI_RANK PMIX_RANK MV2_COMM_WORLD_RANK PALS_RANKID ALPS_APP_PE
    JSM_NAMESPACE_RANK FLUX_TASK_RANK SLURM_PROCID)

_ab_give_up() { # MESSAGE [CODE]
    echo "anybatch: $1" >&2
    exit "${2:-1}"
}

# Sets _ab_rank_hosts to the node of each rank.
# shellcheck disable=SC2206,SC2207 # only the names of hosts are split
_ab_place_ranks() {
    _ab_rank_hosts=()
    _ab_slots=($ANYBATCH_HOSTS)
    if [[ $_ab_nodes ]]; then
        for _ab_name in "${_ab_slots[@]}"; do
            for ((_ab_i = 0; _ab_i < _ab_ranks_per_node; _ab_i++)); do
                _ab_rank_hosts+=("$_ab_name")
            done
        done
        return
    fi
    if ((${#_ab_slots[@]} > 1)); then
        _ab_slots=($(eval "$_ab_slots_command"))
        ((${#_ab_slots[@]} >= _ab_ranks)) || return
    fi
    for ((_ab_i = 0; _ab_i < _ab_ranks; _ab_i++)); do
        _ab_rank_hosts+=("${_ab_slots[_ab_i * ${#_ab_slots[@]} / _ab_ranks]:-$HOSTNAME}")
    done
}

# Prints `COUNT NODE` for each node.
_ab_count_by_node() {
    printf '%s\n' "${_ab_rank_hosts[@]}" | command -p sort | command -p uniq -c
}

# Sets _ab_nodes and _ab_ranks_per_node, which is that of the fullest node.
_ab_measure_placement() {
    _ab_nodes=0 _ab_ranks_per_node=0
    while read -r _ab_count _ab_name; do
        _ab_nodes=$((_ab_nodes + 1))
        ((_ab_count <= _ab_ranks_per_node)) || _ab_ranks_per_node=$_ab_count
    done < <(_ab_count_by_node)
}

_ab_require_hosts() {
    ((${#_ab_rank_hosts[@]} == _ab_ranks)) ||
        _ab_give_up "the scheduler names no nodes for all $_ab_ranks ranks: use a launcher that needs no host file"
}

# Sets _ab_mpirun to the first program on the PATH that is this MPI's. Debian keeps several side by side.
_ab_find_mpirun() { # openmpi|mpich
    for _ab_mpirun in mpirun mpiexec "mpirun.$1"; do
        [[ $(_ab_mpi_of "$_ab_mpirun") != "$1" ]] || return 0
    done
    _ab_give_up "there is no mpirun of $1 on the PATH of $HOSTNAME: load it in setup, or choose another launcher"
}

_ab_mpi_of() { # PROGRAM
    case $(exec "$1" --version 2>&1 </dev/null) in
    *"Open MPI"* | *OpenRTE* | *"Spectrum MPI"*) echo openmpi ;;
    *HYDRA* | *"Intel(R) MPI"*) echo mpich ;;
    esac
} 2>/dev/null

# An MPI's own launcher comes first: under any other, its program may run as many worlds of one rank each.
_ab_choose_kind() {
    _ab_mpirun=$(type -P mpirun mpiexec)
    _ab_mpirun=${_ab_mpirun%%$'\n'*}
    _ab_mpirun=${_ab_mpirun##*/} # by a whole path, Open MPI's would put its own folder first on the PATH
    _ab_kind=${_ab_mpirun:+$(_ab_mpi_of "$_ab_mpirun")}
    _ab_kind=${_ab_kind:-$_ab_own_kind}
    if [[ -z $_ab_kind && $_ab_mpirun ]]; then
        _ab_give_up "$_ab_mpirun is of no MPI that anybatch knows: describe it under [launchers], or use fork"
    fi
    _ab_kind=${_ab_kind:-fork}
}

# Each of these sets _ab_words, which start a program on every rank.

_ab_words_for_srun() {
    _ab_words=(srun "--ntasks=$_ab_ranks" "--cpus-per-task=$_ab_cpus_per_rank"
        --kill-on-bad-exit=1 --wait=0 --export=ALL --input=0)
    if [[ $_ab_nodes ]]; then
        _ab_words+=("--nodes=$_ab_nodes" "--ntasks-per-node=$_ab_ranks_per_node")
    fi
    if [[ $_ab_gpus_by_rank ]]; then # as under any other launcher, a rank sees all that the job has on its node
        _ab_words+=(--gpu-bind=none)
    fi
    # With no PMI, each rank of an MPI program would do all the work, as a world of its own. Every Slurm has pmi2.
    _ab_no_pmi='MpiDefault += (none|\(null\))'
    if [[ -z ${SLURM_MPI_TYPE-} && $(scontrol show config 2>/dev/null </dev/null) =~ $_ab_no_pmi ]]; then
        _ab_words+=(--mpi=pmi2)
    fi
}

# It would bind each rank to one core, and the same cores in every job on a node.
_ab_words_for_openmpi() {
    _ab_require_hosts
    [[ $_ab_mpirun ]] || _ab_find_mpirun openmpi
    _ab_count_by_node | while read -r _ab_count _ab_name; do
        echo "$_ab_name slots=$_ab_count"
    done >"$_ab_hostfile"
    _ab_words=("$_ab_mpirun" -np "$_ab_ranks" --hostfile "$_ab_hostfile" --map-by slot --bind-to none)
    # Other nodes get only the variables that are named. Some are each node's own.
    [[ $ANYBATCH_HOSTS == *" "* && -z ${OMPI_MCA_mca_base_env_list-} ]] || return 0
    for _ab_name in $(compgen -e); do
        case $_ab_name in
        _ | PWD | SHLVL | HOST | HOSTNAME | TMP | TMPDIR | *_VISIBLE_DEVICES | SLURM* | OMPI_*) ;;
        *) _ab_words+=(-x "$_ab_name") ;;
        esac
    done
}

_ab_words_for_mpich() {
    _ab_require_hosts
    [[ $_ab_mpirun ]] || _ab_find_mpirun mpich
    _ab_count_by_node | while read -r _ab_count _ab_name; do
        echo "$_ab_name:$_ab_count"
    done >"$_ab_hostfile"
    _ab_words=("$_ab_mpirun" -n "$_ab_ranks" -f "$_ab_hostfile")
}

_ab_words_for_template() {
    [[ $_ab_template != *_ab_hostfile* ]] || _ab_require_hosts
    [[ $_ab_nodes ]] || _ab_measure_placement
    printf '%s\n' "${_ab_rank_hosts[@]}" >"$_ab_hostfile"
    eval "_ab_words=($_ab_template)"
}

# The command travels in a file, since launchers take words such as `:` for their own, wherever they stand.
_ab_write_rank_file() {
    printf '_ab_failures=%q _ab_successes=%q _ab_number_names=%q\n' \
        "$_ab_failures" "$_ab_successes" "${_ab_NUMBER_NAMES[*]}" &&
        printf 'export ANYBATCH_RANKS=%q ANYBATCH_CPUS=%q ANYBATCH_LAUNCH_ID=%q\n' \
            "$_ab_ranks" "$_ab_cpus_per_rank" "$$-$RANDOM-$RANDOM" &&
        printf '%s' "$_ab_rank_code"
} >"$_ab_rank_file"

_ab_start() { # WORD...
    {
        trap - INT QUIT # bash starts a background subshell with these ignored
        exec -- "$@"
    } <&0 &
    _ab_children+=($!)
}

_ab_fork_ranks() {
    _ab_require_hosts
    [[ $ANYBATCH_HOSTS != *" "* ]] ||
        _ab_give_up "the ranks are on several nodes, where fork cannot start them: ask for nodes=1, or load an MPI in setup for launcher auto"
    _ab_start "$BASH" "$_ab_rank_file" 0
    for ((_ab_i = 1; _ab_i < _ab_ranks; _ab_i++)); do
        _ab_start "$BASH" "$_ab_rank_file" "$_ab_i" </dev/null
    done
}

_ab_mpirun='' _ab_children=()
_ab_place_ranks
[[ $_ab_kind != auto ]] || _ab_choose_kind
_ab_write_rank_file && : >"$_ab_failures" || exit 1
command -p rm -rf -- "$_ab_successes" # a restart has the same claim
command -p mkdir -- "$_ab_successes" || exit 1
unset -v "${_ab_NUMBER_NAMES[@]}"
trap : TERM INT HUP QUIT XCPU USR1 USR2 ALRM # the ranks get these too, and this shell must outlast them
if [[ $_ab_kind == fork ]]; then
    _ab_fork_ranks
    _ab_watch_ranks 0
else
    "_ab_words_for_$_ab_kind"
    type -P -- "${_ab_words[0]}" >/dev/null ||
        _ab_give_up "the launcher ${_ab_words[0]} is not on the PATH of $HOSTNAME: load it in setup" 127
    _ab_start "${_ab_words[@]}" "$BASH" "$_ab_rank_file"
    echo "${_ab_children[0]}" >"$_ab_launcher_file"
    _ab_watch_ranks 3
fi
