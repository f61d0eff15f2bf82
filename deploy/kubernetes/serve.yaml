# Decisions over HTTP. Optional: list it in kustomization.yaml. See docs/deploy.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: adbandit-serve
  labels:
    app.kubernetes.io/name: adbandit-serve
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: adbandit-serve
  template:
    metadata:
      labels:
        app.kubernetes.io/name: adbandit-serve
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      # For the hook below, 5 s of open requests, and 10 s of sending the impressions that it has recorded.
      terminationGracePeriodSeconds: 30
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
              app.kubernetes.io/name: adbandit-serve
      containers:
        - name: serve
          image: adbandit
          args: [serve]
          env:
            - {name: ADBANDIT_CONFIG, value: /etc/adbandit/settings/settings.toml}
            - {name: ADBANDIT_HTTP_TOKEN_FILE, value: /etc/adbandit/http/token}
          ports:
            - {name: http, containerPort: 9465}
          lifecycle:
            # It goes on answering until the Service has stopped sending it requests.
            preStop:
              exec: {command: [sleep, "5"]}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/adbandit/settings, readOnly: true}
            - {name: kafka, mountPath: /etc/adbandit/kafka, readOnly: true}
            - {name: http, mountPath: /etc/adbandit/http, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: adbandit}
        - name: kafka
          secret:
            secretName: adbandit-kafka
            defaultMode: 288  # 0440
        - name: http
          secret:
            secretName: adbandit-http
            defaultMode: 288
---
apiVersion: v1
kind: Service
metadata:
  name: adbandit-serve
  labels:
    app.kubernetes.io/name: adbandit-serve
spec:
  selector:
    app.kubernetes.io/name: adbandit-serve
  ports:
    - {name: http, port: 9465, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: adbandit-serve-pods
  labels:
    app.kubernetes.io/name: adbandit-serve
spec:
  # For scraping each pod, ready or not.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: adbandit-serve
  ports:
    - {name: http, port: 9465, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: adbandit-serve
  labels:
    app.kubernetes.io/name: adbandit-serve
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: adbandit-serve
