# A first start that is cut short leaves only a draft.
if [ ! -d postgres ]; then
    rm -rf draft
    printenv PGPASSWORD >/tmp/password
    initdb --pgdata=draft --username=tidecast --pwfile=/tmp/password --auth=scram-sha-256 --encoding=UTF8 --locale=C
    echo 'host all all all scram-sha-256' >>draft/pg_hba.conf
    mv draft postgres
fi
chmod 700 postgres
# SIGTERM would wait for every client to leave. SIGINT ends their sessions and shuts down cleanly.
postgres -D postgres -c listen_addresses='*' -c unix_socket_directories=/tmp -c max_connections=300 &
trap 'kill -INT $!; wait $!' TERM INT
wait $!
