#!/usr/bin/env bash
# Builds images that stand in for the public ones, from Debian's packages and this machine's Rust, so
# that the tests need no registry. Needs root, mmdebstrap and Debian's prometheus.
set -euo pipefail
cd "$(dirname "$0")/../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

debian() {
    local name=macm-stand-in:$1
    shift
    docker image inspect "$name" >/dev/null 2>&1 ||
        mmdebstrap --quiet --variant=essential "$@" bookworm - | docker import - "$name"
}
debian debian
debian gcc --include=gcc,libc6-dev

# The toolchain and the crates, to build without a network. Only the numerical crates are optimised,
# which saves minutes and changes no result.
sysroot=$(rustc --print sysroot)
mkdir -p "$work/rust/local/bin" "$work/rust/cargo"
cp "$sysroot"/bin/{cargo,rustc} "$work/rust/local/bin"
cp -r "$sysroot/lib" "$work/rust/local"
cargo fetch --quiet --locked
mkdir "$work/rust/cargo/registry"
cp -r "${CARGO_HOME:-$HOME/.cargo}"/registry/{cache,index} "$work/rust/cargo/registry"
cat >"$work/rust/cargo/config.toml" <<END
net.offline = true
[profile.release]
opt-level = 0
package = { macm-agents.opt-level = 2, macm-envs.opt-level = 2 }
END
docker build --quiet --tag macm-stand-in:rust --file - "$work/rust" <<END
FROM macm-stand-in:gcc
COPY local /usr/local
COPY cargo /cargo
ENV CARGO_HOME=/cargo
RUN ln -sf gcc /usr/bin/cc
END

# In place of python:3.11-slim-bookworm, with the packages that the tests ask for.
debian venv --include=python3-venv,libstdc++6
python3 -m pip download --quiet --only-binary :all: --python-version 3.11 --dest "$work/wheels" pettingzoo
docker build --quiet --tag macm-stand-in:python --file - "$work/wheels" <<END
FROM macm-stand-in:venv
COPY . /wheels
ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels
END

# With the user, the paths and the arguments of prom/prometheus.
mkdir "$work/prometheus"
cp /usr/bin/prometheus "$work/prometheus"
docker build --quiet --tag macm-stand-in:prometheus --file - "$work/prometheus" <<END
FROM macm-stand-in:debian
COPY prometheus /bin/prometheus
RUN install -d -o nobody /prometheus
USER nobody
ENTRYPOINT ["/bin/prometheus"]
CMD ["--config.file=/etc/prometheus/prometheus.yml", "--storage.tsdb.path=/prometheus"]
END

# Debian has no Grafana. This only holds its place: its user, its files and its network.
docker build --quiet --tag macm-stand-in:grafana - <<END
FROM macm-stand-in:debian
USER 472
STOPSIGNAL SIGKILL
CMD ["sleep", "infinity"]
END
