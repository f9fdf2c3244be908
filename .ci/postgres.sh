#!/bin/sh
# Installs PostgreSQL's programs, from which the tests start and stop a server of their own.
# Where that is not possible it does nothing, and those tests skip.
set -u

if command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1; then
    exit 0
fi
if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    exit 0
fi

export DEBIAN_FRONTEND=noninteractive
install() { apt-get install -qq --no-install-recommends "$1" >/dev/null; }

# Without this setting the package would create a cluster and leave it running.
apt-get update -qq &&
    install postgresql-common &&
    mkdir -p /etc/postgresql-common/createcluster.d &&
    echo "create_main_cluster = false" >/etc/postgresql-common/createcluster.d/no-cluster.conf &&
    install postgresql ||
    echo "PostgreSQL could not be installed, so its tests will skip." >&2
