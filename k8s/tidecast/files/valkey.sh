printf 'requirepass %s\nappendonly yes\n' "$password" >/tmp/valkey.conf
exec valkey-server /tmp/valkey.conf
