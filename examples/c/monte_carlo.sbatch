#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=1 --cpus-per-task=2
#SBATCH --ray-cluster

# Submit this from its own folder, in an environment whose python3 has Ray.
set -eu

read -ra flags < <(pkg-config --cflags --libs cluster)
cc -O2 monte_carlo.c "${flags[@]}" -o monte_carlo
./monte_carlo
