# The watcher of one cluster. See docs/watch.md for its IAM role and its access entry.
apiVersion: v1
kind: Namespace
metadata:
  name: eksjoin-doctor
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: watch
  namespace: eksjoin-doctor
  # Pod Identity needs nothing here. For IRSA, name the role:
  # annotations:
  #   eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/eksjoin-doctor
# The watcher signs in to Kubernetes with its IAM role, so this account has no rights and no token.
automountServiceAccountToken: false
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: bundles
  namespace: eksjoin-doctor
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 2Gi # keep it above --max-size
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: watch
  namespace: eksjoin-doctor
spec:
  replicas: 1
  strategy: {type: Recreate} # two watchers would each report every fault
  selector:
    matchLabels: {app.kubernetes.io/name: eksjoin-doctor-watch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: eksjoin-doctor-watch}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
        # While new nodes fail, a watcher that is moved may have nowhere to go.
        karpenter.sh/do-not-disrupt: "true"
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    spec:
      serviceAccountName: watch
      automountServiceAccountToken: false
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch # or each start would open the bundles to the group
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: bundles, persistentVolumeClaim: {claimName: bundles}}
      containers:
        - name: watch
          image: eksjoin-doctor:local # build the Dockerfile, push it, and name it here
          args:
            - watch
            - --cluster=prod
            - --region=us-west-2
            - --bundle-dir=/bundles
            - --max-size=1Gi
            - --listen=:9090
            - --output=json
          ports:
            - {name: metrics, containerPort: 9090}
          # A restart cures no trouble that /healthz shows, so only readiness goes by it.
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
            initialDelaySeconds: 60
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: bundles, mountPath: /bundles}
