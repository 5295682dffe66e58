# `set_up test|demo|lint` finds or makes a QIIME 2 environment, installs this checkout and the tools
# for that job in it, puts it first on PATH, and leaves its folder in $prefix.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

environment_file=environment-files/q2-mvae-rachis-qiime2-2026.10.yml

set_up() {
    if prefix=$(active_environment); then
        say "Using the active QIIME 2 environment, $prefix"
        add_qiime_command "$prefix"
        extend_environment "$@"
    elif is_debian_12; then
        prefix=$root/.venv
        make_debian_venv "$prefix"
        install_pinned "$prefix" run
        if [[ $1 == test ]]; then
            apt_install chromium chromium-driver
            declare_debian_h5py
            install_pinned "$prefix" plugins
        fi
        if [[ $1 != demo ]]; then install_pinned "$prefix" "$1"; fi
        install_checkout "$prefix"
    else
        prefix=$root/.conda
        can_import "$prefix" q2_mvae || make_conda_environment
        export CONDA_PREFIX=$prefix
        extend_environment "$@"
    fi
    export PATH=$prefix/bin:$PATH
    refresh_command_line
}

active_environment() {
    local candidate
    for candidate in "${VIRTUAL_ENV-}" "${CONDA_PREFIX-}"; do
        # Our own .venv is kept to its pins, active or not.
        if [[ $candidate -ef .venv ]] && is_debian_12; then return 1; fi
        if [[ -n $candidate ]] && can_import "$candidate" qiime2; then
            echo "$candidate"
            return
        fi
    done
    return 1
}

# Debian lists its h5py under another name, so pip would put a second one on top of it for Qurro.
declare_debian_h5py() {
    local record
    record=$("$prefix/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
    record+=/h5py-3.7.0.dist-info
    mkdir -p "$record"
    printf 'Metadata-Version: 2.1\nName: h5py\nVersion: 3.7.0\n' >"$record/METADATA"
}

make_conda_environment() {
    local conda
    conda=$(type -P conda || type -P mamba || type -P micromamba || echo "${CONDA_EXE:-${MAMBA_EXE-}}")
    [[ -n $conda ]] || die "QIIME 2 needs conda on this system. Install Miniforge" \
        "(https://conda-forge.org/download/), or activate a QIIME 2 environment, and try again."
    say "Creating $prefix with $conda from $environment_file: QIIME 2, PyTorch and the plugin"
    # The distribution has no build for Apple silicon; its Intel one runs under Rosetta.
    if [[ $(uname -s) == Darwin ]]; then export CONDA_SUBDIR=osx-64; fi
    "$conda" env create --yes --prefix "$prefix" --file "$environment_file"
}

# Someone's own environment gets only what it lacks, and none of our pins on what it has.
extend_environment() {
    local tool tools=() needs=()
    if ! can_import "$prefix" torch; then
        [[ $(uname -s) != Darwin ]] || die "On a Mac, PyTorch comes from conda." \
            "Run 'conda install -c conda-forge \"pytorch-cpu>=2.4\"', and try again."
        needs+=("$(grep '^torch==' ci/requirements/run.txt)")
        # torch may upgrade setuptools, and older QIIME 2 releases need its pkg_resources.
        if can_import "$prefix" pkg_resources; then needs+=("setuptools<81"); fi
    fi
    install_checkout "$prefix" ${needs[@]+"${needs[@]}"}
    case $1 in
        test) tools=(pytest selenium) ;;
        lint) install_pinned "$prefix" lint ;;
    esac
    for tool in ${tools[@]+"${tools[@]}"}; do
        can_import "$prefix" "$tool" || pip_install "$prefix" "$tool"
    done
}

# q2cli caches each plugin's signatures until its version changes, which an edit does not do.
refresh_command_line() {
    local stamp=$prefix/q2-mvae-cached.txt
    [[ -x $prefix/bin/qiime ]] || return 0
    [[ -e $stamp && -z $(find q2_mvae -name '*.py' -newer "$stamp") ]] && return
    qiime dev refresh-cache
    touch "$stamp"
}
