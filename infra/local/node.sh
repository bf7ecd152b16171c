#!/usr/bin/env bash
# Run by `cluster` as the first process of new network, mount, PID, IPC, UTS and cgroup namespaces.
set -euo pipefail
[ $$ = 1 ] || { echo "Use infra/local/cluster up." >&2 && exit 1; }
here=$(dirname "$0") node=10.88.0.1
cd "$HOME"

run() { "$@" >"log/$1" 2>&1 & }
await() {
    local deadline=$((SECONDS + 180))
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || { echo "Timed out: $*" >&2 && exit 1; }
        sleep 0.3
    done
}

hostname node
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
for controller in $CONTROLLERS; do
    mkdir "/sys/fs/cgroup/$controller"
    mount -t cgroup -o "${controller/systemd/none,name=systemd}" cgroup "/sys/fs/cgroup/$controller"
done
for folder in /run /var/lib /var/log; do
    mkdir -p "fs$folder"
    mount --bind "fs$folder" $folder
done
printf '127.0.0.1 localhost\n%s node\n' $node >hosts
printf 'nameserver 10.96.0.10\nsearch default.svc.cluster.local svc.cluster.local\n' >resolv.conf
for file in hosts resolv.conf; do mount --bind $file /etc/$file; done
# kubelet would rewrite these settings for the whole machine, so it gets private files in their place.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp -p .)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
done
mount --make-rshared / # New peer groups: unshare has already cut the link to the machine's mounts.

ip link set lo up
ip link add cni0 address 02:00:00:00:00:01 type bridge
ip address add $node/24 dev cni0
ip link set cni0 up
ip route add 10.96.0.0/24 dev cni0
sysctl -qw net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1 # Both belong to this network namespace.

openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=kubernetes -keyout api.key -out api.crt \
    -addext "subjectAltName=IP:$node,IP:10.96.0.1,DNS:kubernetes.default.svc" 2>/dev/null
openssl genrsa -out accounts.key 2048
token=$(openssl rand -hex 16)
(umask 077 && echo "$token,admin,admin,system:masters" >tokens.csv)
kubectl config set-cluster local --server https://$node:6443 --certificate-authority api.crt
kubectl config set-credentials admin --token "$token"
kubectl config set-context local --cluster local --user admin
kubectl config use-context local

mkdir cni
cat >cni/10.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
 "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "10.88.0.0/24"}}]}
END
cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:local"
restrict_oom_score_adj = true # Lowering it needs CAP_SYS_RESOURCE, which a sandbox may lack.
disable_apparmor = true
cni = {bin_dir = "$TOOLS/deb/usr/lib/cni", conf_dir = "$HOME/cni"}
END
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $node
authentication: {anonymous: {enabled: false}, webhook: {enabled: false}, x509: {clientCAFile: $HOME/api.crt}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
failCgroupV1: false
protectKernelDefaults: true
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
clusterDNS: [10.96.0.10]
clusterDomain: cluster.local
resolvConf: ""
makeIPTablesUtilChains: false
volumePluginDir: $HOME/plugins
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
END
cat >Corefile <<END
.:53 {
    bind $node
    kubernetes cluster.local in-addr.arpa {
        kubeconfig $KUBECONFIG local
        ttl 1
    }
}
END

run etcd --data-dir etcd --unsafe-no-fsync --listen-client-urls http://127.0.0.1:2379 \
    --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380
run containerd --config containerd.toml
run kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address $node --advertise-address $node \
    --tls-cert-file api.crt --tls-private-key-file api.key --token-auth-file tokens.csv --authorization-mode RBAC \
    --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
    --service-account-issuer https://kubernetes.default.svc --service-cluster-ip-range 10.96.0.0/24 \
    --kubelet-preferred-address-types InternalIP --kubelet-client-certificate api.crt --kubelet-client-key api.key \
    --enable-admission-plugins OwnerReferencesPermissionEnforcement
await ctr version
for image in "$TOOLS"/images/*.tar; do ctr --namespace k8s.io images import "$image"; done
await kubectl get --raw /readyz
run kube-controller-manager --kubeconfig admin.conf --leader-elect=false --secure-port 0 --root-ca-file api.crt \
    --service-account-private-key-file accounts.key --flex-volume-plugin-dir plugins
run kube-scheduler --kubeconfig admin.conf --leader-elect=false --secure-port 0
run kubelet --config kubelet.yaml --kubeconfig admin.conf --node-ip $node
await kubectl get node node
run kube-proxy --kubeconfig admin.conf --proxy-mode nftables --cluster-cidr 10.88.0.0/24 --masquerade-all \
    --oom-score-adj 0 --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 \
    --conntrack-tcp-timeout-close-wait 0 --healthz-bind-address 127.0.0.1:10256
run coredns -conf Corefile

kubectl apply --filename "$here/dns.yaml"
# There is no provisioner, so claims take from a stock of volumes.
for number in {1..8}; do
    mkdir -p "/var/lib/volumes/$number"
    echo "---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: local-$number}, spec: {capacity: {storage: 100Gi},
 accessModes: [ReadWriteOnce], local: {path: /var/lib/volumes/$number}, nodeAffinity: {required: {nodeSelectorTerms:
 [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}}}}"
done | kubectl apply --filename -
kubectl label namespace default pod-security.kubernetes.io/enforce=restricted
kubectl wait --for condition=Ready node/node --timeout 180s
await kubectl get serviceaccount default
touch ready
while :; do sleep 3600 & wait $!; done # As the first process, it must stay to collect the orphans.
