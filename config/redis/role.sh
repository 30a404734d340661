#!/bin/sh
# Carries out an order about roles on the Redis at HOST PORT. Every order is safe to repeat.
set -eu
host=$1 port=$2

# With -e, an error reply fails the command.
redis() { redis-cli -e -h "$host" -p "$port" "$@"; }

case $WARMFRONT_ORDER in
  promote)
    redis REPLICAOF NO ONE
    redis CONFIG SET min-replicas-to-write 0
    ;;
  demote)
    # It stops taking writes but stays the source, so that its replicas catch up before one of them takes over.
    redis CONFIG SET min-replicas-to-write 999
    ;;
  transfer)
    redis REPLICAOF "$WARMFRONT_PRIMARY_HOST" "$WARMFRONT_PRIMARY_PORT"
    redis CONFIG SET min-replicas-to-write 0
    ;;
  *) exit 1 ;;
esac
