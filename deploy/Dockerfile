# From the repository's root:
#   docker build -f deploy/Dockerfile -t adbandit:0.3.0 .
#   docker build -f deploy/Dockerfile --build-arg EXTRAS='[sim]' -t adbandit-sim:0.3.0 .
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
ARG EXTRAS="[web]"
WORKDIR /src
COPY . .
RUN python -m venv /opt/adbandit \
    && /opt/adbandit/bin/pip install --no-cache-dir --constraint constraints.txt ".${EXTRAS}"

FROM ${BASE}
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp --shell /usr/sbin/nologin adbandit
COPY --from=build /opt/adbandit /opt/adbandit
ENV PATH=/opt/adbandit/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    ADBANDIT_HTTP_HOST=0.0.0.0
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
EXPOSE 9464 9465 9466
ENTRYPOINT ["adbandit"]
CMD ["run"]
