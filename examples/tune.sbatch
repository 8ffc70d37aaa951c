#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=1 --cpus-per-task=2 --mem=6G
#SBATCH --ray-cluster
# shellcheck disable=SC1091
source "${VENV:?name a venv that has ray[tune]}/bin/activate"
python tune.py
