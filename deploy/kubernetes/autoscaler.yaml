apiVersion: kubernetes.dask.org/v1
kind: DaskAutoscaler
metadata:
  name: daskcorr
spec:
  cluster: daskcorr
  minimum: 1
  maximum: 50
