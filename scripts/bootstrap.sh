# shellcheck shell=bash
# Sourced by the other scripts: moves to the top of the checkout, and provides use_venv.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

find_python() {
    local candidate
    for candidate in python3 python3.14 python3.13 python3.12 python3.11; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    echo "netready needs Python 3.11 or later, and none is on PATH." >&2
    return 1
}

create_venv() {
    local python
    python=$(find_python) || exit
    echo "Creating .venv with $("$python" --version) ..." >&2
    if ! "$python" -m venv .venv; then
        rm -rf .venv
        echo "Could not create .venv. On Debian and Ubuntu: sudo apt-get install python3-venv" >&2
        exit 1
    fi
}

# use_venv PURPOSE PIP_ARGUMENTS...
# Puts .venv first on PATH, with netready and the given packages in it, at their pinned versions.
# NETREADY_VENV names an environment to use as it is instead.
use_venv() {
    local purpose=$1 stamp=.venv/.installed-$1 wanted
    shift
    if [[ $(uname) != Linux ]]; then
        echo "netready and its lab need Linux." >&2
        exit 1
    fi
    if [[ -z ${NETREADY_VENV:-} ]]; then
        [[ -x .venv/bin/pip ]] || create_venv
        wanted=$(cat pyproject.toml requirements-dev.txt | cksum)
        if [[ ! -f $stamp || $(<"$stamp") != "$wanted" ]]; then
            echo "Installing netready and the Python packages for the $purpose into .venv ..." >&2
            .venv/bin/pip install --quiet --disable-pip-version-check \
                --constraint requirements-dev.txt --editable . "$@" >&2
            echo "$wanted" >"$stamp"
        fi
    fi
    PATH=${NETREADY_VENV:-$PWD/.venv}/bin:$PATH
}
