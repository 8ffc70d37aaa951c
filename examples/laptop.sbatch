#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=1 --cpus-per-task=2
#SBATCH --ray-cluster
# shellcheck disable=SC1091
source "${VENV:?name a venv that has Ray}/bin/activate"
python laptop.py
