#!/usr/bin/env bash
# Validate the manifests strictly against a real API server with the Dask operator's definitions,
# and their pods against the restricted security standard. No pod is run.
# Needs kube-apiserver, kubectl and etcd (conda-forge: kubernetes-server kubernetes-client etcd).
fetch() { python -m pip install --quiet --no-deps --target "$DASKCORR_CHECK/operator" dask-kubernetes; }
source "$(dirname "$0")/common.sh"

etcd --data-dir etcd >etcd.log 2>&1 &
openssl genrsa -out accounts.key 2048 2>/dev/null
token=$(openssl rand -hex 16)
echo "$token,check,1,system:masters" >tokens.csv
kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certificates --bind-address 127.0.0.1 \
    --advertise-address 127.0.0.1 --endpoint-reconciler-type none --token-auth-file tokens.csv \
    --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
    --service-account-issuer check --service-cluster-ip-range 10.0.0.0/24 >server.log 2>&1 &
kube() {
    kubectl --server https://127.0.0.1:6443 --token "$token" --cache-dir cache \
        --certificate-authority certificates/apiserver.crt --kubeconfig /dev/null "$@"
}
validate() { kube apply --namespace check --dry-run=server --validate=strict --filename "$1"; }
wait_for kube get --raw /readyz
kube create --filename "$(dirname "$(find operator -path '*/crds/daskjob.yaml')")"
kube wait --for condition=established crd --all
kube create namespace check
kube label namespace check pod-security.kubernetes.io/enforce=restricted
kube create serviceaccount default --namespace check

manifests=$repository/deploy/kubernetes
validate "$manifests"
python - "$manifests" >pods.yaml <<'END'
import sys, yaml
cluster, job = (yaml.safe_load(open(f"{sys.argv[1]}/{n}.yaml"))["spec"] for n in ("cluster", "job"))
parts = [job["job"], *cluster.values(), *job["cluster"]["spec"].values()]
made = [("Pod", part["spec"]) for part in parts]
made += [("Service", part["service"]) for part in parts if "service" in part]
yaml.dump_all(
    ({"apiVersion": "v1", "kind": kind, "metadata": {"name": f"part-{at}"}, "spec": spec}
     for at, (kind, spec) in enumerate(made)),
    sys.stdout,
)
END
validate pods.yaml
sed s/replicas/replica/ "$manifests/cluster.yaml" >mistyped.yaml
sed 's/runAsNonRoot: true/runAsNonRoot: false/' pods.yaml >as-root.yaml
for bad in mistyped.yaml as-root.yaml; do
    if validate $bad >/dev/null 2>&1; then echo "The server took $bad." >&2; exit 1; fi
done
echo "Kubernetes: the manifests are valid, and a mistyped field and a root pod are refused."
