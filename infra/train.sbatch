#!/usr/bin/env bash
# sbatch infra/train.sbatch /shared/h100 --model quadim --out /shared/run
# Two minutes before its time is up the run is told to stop, and saves its step. Submit it again to go on.
#SBATCH --job-name=qdist
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@120
#SBATCH --requeue
set -euo pipefail
MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
export MASTER_ADDR MASTER_PORT=$((20000 + SLURM_JOB_ID % 10000))
export WORLD_SIZE=$SLURM_NTASKS LOCAL_SIZE=1 OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
# shellcheck disable=SC2016  # each task expands these itself
srun --kill-on-bad-exit bash -c 'RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID exec python launch/train.py "$@"' qdist "$@"
