# From the repository's root:
#
#   docker build -f deploy/images/Dockerfile --target scheduler -t canvass-scheduler:0.1.0 .
#   docker build -f deploy/images/Dockerfile -t canvass:0.1.0 .
#   docker build -f deploy/images/Dockerfile --build-arg DEVICE=cuda -t canvass:0.1.0-cuda .

FROM mambaorg/micromamba:2.3.2 AS packages
ARG DEVICE=cpu
# Only the build stages run as root.
# hadolint ignore=DL3002
USER 0
WORKDIR /src
COPY . .
RUN deploy/images/build.sh packages "$DEVICE" /channel

FROM packages AS scheduler-files
RUN deploy/images/build.sh install canvass-scheduler /channel /opt/canvass

FROM packages AS worker-files
RUN deploy/images/build.sh install canvass /channel /opt/canvass

# The programs write only to /cache (models, profiles and the key) and /tmp (sockets).
FROM debian:12-slim AS base
LABEL org.opencontainers.image.licenses=Apache-2.0
ENV PATH=/opt/canvass/bin:/usr/bin:/bin \
    XDG_CACHE_HOME=/cache
RUN /usr/sbin/useradd --uid 65532 --no-create-home --home-dir /tmp canvass \
    && install -d -o 65532 /cache
USER 65532

# Has no libtorch, and so no worker.
FROM base AS scheduler
COPY --from=scheduler-files /opt/canvass /opt/canvass
EXPOSE 50051 8080
ENTRYPOINT ["canvass-scheduler"]

# Every program. By itself it runs a whole server.
FROM base AS worker
COPY --from=worker-files /opt/canvass /opt/canvass
# GKE mounts the driver there, and does not tell the loader.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
EXPOSE 50051 8080
ENTRYPOINT ["canvass"]
CMD ["serve", "--host=0.0.0.0", "--api-keys=/cache/keys", "--make-key"]
