# shellcheck shell=bash
# Sourced by the other scripts: moves to the top of the checkout, and provides use_venv.

# A relative NETREADY_PYTHON is made absolute before the working directory changes.
if [[ ${NETREADY_PYTHON:-} == [!/]*/* ]]; then
    export NETREADY_PYTHON=$PWD/$NETREADY_PYTHON
fi
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

is_new_enough() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

find_python() {
    local candidate
    for candidate in python3 python3.{15..11}; do
        if is_new_enough "$candidate"; then
            echo "$candidate"
            return
        fi
    done
    echo "netready needs Python 3.11 or later, and none is on PATH." >&2
    return 1
}

# Each Python that NETREADY_PYTHON names gets an environment of its own.
choose_venv() {
    if [[ -z ${NETREADY_PYTHON:-} ]]; then
        echo .venv
    elif is_new_enough "$NETREADY_PYTHON"; then
        "$NETREADY_PYTHON" -c 'import platform; print(f".venv-{platform.python_version()}")'
    else
        echo "NETREADY_PYTHON must name a Python 3.11 or later, and $NETREADY_PYTHON is none." >&2
        return 1
    fi
}

create_venv() {
    local venv=$1 python
    python=${NETREADY_PYTHON:-$(find_python)} || exit
    echo "Creating $venv with $("$python" --version) ..." >&2
    if ! "$python" -m venv "$venv"; then
        rm -rf "$venv"
        echo "Could not create $venv. On Debian and Ubuntu: sudo apt-get install python3-venv" >&2
        exit 1
    fi
}

# use_venv PURPOSE PIP_ARGUMENTS...
# Puts .venv first on PATH, with netready and the given packages in it, at their pinned versions.
# NETREADY_PYTHON chooses its Python. Without that, NETREADY_VENV names an environment to use as it is.
use_venv() {
    local purpose=$1 venv stamp wanted
    shift
    if [[ $(uname) != Linux ]]; then
        echo "netready and its lab need Linux." >&2
        exit 1
    fi
    if [[ -n ${NETREADY_VENV:-} && -z ${NETREADY_PYTHON:-} ]]; then
        PATH=$NETREADY_VENV/bin:$PATH
        return
    fi
    venv=$(choose_venv) || exit
    [[ -x $venv/bin/pip ]] || create_venv "$venv"
    stamp=$venv/.installed-$purpose
    wanted=$(cat pyproject.toml requirements-dev.txt | cksum)
    if [[ ! -f $stamp || $(<"$stamp") != "$wanted" ]]; then
        echo "Installing netready and the Python packages for the $purpose into $venv ..." >&2
        "$venv/bin/pip" install --quiet --disable-pip-version-check \
            --constraint requirements-dev.txt --editable . "$@" >&2
        echo "$wanted" >"$stamp"
    fi
    PATH=$PWD/$venv/bin:$PATH
}
