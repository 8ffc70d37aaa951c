#!/bin/bash
# Submit this several times, as any users: each job sees its own cluster and no other.
#SBATCH --nodes=2 --ntasks-per-node=1 --cpus-per-task=2
#SBATCH --ray-cluster
set -e
# shellcheck disable=SC1091
source "${VENV:?name a venv that has Ray}/bin/activate"
python - <<'PYTHON'
import ray
ray.init()
print("jobs in this cluster:", *{node["Labels"]["sray/job"] for node in ray.nodes()})
print(f"CPUs: {ray.cluster_resources()['CPU']:.0f}")
PYTHON
"$@" # anything else to run while the cluster is up
