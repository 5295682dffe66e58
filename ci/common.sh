# Functions that the scripts in ci/ share. Sourcing it moves to the root of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$(pwd -P)

say() { printf '==> %s\n' "$*"; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }

# can_import PREFIX MODULE
can_import() {
    [[ -x $1/bin/python ]] && "$1/bin/python" -Ic \
        'import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))' "$2"
}

# The pins in ci/requirements/ are for this release's Python and QIIME 2.
is_debian_12() { grep -qs '^ID=debian$' /etc/os-release && grep -qs '^VERSION_ID="12"$' /etc/os-release; }

# apt_install PACKAGE...
apt_install() {
    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "Installing with apt: ${missing[*]}"
    if ((EUID)); then
        command -v sudo >/dev/null || die "That needs root. Have those packages installed, then try again."
        apt=(sudo "${apt[@]}")
    fi
    "${apt[@]}" update
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
}

install_debian_qiime() {
    # Without OpenBLAS, Debian's numpy falls back on the slow reference BLAS.
    apt_install qiime q2cli q2-types q2templates q2-emperor q2-metadata q2-feature-table \
        q2-diversity-lib q2-sample-classifier q2-taxa python3-venv libopenblas0-pthread
}

# make_debian_venv PREFIX: a venv that sees Debian's QIIME 2. One that exists keeps its packages.
make_debian_venv() {
    install_debian_qiime
    if ! { can_import "$1" qiime2 && can_import "$1" pip; }; then
        if [[ -e $1/bin/python && ! $1/bin/python -ef /usr/bin/python3 ]]; then
            die "$1 was not made with Debian's Python, so it cannot see QIIME 2. Move it away and try again."
        fi
        say "Making $1, a venv that sees Debian's QIIME 2"
        /usr/bin/python3 -m venv --system-site-packages "$1"
    fi
    add_qiime_command "$1"
}

# make_rachis_venv PREFIX: the 2026 framework, with this checkout.
# PyPI has the framework but none of its plugins, so Debian's are linked in.
make_rachis_venv() {
    install_debian_qiime
    can_import "$1" pip || /usr/bin/python3 -m venv "$1"
    install_pinned "$1" rachis run
    install_checkout "$1"
    "$1/bin/python" ci/link_plugins.py
}

# add_qiime_command PREFIX
add_qiime_command() {
    if [[ ! -e $1/bin/qiime && -e /usr/bin/qiime ]] && can_import "$1" q2cli; then
        install -m 755 "$root/ci/qiime" "$1/bin/qiime"
    fi
}

# pip_install PREFIX ARGUMENT...
pip_install() {
    say "Installing with pip into $1: ${*:2}"
    "$1/bin/python" -m pip install --disable-pip-version-check --progress-bar off "${@:2}" |
        sed -n 's/^Successfully installed /    /p'
}

# install_pinned PREFIX NAME...: each ci/requirements/NAME.txt that has changed since it was installed.
install_pinned() {
    local name
    for name in "${@:2}"; do
        cmp -s "ci/requirements/$name.txt" "$1/q2-mvae-$name.txt" && continue
        pip_install "$1" -r "ci/requirements/$name.txt"
        cp "ci/requirements/$name.txt" "$1/q2-mvae-$name.txt"
    done
}

# install_checkout PREFIX [REQUIREMENT...]: the plugin, editable, unless it is already.
install_checkout() {
    local stamp=$1/q2-mvae-checkout.txt wanted found
    wanted=$(cat pyproject.toml q2_mvae/__init__.py | cksum)
    found=$("$1/bin/python" -Ic 'import q2_mvae; print(q2_mvae.__path__[0])' 2>/dev/null || true)
    [[ $found -ef q2_mvae && -e $stamp && $(<"$stamp") == "$wanted" ]] && return
    pip_install "$@" --editable .
    echo "$wanted" >"$stamp"
}
