# shellcheck shell=bash
# Sourced from the repository root. Puts SeaweedFS, PostgreSQL and Valkey on PATH; the tests start and stop them.
if [ ! -x .services/stores/bin/weed ]; then
    micromamba create --yes --quiet --prefix "$PWD/.services/stores" --channel conda-forge seaweedfs postgresql valkey-server
fi
export PATH="$PATH:$PWD/.services/stores/bin"
