#!/bin/bash
#SBATCH --job-name=daskcorr
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#SBATCH --time=12:00:00
#SBATCH --requeue
# Run any daskcorr command on workers in Slurm jobs, from an environment that has daskcorr[slurm]:
#   WORKERS=20 sbatch job.sbatch cluster atlas.zarr --preset single-cell -k 30 -o cells
# The data, the output and this folder must be on a file system that all nodes share.
# After a pre-emption or the wall time, the same line resumes.
set -euo pipefail
exec daskcorr "$@" --cluster slurm --workers "${WORKERS:-4}" --scratch "${SCRATCH:-$PWD}/daskcorr-scratch"
