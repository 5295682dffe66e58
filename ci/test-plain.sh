#!/usr/bin/env bash
# Install the checkout with plain pip into a venv that has no QIIME 2, and test the estimators there.
source "$(dirname "$0")/common.sh"

is_debian_12 || die "This check needs Debian 12."
apt_install python3-venv
prefix=$(mktemp -d)
trap 'rm -rf "$prefix"' EXIT
/usr/bin/python3 -m venv "$prefix"
mkdir "$prefix/source"  # a copy, since pip leaves its build in the source
cp -r pyproject.toml setup.py README.md q2_mvae "$prefix/source"
pip_install "$prefix" --no-compile "$(grep '^torch==' ci/requirements/run.txt)" pytest "$prefix/source"
if can_import "$prefix" qiime2 || can_import "$prefix" rachis; then die "QIIME 2 came with it."; fi
# Not `python -m pytest`, which would import the checkout in place of the installed package.
"$prefix/bin/pytest" tests/test_estimators.py
