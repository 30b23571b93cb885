# Feedmill beside an app, on SQLite. Replace both images, and first make the secret:
#   kubectl create secret generic feedmill \
#     --from-literal=FEEDMILL_SINK_URL=redis://redis:6379 \
#     --from-literal=FEEDMILL_ADMIN_TOKEN=$(openssl rand -hex 24)
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: feedmill
spec:
  # SQLite needs a block volume, not NFS.
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 10Gi }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  # Each pod would have its own database and send every change again. For more pods, see replicas.yml.
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: app }
  template:
    metadata:
      labels: { app.kubernetes.io/name: app }
    spec:
      terminationGracePeriodSeconds: 45
      securityContext: { fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch }
      containers:
        - name: app
          image: registry.example/app:1
        - name: feedmill
          image: registry.example/feedmill:0.3.0
          envFrom:
            - secretRef: { name: feedmill }
          env:
            - { name: FEEDMILL_ADMIN_LISTEN, value: "0.0.0.0:9464" }
          ports:
            - { name: feedmill, containerPort: 9464 }
          # There are no probes, because a pod gets no traffic while any of its containers is starting, restarting
          # or unready. Use the alerts instead. A sidecar that cannot start, as with a wrong config, has that effect
          # too, so run `feedmill check` before you deploy, or use replicas.yml.
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { cpu: "1", memory: 512Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: feedmill, mountPath: /data }
      volumes:
        - name: feedmill
          persistentVolumeClaim: { claimName: feedmill }
