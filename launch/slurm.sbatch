#!/bin/bash
# Trains with one process for each GPU. Options given to sbatch override those below.
#   sbatch --nodes=2 launch/slurm.sbatch --config configs/seld.py --config.data.root=DIR
#   bash launch/slurm.sbatch --dry-run --config configs/seld.py
#SBATCH --job-name=seldjax
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=4G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@300
set -u

# Some versions of srun do not inherit --cpus-per-task. The trainer ends its own processes when
# one exits, and Slurm must not kill those that are still saving. It does so ten minutes later,
# in case one died before joining: the others would wait an hour for it.
command=(srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-8}" --kill-on-bad-exit=0 --wait=600
  python -u -m seldjax train --distributed)
dry_run=false
for argument; do
  if [[ $argument == --dry-run ]]; then dry_run=true; else command+=("$argument"); fi
done
if $dry_run; then
  printf '%q ' "${command[@]}"
  echo
  exit
fi
if [[ -z ${SLURM_JOB_ID:-} ]]; then
  echo "Submit this script with sbatch, or add --dry-run." >&2
  exit 2
fi

near_time_limit=false
ended_by_slurm=false
# Signal through scancel: srun would answer SIGTERM by killing its tasks before they save.
trap 'near_time_limit=true; scancel --signal=TERM "$SLURM_JOB_ID"' USR1
# scancel or preemption. Slurm itself requeues after preemption; stay until the run has saved.
trap 'ended_by_slurm=true' TERM

"${command[@]}" &
step=$!
while kill -0 "$step" 2>/dev/null; do wait "$step"; done # a trap cuts `wait` short
wait "$step"
code=$?

# With a grace time, preemption signals only the tasks, and a job that then exits is not requeued.
preempted() { [[ $(scontrol show job "$SLURM_JOB_ID") =~ [[:space:]]PreemptTime=[0-9] ]]; }

if ((code == 143)) && ! $ended_by_slurm && { $near_time_limit || preempted; }; then
  if ((${SLURM_RESTART_COUNT:-0} < ${SELDJAX_RESTARTS:-10})); then
    scontrol requeue "$SLURM_JOB_ID"
  else
    echo "Not requeued: SELDJAX_RESTARTS is used up. Submit the same command to resume." >&2
  fi
fi
exit "$code"
