#!/bin/bash
# Installs this checkout, with the pinned versions, into a Python 3.12 environment.
set -euo pipefail

if [[ $# != 2 || ! $1 =~ ^(tpu|cuda|cuda12|cuda13|cpu)$ ]]; then
  echo "usage: launch/setup.sh tpu|cuda13|cuda12|cpu FOLDER" >&2
  exit 2
fi
mkdir -p -- "$2"
venv=$(realpath -- "$2")
package=".[$1]"
[[ $1 != cpu ]] || package=.
cd "$(dirname "$0")/.."

# TPU images and clusters have a Python too old for JAX. uv fetches 3.12 if there is none.
if ! command -v uv >/dev/null; then
  tools=$(mktemp -d)
  trap 'rm -r "$tools"' EXIT
  python3 -m pip install --quiet --target "$tools" uv==0.14.0
  PATH=$tools/bin:$PATH
fi
[[ -x $venv/bin/python ]] || uv venv --python 3.12 "$venv"
uv pip install --python "$venv/bin/python" --constraint launch/constraints.txt --editable "$package"
