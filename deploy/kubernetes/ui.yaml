# The results pages. Optional: list it in kustomization.yaml. See docs/deploy.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: adbandit-ui
  labels:
    app.kubernetes.io/name: adbandit-ui
spec:
  replicas: 1
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: adbandit-ui
  template:
    metadata:
      labels:
        app.kubernetes.io/name: adbandit-ui
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ui
          image: adbandit
          args: [ui]
          env:
            - {name: ADBANDIT_CONFIG, value: /etc/adbandit/settings/settings.toml}
            - {name: ADBANDIT_UI_TOKEN_FILE, value: /etc/adbandit/ui/token}
            # Only so that it can refuse the ad servers' token as its password.
            - {name: ADBANDIT_HTTP_TOKEN_FILE, value: /etc/adbandit/http/token}
            # Without this Secret, the campaigns API changes nothing.
            - name: ADBANDIT_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: adbandit-admin, key: token, optional: true}
          ports:
            - {name: http, containerPort: 9466}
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
            # Not /readyz: without Kafka, the pages are there to say so.
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/adbandit/settings, readOnly: true}
            - {name: kafka, mountPath: /etc/adbandit/kafka, readOnly: true}
            - {name: ui, mountPath: /etc/adbandit/ui, readOnly: true}
            - {name: http, mountPath: /etc/adbandit/http, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: adbandit}
        - name: kafka
          secret:
            secretName: adbandit-kafka
            defaultMode: 288  # 0440
        - name: ui
          secret:
            secretName: adbandit-ui
            defaultMode: 288
        - name: http
          secret:
            secretName: adbandit-http
            optional: true
            defaultMode: 288
---
apiVersion: v1
kind: Service
metadata:
  name: adbandit-ui
  labels:
    app.kubernetes.io/name: adbandit-ui
spec:
  selector:
    app.kubernetes.io/name: adbandit-ui
  ports:
    - {name: http, port: 9466, targetPort: http}
