#!/usr/bin/env bash
# test-galaxy.sh FOLDER [ACTION...]: make a Galaxy tool of each action, and run their tests on a
# local Galaxy server. The environments stay in FOLDER for the next run.
# Q2GALAXY_REPOSITORY and Q2CLI_REPOSITORY may give the full paths of local clones, in place of GitHub's.
[[ $# -ge 1 ]] || { echo "usage: $0 FOLDER [ACTION...]" >&2; exit 2; }
work=$(realpath -m "$1")
source "$(dirname "$0")/common.sh"

release=2024.10.0 galaxy=26.1.1
prefix=$work/qiime

# install_from_git NAME REPOSITORY: for the packages that PyPI lacks.
install_from_git() {
    can_import "$prefix" "$1" && return
    rm -rf "${work:?}/source/$1"
    git -c advice.detachedHead=false clone --quiet --branch "$release" "$2" "$work/source/$1"
    pip_install "$prefix" --no-deps --no-build-isolation "$work/source/$1"
}

is_debian_12 || die "This check needs Debian 12."
apt_install git
make_rachis_venv "$prefix"
install_pinned "$prefix" q2galaxy
install_from_git q2cli "${Q2CLI_REPOSITORY:-https://github.com/qiime2/q2cli}"
install_from_git q2galaxy "${Q2GALAXY_REPOSITORY:-https://github.com/qiime2/q2galaxy}"

# q2galaxy expects a conda environment.
mkdir -p "$prefix/etc" "$prefix/conda-meta"
printf 'export CONDA_PREFIX=%q PATH=%q:$PATH\n' "$prefix" "$prefix/bin" >"$work/activate.sh"

can_import "$work/server" pip || /usr/bin/python3 -m venv "$work/server"
pip_install "$work/server" "galaxy==$galaxy"

say "Writing the tools to $work/tools"
rm -rf "$work/tools"
mkdir "$work/tools"
(source "$work/activate.sh" && q2galaxy template plugin mvae "$work/tools") &>"$work/tools.log" ||
    { tail -n 20 "$work/tools.log" >&2; die "q2galaxy could not write the tools. See $work/tools.log"; }

exec "$work/server/bin/python" ci/galaxy_tests.py "$work" "${@:2}"
