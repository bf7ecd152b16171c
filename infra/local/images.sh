#!/usr/bin/env bash
# Run by `cluster`, in a mount namespace of its own. Builds the cluster's images into $TOOLS/images, with no registry:
# localhost/pause, localhost/stores (PostgreSQL, Valkey, SeaweedFS), and localhost/tidecast from infra/Dockerfile.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..") work=$TOOLS/buildah
mkdir -p "$work"/{tmp,lib} "$TOOLS/images"
export TMPDIR=$work/tmp CONTAINERS_CONF=$work/containers.conf
printf '[network]\nnetwork_config_dir = "%s/cni"\n' "$work" >"$CONTAINERS_CONF"
policy=(--signature-policy "$TOOLS/deb/etc/containers/policy.json")

buildah() { "$TOOLS/deb/usr/bin/buildah" --root "$work/root" --runroot "$work/run" --storage-driver overlay "$@"; }
built() { buildah inspect --type image "localhost/$1:local" >/dev/null 2>&1; }
commit() { buildah commit "${policy[@]}" --quiet --rm "$1" "localhost/$2:local" >/dev/null; }
save() {
    rm -f "$work/image.tar"
    buildah push "${policy[@]}" --quiet "localhost/$1:local" "docker-archive:$work/image.tar:localhost/$1:local"
    mv "$work/image.tar" "$TOOLS/images/$1.tar"
}

# In place of python:3.11-slim: Debian from this machine's own apt source, with this machine's Python.
if [ ! -e "$work/base.done" ]; then
    rm -rf "$work/base"
    # shellcheck source=/dev/null
    release=$(source /etc/os-release && echo "$VERSION_CODENAME")
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Identifier: Packages' "Codename: $release" | sed -n 1p)
    DEBOOTSTRAP_DIR=$TOOLS/deb/usr/share/debootstrap "$TOOLS/deb/usr/sbin/debootstrap" --variant=minbase \
        --include=libssl3,libsqlite3-0,libffi8,libgomp1,libreadline8,libncursesw6,libexpat1,ca-certificates,tzdata \
        "$release" "$work/base" "$mirror" >"$work/debootstrap.log"
    rm -f "$work"/base/var/cache/apt/archives/*.deb
    : >"$work/base/etc/apt/sources.list"
    read -r prefix version < <(python3 -c 'import sys; print(sys.base_prefix, "%d.%d" % sys.version_info[:2])')
    (cd "$prefix" && tar --exclude={site-packages,test,'config-3.*','*.opt-?.pyc'} -c "bin/python$version" lib/*"python$version"*) |
        tar -C "$work/base/usr/local" -x
    for name in python python3; do ln -s "python$version" "$work/base/usr/local/bin/$name"; done
    chroot "$work/base" ldconfig
    touch "$work/base.done"
fi

mount --bind "$work/lib" /var/lib # buildah keeps a cache there
# buildah runs itself again without LD_LIBRARY_PATH, so the unpacked libraries go in a private loader cache.
mount -t tmpfs tmpfs /var/cache/ldconfig
/sbin/ldconfig -X -C "$work/ld.so.cache" "$TOOLS/deb/usr/lib/$(uname -m)-linux-gnu"
mount --bind "$work/ld.so.cache" /etc/ld.so.cache

if ! built base; then
    draft=$(buildah from "${policy[@]}" scratch)
    buildah add --quiet "$draft" "$work/base" /
    buildah config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
        --env={SSL_CERT_FILE,PIP_CERT}=/etc/ssl/certs/ca-certificates.crt "$draft"
    commit "$draft" base
fi
if [ ! -e "$TOOLS/images/pause.tar" ]; then
    draft=$(buildah from "${policy[@]}" scratch)
    buildah add --quiet "$draft" "$TOOLS/deb/usr/bin/catatonit" /pause
    buildah config --entrypoint '["/pause", "-P"]' "$draft"
    commit "$draft" pause
    save pause
fi
if [ ! -e "$TOOLS/images/stores.tar" ]; then
    draft=$(buildah from "${policy[@]}" --pull-never localhost/base:local)
    buildah add --quiet "$draft" "$TOOLS/stores" /opt/stores
    echo 'postgres:x:999:999::/tmp:/bin/sh' >"$work/passwd" # as in PostgreSQL's own image
    buildah add --quiet "$draft" "$work/passwd" /etc/passwd
    buildah config --env PATH=/opt/stores/bin:/usr/bin:/bin "$draft"
    commit "$draft" stores
    save stores
fi

# The build borrows this machine's certificates, wheels and download cache. None of them stays in the image.
cache=${UV_CACHE_DIR:-$HOME/.cache/uv}
mkdir -p "$cache"
options=(--volume /etc/ssl/certs:/etc/ssl/certs:ro --volume "$cache:/root/.cache/uv" --build-arg UV_NO_CACHE=0)
if [ -d "${PIP_FIND_LINKS:-}" ]; then
    options+=(--volume "$PIP_FIND_LINKS:/wheels:ro" --build-arg INSTALL_OPTIONS=--find-links=/wheels)
fi
files=$(ulimit -Hn) # buildah's default limits can be above the hard ones
buildah bud "${policy[@]}" "${options[@]}" --isolation chroot --pull-never --layers --ulimit "nofile=$files:$files" \
    --ulimit nproc=4096:4096 --build-arg BASE=localhost/base:local --iidfile "$work/built" \
    --file "$root/infra/Dockerfile" --tag localhost/tidecast:local "$root"
if [ ! -e "$TOOLS/images/tidecast.tar" ] || ! cmp -s "$work/built" "$work/saved"; then
    save tidecast
    cp "$work/built" "$work/saved"
fi
