# Several nodes that share the feeds through PostgreSQL. Replace the image, and first make the secret:
#   kubectl create secret generic feedmill \
#     --from-literal=FEEDMILL_DATABASE=postgres://feedmill:PASSWORD@postgres/feedmill \
#     --from-literal=FEEDMILL_SINK_URL=redis://redis:6379 \
#     --from-literal=FEEDMILL_ADMIN_TOKEN=$(openssl rand -hex 24)
apiVersion: apps/v1
kind: Deployment
metadata:
  name: feedmill
spec:
  replicas: 2
  # A new version cannot migrate the database while an old pod runs, so a rolling update would never end.
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: feedmill }
  template:
    metadata:
      labels: { app.kubernetes.io/name: feedmill }
    spec:
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { fsGroup: 65532 }
      containers:
        - name: feedmill
          image: registry.example/feedmill:0.3.0
          envFrom:
            - secretRef: { name: feedmill }
          env:
            - { name: FEEDMILL_ADMIN_LISTEN, value: "0.0.0.0:9464" }
          ports:
            - { name: admin, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 256Mi }
            limits: { cpu: "2", memory: 1Gi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: spool, mountPath: /data }
      volumes:
        - name: spool
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: feedmill
  labels: { app.kubernetes.io/name: feedmill }
spec:
  selector: { app.kubernetes.io/name: feedmill }
  ports:
    - { name: admin, port: 9464, targetPort: admin }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: feedmill
spec:
  maxUnavailable: 1
  # An outage of Redis or PostgreSQL makes every pod unready, which must not block draining a machine.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: feedmill }
