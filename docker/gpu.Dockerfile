# From the repository's root: docker build -f docker/gpu.Dockerfile -t cohortsmith:gpu .
# Ray joins only nodes of one Python version, so this takes the CPU image's.
FROM python:3.14.8-slim-bookworm AS python

# The CUDA major version must be that of torch's wheel.
FROM nvidia/cuda:13.0.1-devel-ubuntu24.04 AS build
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates cmake libexpat1 libsqlite3-0
COPY --from=python /usr/local /usr/local
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY docker docker
COPY src src
# Kernels for T4, A100, A10, L4 and H100.
ENV HOROVOD_GPU_OPERATIONS=NCCL HOROVOD_NCCL_LINK=SHARED HOROVOD_BUILD_CUDA_CC_LIST=75,80,86,89,90
RUN docker/install /opt/cohortsmith

FROM nvidia/cuda:13.0.1-runtime-ubuntu24.04
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libexpat1 libsqlite3-0 openssh-client procps rsync \
    && rm -rf /var/lib/apt/lists/* \
    && userdel --remove ubuntu \
    && useradd --create-home --uid 1000 smith \
    && install -d -o smith /work \
    && echo 'PATH=/opt/cohortsmith/bin:$PATH' > /etc/profile.d/cohortsmith.sh
COPY --from=python /usr/local /usr/local
COPY --from=build /opt/cohortsmith /opt/cohortsmith
COPY jobs /opt/jobs
ENV PATH=/opt/cohortsmith/bin:$PATH
USER 1000
WORKDIR /work
CMD ["cohortsmith", "--help"]
