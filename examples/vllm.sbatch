#!/bin/bash
# Serves one model from 2 nodes of 2 GPUs: tensor parallel within a node, pipeline parallel across.
# sray has set each node's VLLM_HOST_IP, and a VLLM_PORT that no other job has.
# The first argument names the model, and any others go to `vllm serve`.
#
# The tests run this with a build of vLLM for CPUs, on placeholder GPUs.
#SBATCH --nodes=2 --ntasks-per-node=1 --cpus-per-task=8 --gpus-per-task=2 --mem=64G
#SBATCH --ray-cluster
set -e
# shellcheck disable=SC1091
source "${VENV:?name a venv that has vllm and Ray}/bin/activate"
export VLLM_RPC_BASE_PATH=$SRAY_FOLDER # for sockets that vLLM would leave in /tmp

# The node's other users can reach any port, and VLLM_API_KEY does not guard /invocations. Only you
# can open a socket in the cluster's private folder, and `sray forward` finds it there by its name.
echo "on a login node: sray forward --job $SLURM_JOB_ID vllm.sock ~/vllm-$SLURM_JOB_ID.sock"
echo "and beside it: curl --unix-socket ~/vllm-$SLURM_JOB_ID.sock http://localhost/v1/models"
vllm serve "${1:?name a model}" --distributed-executor-backend ray \
    --tensor-parallel-size "$SRAY_GPUS_PER_NODE" --pipeline-parallel-size "$SRAY_NODES" \
    --uds "$SRAY_FOLDER/vllm.sock" "${@:2}"
