#!/bin/sh
# Usage: fetch_sources.sh FOLDER PACKAGE...
# Unpacks the sources of Debian's or Ubuntu's packages as FOLDER/PACKAGE, for cross builds. It keeps
# apt's lists to itself, so it needs no root and leaves the system as it is.
set -eu

mkdir -p "$1"
cd "$1"
shift
rm -rf apt
mkdir -p apt/parts apt/lists/partial
for list in /etc/apt/sources.list /etc/apt/sources.list.d/debian.sources \
    /etc/apt/sources.list.d/ubuntu.sources; do
    [ -f $list ] || continue
    sed 's/^deb /deb-src /; s/^Types: .*/Types: deb-src/' $list >"apt/parts/${list##*/}"
done

own_apt() {
    apt-get -qq -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$PWD/apt/parts" \
        -o Dir::State::Lists="$PWD/apt/lists" -o Dir::Cache="$PWD/apt" \
        -o APT::Sandbox::User="$(id -un)" "$@"
}

own_apt update
for package; do
    own_apt source --download-only "$package"
    rm -rf "$package"
    dpkg-source -q --no-check --extract "$package"_*.dsc "$package"
    rm "$package"_*
done
rm -r apt
