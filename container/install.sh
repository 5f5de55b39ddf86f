#!/bin/sh
# The image's steps, for root on a bare Debian 12.
#   install.sh base         Java, Python, torch and the user: the large layer, which seldom changes
#   install.sh framelane    Framelane and its EXTRAS, from /opt/source
set -eu
export DEBIAN_FRONTEND=noninteractive PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
umask 022

case $1 in
base)
  mkdir -p /usr/share/man/man1 # the slim image lacks it, and Java's package links into it
  apt-get update -qq
  apt-get install -y -qq --no-install-recommends \
    ca-certificates openjdk-17-jre-headless python3-venv tini
  apt-get clean
  rm -rf /var/lib/apt/lists/*

  groupadd --gid 10001 framelane
  useradd --uid 10001 --gid 10001 --no-log-init --home-dir /data --shell /usr/sbin/nologin framelane
  install -d -o framelane -g framelane /data /models

  python3 -m venv /opt/framelane
  # Debian's own pip refuses some wheels of PyTorch's index, whose names differ in case.
  /opt/framelane/bin/pip install --upgrade pip
  /opt/framelane/bin/pip install ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch torchvision
  ;;
framelane)
  /opt/framelane/bin/pip install "/opt/source[$EXTRAS]"
  install -m 644 /opt/source/container/health.py /opt/health.py
  rm -rf /opt/source
  ;;
esac
