#!/bin/sh
# Usage: with_wine.sh FOLDER COMMAND...
# Runs a command with a Wine of its own, which keeps its files in FOLDER and ends with the command.
set -eu

# Without the overrides, Wine offers to download .NET and a browser.
export WINEPREFIX="$1" WINEDLLOVERRIDES="mscoree,mshtml,winemenubuilder.exe=" WINEDEBUG=-all
export LC_ALL=C.UTF-8
shift
mkdir -p "$WINEPREFIX"
wineserver --persistent
trap 'wineserver --kill; wineserver --wait' EXIT
wine wineboot >"$WINEPREFIX/boot.log" 2>&1
"$@"
