#!/bin/bash
# Serves until the job is cancelled, or ended with `sray stop --job JOBID`.
#SBATCH --nodes=2 --ntasks-per-node=1 --cpus-per-task=2 --mem=6G
#SBATCH --ray-cluster
# shellcheck disable=SC1091
source "${VENV:?name a venv that has ray[serve]}/bin/activate"
python serve.py
