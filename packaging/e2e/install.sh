#!/usr/bin/env bash
# Installs the outside programs that `make e2e` and `make bench` need, on Debian 12, as root,
# with micromamba on PATH. Debian starts the services that it installs: use a throwaway machine.
set -euo pipefail
cd "$(dirname "$0")/../.."

apt-get update
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
	qemu-system-x86 qemu-utils qemu-user mmdebstrap e2fsprogs rpm iproute2 nftables openssl curl \
	prometheus prometheus-node-exporter slurmctld slurm-client munge chromium fonts-dejavu-core
micromamba create -y -p "$PWD/.tools" -c conda-forge kubernetes-server=1.34 kubernetes-client=1.34 etcd
