#!/bin/bash
# Every kind of client finds the cluster, and the workers have what the script exported.
#SBATCH --nodes=2 --ntasks-per-node=1 --cpus-per-task=2
#SBATCH --ray-cluster
set -e
# shellcheck disable=SC1091
source "${VENV:?name a venv that has Ray}/bin/activate"
export GREETING="hello from the script"

ray status
python -c 'import ray; ray.init(address="auto"); print("auto sees", len(ray.nodes()), "nodes")'
python - <<'PYTHON'
import os, ray
ray.init()
for node in ray.nodes():
    where = {"sray/node": node["Labels"]["sray/node"]}
    read = ray.remote(label_selector=where)(lambda: os.environ["GREETING"])
    print(where["sray/node"], "says", ray.get(read.remote()))
PYTHON
