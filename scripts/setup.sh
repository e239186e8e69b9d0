#!/bin/sh
# Installs the system packages that ingot needs on Debian or Ubuntu, and any that are named.
set -eu

# For ImageDecoder. The -dev packages have the same names in every release.
image_codecs="libturbojpeg0-dev libpng-dev libwebp-dev libtiff-dev libopenjp2-7"
missing=
for package in build-essential cmake pkg-config libxxhash-dev libjansson-dev libcmocka-dev \
    python3-dev python3-venv $image_codecs "$@"; do
    dpkg-query -W -f='${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
        missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
