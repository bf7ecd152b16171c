# shellcheck shell=bash
# Sourced from the repository root. Unpacks a real Triton; the tests start and stop it.
export TIDECAST_TRITON_DIR=$PWD/.services/triton
.venv/bin/tidecast triton install
