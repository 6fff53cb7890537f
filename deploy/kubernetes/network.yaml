# Whoever reaches a Dask port can run code. Let in only this namespace and the operator's.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: daskcorr
spec:
  podSelector:
    matchExpressions: [{key: dask.org/cluster-name, operator: In, values: [daskcorr, daskcorr-job]}]
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: dask-operator}}
