#!/usr/bin/env bash
# Workers for one experiment. They inherit the submitting shell's PATH, URLs and login.
#
#     sbatch deploy/slurm-workers.sh NAME
#
#SBATCH --job-name=stackyard
#SBATCH --array=1-8
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=2G
#SBATCH --time=02:00:00
#SBATCH --requeue
#SBATCH --signal=B:TERM@60
set -euo pipefail

# Without both, a worker would look for a local workspace.
: "${STACKYARD_STORAGE:?export it before sbatch}" "${MLFLOW_TRACKING_URI:?export it before sbatch}"

# exec, so that the worker itself gets the SIGTERM before the time limit.
exec stackyard worker "${1:?give the name of an experiment}" --workers="${SLURM_CPUS_PER_TASK:-1}"
