#!/bin/bash
# Ray Train, across three runs of a job that is too short for it. It needs Ray 2.58 or later.
#SBATCH --nodes=2 --ntasks-per-node=1 --cpus-per-task=2 --mem=6G --time=2
#SBATCH --ray-cluster --ray-requeue=45s
# shellcheck disable=SC1091
source "${VENV:?name a venv that has ray[train] and torch}/bin/activate"
python train.py "$@"
echo "the training has finished"
