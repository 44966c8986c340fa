#!/bin/bash
# Every TPU host's startup script. machines.py assigns the lower-case variables above this line.
# There is no `set -e` outside `train`: whatever fails, the deletion at the end must be reached.
# shellcheck disable=SC2154
set -u
export HOME=${HOME:-/root} PATH=$PATH:/snap/bin
poll=${SELDJAX_POLL_SECONDS:-30}
grace=${SELDJAX_GRACE_SECONDS:-180}
log_name=$HOSTNAME-$(date +%s).log

retry() {
  for _ in 1 2 3 4; do
    "$@" && return
    sleep "$poll"
  done
  "$@"
}

report() {
  echo "$1" >report
  retry gcloud storage cp report "$reports/$HOSTNAME"
}

copy_log() {
  # From a snapshot, because an upload fails if its file grows meanwhile.
  cp log log.copy && gcloud storage cp log.copy "$logs/$log_name"
}

train() {
  set -e
  ulimit -n "$(ulimit -Hn)"
  retry gcloud storage cp "$folder/code.tar.gz" code.tar.gz
  tar -xzf code.tar.gz
  if ! command -v uv && ! python3 -m pip --version; then
    retry apt-get update
    retry apt-get install --yes python3-pip
  fi
  retry bash launch/setup.sh tpu venv
  for index in "${!data[@]}"; do
    mkdir -p "data/$index"
    retry gcloud storage rsync "${data[index]}" "data/$index" --recursive --no-user-output-enabled
  done
  export JAX_COMPILATION_CACHE_DIR=$compilation_cache PYTHONUNBUFFERED=1
  exec venv/bin/python -m seldjax train "${train_flags[@]}"
}

run_and_report() {
  mkdir -p "${SELDJAX_HOME:=/opt/seldjax}" && cd "$SELDJAX_HOME" || return
  retry command -v gcloud # a snap, which may be mounted late in the boot
  if gcloud storage cat "$reports/$HOSTNAME" 2>/dev/null; then
    report rebooted # by maintenance; the supervisor starts all hosts afresh
    return
  fi
  report running

  train >log 2>&1 &
  trainer=$!
  trap 'kill "$trainer"' TERM
  while kill -0 "$trainer" 2>/dev/null; do
    late=$(($(date +%s) - deadline))
    if ((late > grace)); then
      kill -KILL "$trainer"
      break
    elif ((late >= 0)) && [[ ! -v asked_to_save ]]; then
      asked_to_save=true
      kill "$trainer"
    fi
    copy_log
    sleep "$poll" &
    wait $! # unlike a plain sleep, this lets the trap run at once
  done
  wait "$trainer"
  code=$?
  retry copy_log
  report "$code"
}

run_and_report
if [[ $keep == false ]]; then
  # The supervisor normally deletes the TPU during this pause. What follows is in case it died.
  sleep $((3 * grace)) || exit # cut short by a shutdown, which may be a preemption
  until gcloud "${delete_self[@]}" --quiet; do sleep "$poll"; done
fi
