#!/bin/bash
# The supervisor VM's startup script. tpu.py assigns the lower-case variables above this line.
# shellcheck disable=SC2154
set -u
export HOME=${HOME:-/root}

supervise() {
  mkdir -p "${SELDJAX_HOME:=/opt/seldjax}" && cd "$SELDJAX_HOME" &&
    gcloud storage cp "$folder/code.tar.gz" code.tar.gz && tar -xzf code.tar.gz &&
    python3 launch/supervisor.py <<<"$job"
}

# After a crash, as after a reboot, supervisor.py carries on from its record in the bucket.
for _ in 1 2 3 4 5; do
  supervise && break
  sleep "${SELDJAX_POLL_SECONDS:-30}"
done
gcloud "${delete_self[@]}" --quiet
