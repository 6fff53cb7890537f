# Sourced by each check: it goes on in namespaces of its own, where only loopback exists and
# where every process ends with the check.
set -euo pipefail
if [ -z "${DASKCORR_CHECK:-}" ]; then
    [ "$(id -u)" = 0 ] && as_root= || as_root=--map-root-user
    DASKCORR_CHECK=$(mktemp -d) && export DASKCORR_CHECK && trap 'rm -rf "$DASKCORR_CHECK"' EXIT
    if declare -F fetch >/dev/null; then fetch; fi
    unshare $as_root --net --pid --fork --kill-child --mount-proc bash "$0"
    exit
fi
ip link set lo up
repository=$(realpath "$(dirname "$0")/../..")
cd "$DASKCORR_CHECK"
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY

wait_for() {
    for _ in $(seq 120); do "$@" >/dev/null 2>&1 && return; sleep 0.5; done
    tail -n 20 ./*.log >&2
    echo "Gave up waiting for: $*" >&2
    return 1
}
