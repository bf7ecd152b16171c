# Submits the script in $1, which exists only if the job is not running yet.
[ -e "$1" ] || exit 0
# The SQL client echoes each statement, with the Kafka password in it, and exits with 0 even if a statement fails.
# Its output therefore stays in the pod, and only the job's ID or the names of the exceptions are logged.
"${FLINK_HOME:-/opt/flink}/bin/sql-client.sh" "-Drest.address=${FLINK%:*}" "-Drest.port=${FLINK##*:}" -f "$1" >"$1.log" 2>&1 || true
if grep -oE 'Job ID: [0-9a-f]{32}' "$1.log"; then
    exit 0
fi
echo "Flink at $FLINK accepted no job. Check its address, and that the image has the Kafka connector's jar. The client raised:"
grep -oE '\b(org|java)\.[A-Za-z0-9.]+(Exception|Error)\b' "$1.log" | sort -u
exit 1
