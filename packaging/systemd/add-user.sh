#!/bin/sh
# Creates the account that nodecast.service runs as.
set -e
getent group nodecast >/dev/null || groupadd --system nodecast
getent passwd nodecast >/dev/null ||
	useradd --system --gid nodecast --home-dir /var/lib/nodecast --no-create-home --shell /usr/sbin/nologin nodecast
