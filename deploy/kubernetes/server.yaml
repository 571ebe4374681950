# The server inside the cluster. docs/clusters/kubernetes.md says what to prepare.
apiVersion: apps/v1
kind: Deployment
metadata: {name: runyard, namespace: runyard}
spec:
  replicas: 1
  strategy: {type: Recreate}  # the keys' claim has one node
  selector: {matchLabels: {app.kubernetes.io/name: runyard}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: runyard}
    spec:
      serviceAccountName: runyard
      enableServiceLinks: false  # they would set RUNYARD_PORT and the like
      shareProcessNamespace: true  # so that orphans are reaped
      securityContext: {runAsUser: 1500, runAsGroup: 1500, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - &runyard
          name: scheduler
          image: registry.example/runyard:1  # built from deploy/Dockerfile
          command: [runyard-server, scheduler]
          envFrom: [{secretRef: {name: runyard-settings}}]
          env:
            - {name: RUNYARD_HOME, value: /srv/runyard}
            - {name: RUNYARD_KEYS, value: /var/lib/runyard/keys}
          resources: {requests: {cpu: 250m, memory: 256Mi}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: home, mountPath: /srv/runyard}
            - {name: keys, mountPath: /var/lib/runyard/keys}
        - <<: *runyard
          name: worker
          command: [runyard-server, worker]
        - <<: *runyard
          name: web
          command: [runyard-server, web, --host, 0.0.0.0, --port, "8000"]
          readinessProbe: {tcpSocket: {port: 8000}, periodSeconds: 2}
      volumes:
        - {name: home, persistentVolumeClaim: {claimName: runyard-home}}
        - {name: keys, persistentVolumeClaim: {claimName: runyard-keys}}
---
apiVersion: v1
kind: Service
metadata: {name: runyard, namespace: runyard}
spec:
  selector: {app.kubernetes.io/name: runyard}
  ports: [{name: http, port: 8000}]
