#!/bin/bash
# Ray Train, with one worker on each node. Add --gpus-per-task=1 to train on GPUs.
# A job that reaches its time limit goes on from the last checkpoint when it is submitted again.
#SBATCH --nodes=2 --ntasks-per-node=1 --cpus-per-task=4 --mem=6G
#SBATCH --ray-cluster
# shellcheck disable=SC1091
source "${VENV:?name a venv that has ray[train] and torch}/bin/activate"
python train.py "$@"
