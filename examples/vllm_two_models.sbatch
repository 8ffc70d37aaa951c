#!/bin/bash
# Serves two models from one job. Each engine gets half of the GPUs, and Ray chooses which.
# The first two arguments name the models, and any others go to both `vllm serve` commands.
#
# The tests run this with a build of vLLM for CPUs, on placeholder GPUs.
#SBATCH --nodes=2 --ntasks-per-node=1 --cpus-per-task=8 --gpus-per-task=2 --mem=64G
#SBATCH --ray-cluster
set -e
# shellcheck disable=SC1091
source "${VENV:?name a venv that has vllm and Ray}/bin/activate"
export VLLM_RPC_BASE_PATH=$SRAY_FOLDER # for sockets that vLLM would leave in /tmp
first=${1:?name two models} second=${2:?name two models}
shift 2

serve() {
    local name=$1
    shift
    echo "on a login node: sray forward --job $SLURM_JOB_ID $name.sock ~/$name-$SLURM_JOB_ID.sock"
    echo "and beside it: curl --unix-socket ~/$name-$SLURM_JOB_ID.sock http://localhost/v1/models"
    vllm serve "$@" --distributed-executor-backend ray \
        --tensor-parallel-size $((SRAY_GPUS / 2)) --uds "$SRAY_FOLDER/$name.sock" &
}

serve first "$first" "$@"
serve second "$second" "$@"
wait -n # the job ends when either engine does
