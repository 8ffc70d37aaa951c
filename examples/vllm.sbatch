#!/bin/bash
# Serves one model from 2 nodes of 2 GPUs: tensor parallel within a node, pipeline parallel across.
# sray has set each node's VLLM_HOST_IP, and a VLLM_PORT that no other job has.
#
# The tests check what vLLM asks of Ray, on placeholder GPUs. vLLM itself has not been run.
#SBATCH --nodes=2 --ntasks-per-node=1 --cpus-per-task=8 --gpus-per-task=2 --mem=64G
#SBATCH --ray-cluster
set -e
# shellcheck disable=SC1091
source "${VENV:?name a venv that has vllm and Ray}/bin/activate"

# Ray's token does not guard vLLM's port, which every user of the cluster can reach.
export VLLM_API_KEY=${VLLM_API_KEY:?export a secret for clients to send}

echo "serving on http://$SRAY_HEAD_ADDR:$SRAY_FREE_PORT/v1"
vllm serve "${1:?name a model}" --distributed-executor-backend ray \
    --tensor-parallel-size "$SRAY_GPUS_PER_NODE" --pipeline-parallel-size "$SRAY_NODES" \
    --host "$SRAY_HEAD_ADDR" --port "$SRAY_FREE_PORT"
