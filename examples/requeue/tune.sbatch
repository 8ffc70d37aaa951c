#!/bin/bash
# Ray Tune, across three runs of a job that is too short for it.
#SBATCH --nodes=2 --ntasks-per-node=1 --cpus-per-task=1 --mem=6G --time=2
#SBATCH --ray-cluster --ray-requeue=55s
# shellcheck disable=SC1091
source "${VENV:?name a venv that has ray[tune]}/bin/activate"
python tune.py "$@"
echo "the search has finished" # sray ends the earlier runs before this line
