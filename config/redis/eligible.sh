#!/bin/sh
# Succeeds if the Redis at HOST PORT may be promoted, and prints its replication offset.
set -eu
info=$(redis-cli -e -h "$1" -p "$2" INFO replication | tr -d '\r')

# A replica that is loading, or has never been in sync, does not hold the data.
case $info in
  *master_sync_in_progress:1* | *master_link_down_since_seconds:-1*) exit 1 ;;
esac
echo "$info" | sed -n 's/^master_repl_offset://p'
