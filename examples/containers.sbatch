#!/bin/bash
# Ray is only in the image. Every node runs Ray in it, with the driver's mounts and variables.
#SBATCH --nodes=2 --ntasks-per-node=1 --cpus-per-task=4
#SBATCH --ray-cluster
apptainer exec "${IMAGE:?name an image that has Ray}" python sleepers.py
