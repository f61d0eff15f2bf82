apiVersion: v1
kind: ConfigMap
metadata:
  name: adbandit
  labels:
    app.kubernetes.io/name: adbandit
data:
  # See docs/settings.md. Workers read this at start: kubectl rollout restart deployment/adbandit
  settings.toml: |
    bootstrap_servers = "kafka.example.com:9093"
    security_protocol = "SASL_SSL"
    sasl_mechanism = "SCRAM-SHA-512"
    sasl_username = "adbandit"
    sasl_password_file = "/etc/adbandit/kafka/password"
    # To make Prometheus send a token, put one in the Secret adbandit-metrics under the key `token`, and set:
    # metrics_token_file = "/etc/adbandit/metrics/token"
