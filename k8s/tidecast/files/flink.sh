# A second job would send every bar again.
running=$(python -c '
import json, os, urllib.request
jobs = json.load(urllib.request.urlopen("http://" + os.environ["FLINK"] + "/jobs/overview", timeout=30))["jobs"]
print(*(job["jid"] for job in jobs if job["name"] == "tidecast-bars" and job["state"] not in ("FAILED", "CANCELED", "FINISHED")))')
[ -n "$running" ] || exec tidecast flink-sql --out /tmp/bars.sql "$@"
echo "The job runs already, as $running. To change it, cancel it and upgrade."
