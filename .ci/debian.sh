# shellcheck shell=bash
# Installs a browser for the dashboard's tests, and Prometheus with promtool for the alert rules.
if ! command -v chromium >/dev/null || ! command -v promtool >/dev/null; then
    apt-get update -qq && apt-get install --yes -qq --no-install-recommends chromium prometheus >/dev/null
fi
