# A stand-in for uv, whose environment's Python is the stand-in trainer.
if [[ $1 == venv ]]; then
  mkdir "${!#}/bin" && ln -s "$(command -v trainer)" "${!#}/bin/python"
elif [[ -e ${0%/*}/offline ]]; then
  echo "error: Failed to fetch" >&2
  exit 1
fi
