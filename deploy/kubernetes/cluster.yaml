# A standing cluster, for: daskcorr ... --scheduler tcp://daskcorr-scheduler:8786
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: daskcorr
spec:
  worker:
    replicas: 4
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: tmp, emptyDir: {}}
      containers:
        - name: worker
          image: daskcorr:latest
          imagePullPolicy: IfNotPresent
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "4", --memory-limit, 16GB, --no-dashboard]
          envFrom: [{secretRef: {name: daskcorr-storage, optional: true}}]
          resources:
            requests: {cpu: "4", memory: 16G}
            limits: {cpu: "4", memory: 16G}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: tmp, emptyDir: {}}
      containers:
        - name: scheduler
          image: daskcorr:latest
          imagePullPolicy: IfNotPresent
          args: [dask, scheduler, --no-dashboard]
          envFrom: [{secretRef: {name: daskcorr-storage, optional: true}}]
          resources:
            requests: {cpu: "1", memory: 8G}
            limits: {cpu: "1", memory: 8G}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe: {tcpSocket: {port: tcp-comm}}
    service:
      type: ClusterIP
      selector: {dask.org/cluster-name: daskcorr, dask.org/component: scheduler}
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
