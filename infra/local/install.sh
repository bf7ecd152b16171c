# shellcheck shell=bash
# Sourced by `cluster`. Everything lands under $TOOLS: Debian's packages are unpacked, so no service is enabled.

install_clients() {
    [ -x "$TOOLS/clients/bin/helm" ] || micromamba create --quiet --yes --prefix "$TOOLS/clients" --channel conda-forge \
        kubernetes-client=1.34.3 kubernetes-helm=4.2.0 opentofu
}

install_node() {
    [ -x "$TOOLS/node/bin/kubelet" ] || micromamba create --quiet --yes --prefix "$TOOLS/node" --channel conda-forge \
        kubernetes-server=1.34.3 kubernetes-node=1.34.3 etcd coredns
    [ -x "$TOOLS/stores/bin/weed" ] || micromamba create --quiet --yes --prefix "$TOOLS/stores" --channel conda-forge \
        --relocate-prefix /opt/stores postgresql valkey-server seaweedfs # where their image holds them
    [ ! -e "$TOOLS/deb/done" ] || return 0
    mkdir -p "$TOOLS/debs/partial" "$TOOLS/deb"
    apt-get update -qq
    apt-get install -qq -y --download-only --reinstall --no-install-recommends -o Dir::Cache::archives="$TOOLS/debs" \
        containerd runc containernetworking-plugins nftables conntrack iproute2 catatonit buildah debootstrap \
        golang-github-containers-common >/dev/null
    for package in "$TOOLS"/debs/*.deb; do dpkg -x "$package" "$TOOLS/deb"; done
    rm -r "$TOOLS/debs"
    touch "$TOOLS/deb/done"
}
