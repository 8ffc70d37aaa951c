#!/bin/bash
# Fine-tunes a Hugging Face model with Ray Train. The job starts on one node, adds a second for the
# second worker, and is requeued until the training has finished. Submit it from this folder:
#     VENV=~/venv sbatch finetune.sbatch distilbert/distilgpt2 book.txt
# Add --gpus-per-task=1 to train on GPUs. The example needs Ray 2.58 or later.
#SBATCH --nodes=1 --ntasks-per-node=1 --cpus-per-task=2 --mem=7G --time=30
#SBATCH --ray-cluster --ray-max-nodes=2 --ray-requeue=2m
set -e
# shellcheck disable=SC1091
source "${VENV:?name a venv that has ray[train], torch and transformers}/bin/activate"

# The second node may wait long in Slurm's queue, and Train would start over each minute.
export RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S=1800
python finetune.py "$@"
echo "the training has finished"
