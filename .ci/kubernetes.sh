# shellcheck shell=bash
# Sourced from the repository root. Puts helm, kubectl and tofu on PATH.
infra/local/cluster clients
export PATH="$PATH:$PWD/.services/cluster/clients/bin"
