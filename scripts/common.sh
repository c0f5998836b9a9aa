# Shared by the scripts in this folder. Programs from conda-forge go under REDIBOOT_TOOLS.
tools=${REDIBOOT_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/rediboot}

have() { command -v "$1" >/dev/null; }

fail() {
	echo "$*" >&2
	exit 1
}

# conda_install DIR PACKAGE
conda_install() {
	local client
	for client in micromamba mamba conda; do
		if have "$client"; then
			echo "Installing $2 from conda-forge into $1" >&2
			"$client" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "$2" >&2
			return
		fi
	done
	return 1
}
