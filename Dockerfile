# docker build --target cpu --tag pando-cpu:0.1.0 .
# docker build --target cuda --tag pando-cuda:0.1.0 .
# tools/package does the work, so that tests can run it without a container engine.

FROM mambaorg/micromamba:2.3.3 AS micromamba

FROM ubuntu:24.04 AS base-cpu
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*

FROM base-cpu AS build-cpu
COPY --from=micromamba /bin/micromamba /usr/local/bin/
COPY . /src
RUN --mount=type=cache,id=pando-cpu,target=/root \
    /src/tools/package /tmp/pando.tar.gz && tar -xf /tmp/pando.tar.gz -C /opt

FROM nvidia/cuda:13.0.2-devel-ubuntu24.04 AS build-cuda
COPY --from=micromamba /bin/micromamba /usr/local/bin/
COPY . /src
RUN --mount=type=cache,id=pando-cuda,target=/root \
    /src/tools/package --cuda /tmp/pando.tar.gz && tar -xf /tmp/pando.tar.gz -C /opt

# This base brings cuBLASLt and NCCL. The driver's library comes from the node.
FROM nvidia/cuda:13.0.2-runtime-ubuntu24.04 AS cuda
RUN apt-get update && apt-get install --yes --no-install-recommends ffmpeg \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build-cuda /opt/pando /opt/pando
ENV PATH=/opt/pando/bin:$PATH HF_HOME=/weights PANDO_HOST=0.0.0.0
RUN install -d -o 65532 -g 65532 /weights && pando version
USER 65532:65532
ENTRYPOINT ["pando"]
CMD ["serve"]

FROM base-cpu AS cpu
RUN apt-get update && apt-get install --yes --no-install-recommends ffmpeg \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build-cpu /opt/pando /opt/pando
ENV PATH=/opt/pando/bin:$PATH HF_HOME=/weights PANDO_HOST=0.0.0.0
RUN install -d -o 65532 -g 65532 /weights && pando version
USER 65532:65532
ENTRYPOINT ["pando"]
CMD ["serve"]
