# One image for the MLflow server, the workers, the dashboard and the model server.
FROM python:3.11.14-slim-bookworm

# LightGBM needs OpenMP, and the health checks need curl.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 stackyard

RUN --mount=type=bind,target=/source,rw \
    pip install --no-cache-dir --constraint /source/constraints.txt \
    "/source[postgres,s3]" "mlflow[auth]" optuna-dashboard

COPY deploy /app/deploy

ENV PYTHONUNBUFFERED=1 \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI=""

# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001
WORKDIR /home/stackyard
CMD ["stackyard", "worker", "--wait"]
