# Sourced by the scripts that test a wheel. WORKERS sets how many processes run the tests.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_COMPILE=0
unset PYTHONPATH

python3 -m venv "$scratch/tools"
PATH=$scratch/tools/bin:$PATH

need_emulators() {
    if ! command -v qemu-aarch64 >/dev/null; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends qemu-user
    fi
}

# Sets `wheel` to the one that is given, or else to a new one.
take_wheel() {
    (($#)) || pip wheel --quiet --no-deps --wheel-dir "$scratch/dist" "$checkout"
    wheel=$(realpath -e "${1:-$(echo "$scratch"/dist/*.whl)}")
}

# Runs a Python's pytest on copies of the tests, beside which there is no source to import.
test_with() {
    mkdir -p "$scratch/tests"
    cp -r "$checkout"/{tests,benchmarks,docs,examples,README.md,pyproject.toml} \
        "$checkout"/.ci/{sample,test_installed}.py "$scratch/tests"
    (
        cd "$scratch/tests"
        "$1" -m pytest -q -n "${WORKERS:-2}" -m "not slow" --junitxml=found.xml "${@:2}"
        if grep -q '<skipped' found.xml; then
            echo "A test was skipped, and here none may be." >&2
            exit 1
        fi
    )
}
