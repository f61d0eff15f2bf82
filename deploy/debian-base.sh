#!/bin/sh
# Makes a Debian root file system with Python in the folder $1, to stand in for the Dockerfile's base image.
# DEBIAN_MIRROR replaces debootstrap's default mirror.
set -eu

folder=$1
draft=$folder.draft

# An interrupted run may have left /proc mounted in the draft.
rm -rf --one-file-system "$draft"
mkdir -p "$draft"
debootstrap --variant=minbase --include=ca-certificates,python-is-python3,python3-venv \
    bookworm "$draft" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
rm -f "$draft"/var/cache/apt/archives/*.deb
mv "$draft" "$folder"
