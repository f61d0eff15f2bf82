# A stack to try things on: one broker, no TLS, simulated traffic. See docs/deploy.md.

x-adbandit: &adbandit
  environment:
    ADBANDIT_BOOTSTRAP_SERVERS: kafka:29092
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:4.1.0
    ports: ["127.0.0.1:9092:9092"]
    networks: [default, workers]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,STACK://:29092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,STACK://kafka:29092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,STACK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:29092", --list]
      interval: 10s
      timeout: 20s
      retries: 12
    restart: unless-stopped

  worker:
    <<: *adbandit
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    depends_on:
      kafka: {condition: service_healthy}
    networks: [workers]
    stop_grace_period: 15s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz', timeout=4)"]
      interval: 5s
      timeout: 5s
      retries: 24

  # It always has a password. Without ADBANDIT_UI_TOKEN it makes one, which stays out of the log.
  ui:
    <<: *adbandit
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    entrypoint: [sh, -ec]
    command:
      - |
        umask 077
        echo "$${GIVEN_TOKEN:-$$(python -c 'import secrets; print(secrets.token_hex(16))')}" > "$$ADBANDIT_UI_TOKEN_FILE"
        exec adbandit ui
    environment:
      ADBANDIT_BOOTSTRAP_SERVERS: kafka:29092
      ADBANDIT_UI_TOKEN_FILE: /tmp/token
      GIVEN_TOKEN: ${ADBANDIT_UI_TOKEN:-}
      ADBANDIT_HTTP_TOKEN: ${ADBANDIT_HTTP_TOKEN:-}  # Only so that it can refuse the same value as its password.
      ADBANDIT_ADMIN_TOKEN: ${ADBANDIT_ADMIN_TOKEN:-}  # Without it, the campaigns API changes nothing.
    ports: ["127.0.0.1:9466:9466"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9466/healthz', timeout=4)"]
      interval: 5s
      timeout: 5s
      retries: 24

  # Only with `--profile serve`, since it needs a token.
  serve:
    <<: *adbandit
    profiles: [serve]
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [serve]
    environment:
      ADBANDIT_BOOTSTRAP_SERVERS: kafka:29092
      ADBANDIT_HTTP_TOKEN: ${ADBANDIT_HTTP_TOKEN:-}
    ports: ["127.0.0.1:9465:9465"]
    stop_grace_period: 20s  # It first sends the impressions that it has recorded.
    depends_on:
      worker: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9465/readyz', timeout=4)"]
      interval: 5s
      timeout: 5s
      retries: 24

  traffic:
    <<: *adbandit
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args: {EXTRAS: "[sim]"}
    entrypoint: [adbandit-sim]
    command: [replay, --rate, "200", --loop, --click-delay, "5"]
    depends_on:
      worker: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    networks: [default, workers]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.2.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # There is no account, and so no password. Visitors can only look.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/adbandit.json
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/adbandit.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/adbandit.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/adbandit.json:ro
    depends_on: [prometheus]
    restart: unless-stopped

networks:
  # The workers' metrics hold revenue and verdicts, so only Kafka and Prometheus share their network.
  workers: {}

volumes:
  kafka:
  prometheus:
