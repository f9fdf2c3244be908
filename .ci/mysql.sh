#!/bin/sh
# Installs MySQL's server in build/mysql, from which the tests start and stop one of their own.
# Debian has only MariaDB, so it comes from conda-forge. Without a client for that, this does
# nothing, and those tests skip.
set -u

prefix="$(pwd)/build/mysql"
if [ -x "$prefix/bin/mysqld" ] || mysqld --version 2>/dev/null | grep -qv MariaDB; then
    exit 0
fi

for client in micromamba mamba conda; do
    if command -v "$client" >/dev/null; then
        "$client" create --yes --quiet --prefix "$prefix" --override-channels \
            --channel conda-forge "mysql-server=8.4" >/dev/null && exit 0
    fi
done
echo "MySQL could not be installed (it takes micromamba or conda), so its tests will skip." >&2
