#!/usr/bin/env bash
# Run the tests on the 2026 framework, in .venv-rachis/. Arguments go to pytest.
source "$(dirname "$0")/common.sh"

is_debian_12 || die "This check needs Debian 12."
prefix=$root/.venv-rachis
make_rachis_venv "$prefix"
install_pinned "$prefix" test

export PATH=$prefix/bin:$PATH
python -W 'ignore:pkg_resources is deprecated' -c '
import qiime2.sdk
plugins = qiime2.sdk.PluginManager().plugins
print("==> Framework", qiime2.__version__, "with", ", ".join(sorted(plugins)))'
exec python -m pytest "$@"
