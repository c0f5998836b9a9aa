#!/usr/bin/env bash
# Usage: with-server.sh SERVER COMMAND...
# Runs COMMAND with REDISTEST_SERVER naming a server program, which it installs if need be.
# SERVER is redis-VERSION, valkey or valkey-VERSION from conda-forge, or empty for any.
set -euo pipefail
source "$(dirname "$0")/common.sh"

# from_conda NAME sets REDISTEST_SERVER.
from_conda() {
	local package=${1%%-*}-server spec
	spec=$package
	[[ $1 != *-* ]] || spec+="=${1#*-}"
	REDISTEST_SERVER=$tools/$1/bin/$package
	[[ -x $REDISTEST_SERVER ]] || conda_install "$tools/$1" "$spec"
}

on_path() { REDISTEST_SERVER=$(command -v redis-server || command -v valkey-server); }

from_apt() {
	have apt-get || return
	local sudo=()
	((EUID == 0)) || sudo=(sudo)
	echo "Installing redis-server with apt-get" >&2
	# An unrelated source that fails to update need not stop the install.
	"${sudo[@]}" apt-get update -qq >&2 || true
	"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends redis-server >&2 && on_path
}

from_brew() { have brew && brew install redis >&2 && on_path; }

case $1 in
"")
	[[ -n ${REDISTEST_SERVER:-} ]] || on_path || from_apt || from_brew || from_conda redis-7 ||
		fail "The tests need redis-server (6.2 or later) or valkey-server. Install one on PATH, or set REDISTEST_SERVER to its path."
	;;
redis-[0-9]* | valkey | valkey-[0-9]*)
	from_conda "$1" || fail "Could not install $1 from conda-forge, which needs micromamba, mamba or conda."
	;;
*) fail "Unknown SERVER '$1': want redis-6.2, redis-7, redis-8 or valkey." ;;
esac
shift

# The go command runs each package's tests in that package's folder.
[[ $REDISTEST_SERVER != */* || $REDISTEST_SERVER == /* ]] || REDISTEST_SERVER=$PWD/$REDISTEST_SERVER
export REDISTEST_SERVER
"$REDISTEST_SERVER" --version >&2
exec "$@"
