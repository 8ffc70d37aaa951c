#!/bin/bash
# A Legate program beside a Ray cluster, on the same nodes. Submit it from this folder. It needs
# Open MPI, and a Legate that is built with a network, such as PyPI's 26.1.0: see sray-libraries(7).
#SBATCH --nodes=2 --ntasks-per-node=1 --cpus-per-task=2 --mem=6G
#SBATCH --ray-cluster
set -e
# shellcheck disable=SC1091
source "${VENV:?name a venv that has Ray, legate and nvidia-cupynumeric}/bin/activate"

python -c 'import ray; ray.init(); print("Ray has", len(ray.nodes()), "nodes")'

# Legate would size itself from the whole machine, so tell it what each node can spare.
legate --launcher mpirun --launcher-extra="--hostfile $SRAY_HOSTFILE" --nodes "$SRAY_NODES" \
    --cpus 1 --gpus 0 --sysmem 1000 heat.py

python check.py
