apiVersion: apps/v1
kind: Deployment
metadata:
  name: adbandit
  labels:
    app.kubernetes.io/name: adbandit
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  minReadySeconds: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: adbandit
  template:
    metadata:
      labels:
        app.kubernetes.io/name: adbandit
    spec:
      # A Service named adbandit would inject ADBANDIT_* variables, which is where settings come from.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 15  # A worker exits within 10.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: adbandit
      containers:
        - name: worker
          image: adbandit
          args: [run]
          env:
            - {name: ADBANDIT_CONFIG, value: /etc/adbandit/settings/settings.toml}
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 24
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            # The limit lets one worker hold every shard at the cap: 150 MB + 4 x 32,000,000 x 32 bytes = 4.2 GB.
            requests: {cpu: 500m, memory: 1Gi}
            limits: {cpu: "2", memory: 5Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/adbandit/settings, readOnly: true}
            - {name: kafka, mountPath: /etc/adbandit/kafka, readOnly: true}
            - {name: metrics, mountPath: /etc/adbandit/metrics, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: adbandit}
        - name: kafka
          secret:
            secretName: adbandit-kafka
            defaultMode: 288  # 0440
        - name: metrics
          secret:
            secretName: adbandit-metrics
            optional: true
            defaultMode: 288
---
apiVersion: v1
kind: Service
metadata:
  name: adbandit
  labels:
    app.kubernetes.io/name: adbandit
spec:
  # For scraping. A worker that is restoring one shard still serves its others, so it stays listed.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: adbandit
  ports:
    - {name: http, port: 9464, targetPort: http}
---
# The metrics hold revenue and verdicts, so only Prometheus may connect. A node's probes of its own pods always pass.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: adbandit
  labels:
    app.kubernetes.io/name: adbandit
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: adbandit
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {protocol: TCP, port: 9464}
      # Pods with either label, in any namespace. Change these if your scraper has other labels.
      from:
        - namespaceSelector: {}
          podSelector:
            matchExpressions:
              - {key: app.kubernetes.io/name, operator: In, values: [prometheus, prometheus-agent]}
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app: prometheus}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: adbandit
  labels:
    app.kubernetes.io/name: adbandit
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: adbandit
