#!/bin/bash
# An Open MPI program beside a Ray cluster, on the same nodes. Submit it from this folder, with
# Ray and mpi4py at hand. mpirun starts its ranks through Slurm, so it needs no ssh.
#SBATCH --nodes=2 --ntasks-per-node=1 --cpus-per-task=2
#SBATCH --ray-cluster
set -e

python -c 'import ray; ray.init(); print("Ray has", len(ray.nodes()), "nodes")'

# Open MPI puts no more ranks on a node than Slurm has tasks there, unless it is told of the CPUs.
SLURM_TASKS_PER_NODE=$SLURM_JOB_CPUS_PER_NODE \
    mpirun --hostfile "$SRAY_HOSTFILE" python allreduce.py
