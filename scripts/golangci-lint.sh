#!/usr/bin/env bash
# Runs the pinned golangci-lint, which it installs if need be.
set -euo pipefail
source "$(dirname "$0")/common.sh"

version=2.15.0
dir=$tools/golangci-lint-$version

[[ -x $dir/bin/golangci-lint ]] ||
	GOBIN=$dir/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
exec "$dir/bin/golangci-lint" "$@"
