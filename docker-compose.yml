# The team service. See docs/team-service.md.
#
#     python deploy/write_env.py
#     docker compose up --detach --scale worker=4
name: stackyard

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-stackyard: &stackyard
  <<: *service
  build: .
  init: true

x-timing: &timing
  interval: 10s
  timeout: 5s
  retries: 5
  start_period: 2m

x-no-telemetry: &no-telemetry
  MLFLOW_DISABLE_TELEMETRY: "true"
  MLFLOW_MODEL_CATALOG_URI: ""
  AWS_EC2_METADATA_DISABLED: "true"

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: mlflow
  AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?run python deploy/write_env.py}

x-s3-client: &s3-client
  <<: *s3-keys
  AWS_DEFAULT_REGION: us-east-1
  MLFLOW_S3_ENDPOINT_URL: http://s3:8333
  MLFLOW_ARTIFACTS_DESTINATION: s3://artifacts

x-mlflow-client: &mlflow-client
  <<: *no-telemetry
  MLFLOW_TRACKING_URI: http://mlflow:5000

services:
  postgres:
    <<: *service
    image: postgres:15.18-bookworm
    user: postgres
    command: [postgres, --listen-addresses=0.0.0.0, --port=5432, --max-connections=300]
    environment:
      POSTGRES_INITDB_ARGS: --auth-host=scram-sha-256 --auth-local=trust --encoding=UTF8
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run python deploy/write_env.py}
      OPTUNA_DB_PASSWORD: ${OPTUNA_DB_PASSWORD:?run python deploy/write_env.py}
      MLFLOW_DB_PASSWORD: ${MLFLOW_DB_PASSWORD:?run python deploy/write_env.py}
      DASHBOARD_DB_PASSWORD: ${DASHBOARD_DB_PASSWORD:?run python deploy/write_env.py}
    ports: ["127.0.0.1:${PUBLISHED_POSTGRES_PORT:-5432}:5432"]
    shm_size: 256m
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *timing
      # Over TCP: the temporary server that runs databases.sql listens on its socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=postgres]

  s3:
    <<: *service
    image: chrislusf/seaweedfs:4.18
    user: seaweed
    # The image's own entry point would preallocate gigabytes of volumes.
    entrypoint: [weed, -logtostderr]
    command:
      - server
      - -dir=/data
      # Master, volume server and filer ask for no password, so they stay inside the container.
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=256
      - -volume.max=0
      - -volume.preStopSeconds=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
    environment: *s3-keys
    networks: [artifacts]
    volumes: ["s3:/data"]
    healthcheck:
      <<: *timing
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  mlflow:
    <<: *stackyard
    command:
      - mlflow
      - server
      - --app-name=basic-auth
      - --host=0.0.0.0
      - --port=5000
      - --workers=${MLFLOW_PROCESSES:-1}
      - --backend-store-uri=postgresql+psycopg:///mlflow
      - --serve-artifacts
    environment:
      <<: [*no-telemetry, *s3-client]
      # libpq reads these, which keeps the password out of the command line and mlflow-auth.ini.
      PGHOST: postgres
      PGPORT: "5432"
      PGUSER: mlflow
      PGPASSWORD: ${MLFLOW_DB_PASSWORD:?run python deploy/write_env.py}
      MLFLOW_AUTH_CONFIG_PATH: /app/deploy/mlflow-auth.ini
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_ADMIN_PASSWORD:?run python deploy/write_env.py}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_SECRET_KEY:?run python deploy/write_env.py}
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,localhost:*,127.0.0.1:*${PUBLIC_HOST:+,${PUBLIC_HOST}}
      MLFLOW_SERVER_CORS_ALLOWED_ORIGINS: ${PUBLIC_HOST:+https://${PUBLIC_HOST}}
      # GenAI features: the job runner takes gigabytes, and the gateway calls other hosts.
      MLFLOW_ENABLE_AI_GATEWAY: "false"
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    networks: [default, artifacts]
    ports: ["127.0.0.1:${PUBLISHED_MLFLOW_PORT:-5000}:5000"]
    depends_on:
      postgres: { condition: service_healthy }
      s3: { condition: service_healthy }
    healthcheck:
      <<: *timing
      # /health answers under any Host header, even while every worker is refused. This does not.
      test:
        - CMD
        - curl
        - --fail
        - --silent
        - --header
        - "Host: mlflow:5000"
        - http://127.0.0.1:5000/api/3.0/mlflow/server-info

  # Creates the bucket, the roles and the services' accounts, then exits.
  provision:
    <<: *stackyard
    restart: "no"
    entrypoint: [python, /app/deploy/provision.py]
    command: [services]
    environment:
      <<: [*mlflow-client, *s3-client]
      MLFLOW_TRACKING_USERNAME: admin
      MLFLOW_TRACKING_PASSWORD: ${MLFLOW_ADMIN_PASSWORD:?run python deploy/write_env.py}
      MLFLOW_WORKER_PASSWORD: ${MLFLOW_WORKER_PASSWORD:?run python deploy/write_env.py}
      MLFLOW_SERVE_PASSWORD: ${MLFLOW_SERVE_PASSWORD:?run python deploy/write_env.py}
    networks: [default, artifacts]
    depends_on:
      mlflow: { condition: service_healthy }

  worker:
    <<: *stackyard
    command: [stackyard, worker, --wait, "--workers=${WORKER_PROCESSES:-1}"]
    environment:
      <<: *mlflow-client
      STACKYARD_STORAGE: postgresql+psycopg://optuna:${OPTUNA_DB_PASSWORD:?run python deploy/write_env.py}@postgres:5432/optuna
      MLFLOW_TRACKING_USERNAME: worker
      MLFLOW_TRACKING_PASSWORD: ${MLFLOW_WORKER_PASSWORD:?run python deploy/write_env.py}
    stop_grace_period: 30s
    depends_on:
      provision: { condition: service_completed_successfully }

  dashboard:
    <<: *stackyard
    profiles: [dashboard]
    command:
      - optuna-dashboard
      - postgresql+psycopg://dashboard@postgres:5432/optuna
      - --host=0.0.0.0
      - --port=8080
    environment:
      PGPASSWORD: ${DASHBOARD_DB_PASSWORD:?run python deploy/write_env.py}
    ports: ["127.0.0.1:${PUBLISHED_DASHBOARD_PORT:-8080}:8080"]
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      <<: *timing
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8080/api/studies"]

  serve:
    <<: *stackyard
    profiles: [serve]
    command: [stackyard, serve, "--model=${SERVE_MODEL:-}@champion", --host=0.0.0.0, --port=8000]
    environment:
      <<: *mlflow-client
      MLFLOW_TRACKING_USERNAME: serve
      MLFLOW_TRACKING_PASSWORD: ${MLFLOW_SERVE_PASSWORD:?run python deploy/write_env.py}
    ports: ["127.0.0.1:${PUBLISHED_SERVE_PORT:-8000}:8000"]
    depends_on:
      provision: { condition: service_completed_successfully }
    healthcheck:
      <<: *timing
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8000/ping"]

networks:
  # Only MLflow reaches the S3 store, so its permissions cover the artifacts too.
  artifacts:
    internal: true

volumes:
  postgres:
  s3:
