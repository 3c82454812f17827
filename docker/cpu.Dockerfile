# From the repository's root: docker build -f docker/cpu.Dockerfile -t cohortsmith:cpu .
FROM python:3.14.8-slim-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends cmake g++ make
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY docker docker
COPY src src
RUN docker/install /opt/cohortsmith --index-url https://download.pytorch.org/whl/cpu --extra-index-url https://pypi.org/simple

FROM python:3.14.8-slim-bookworm
# Java is for JVM Spark. Ray's cluster launcher copies files with rsync, and reaches workers with ssh.
RUN apt-get update \
    && apt-get install -y --no-install-recommends openjdk-17-jre-headless openssh-client procps rsync \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 smith \
    && install -d -o smith /work \
    && echo 'PATH=/opt/cohortsmith/bin:$PATH' > /etc/profile.d/cohortsmith.sh
COPY --from=build /opt/cohortsmith /opt/cohortsmith
COPY jobs /opt/jobs
ENV PATH=/opt/cohortsmith/bin:$PATH PYSPARK_PYTHON=/opt/cohortsmith/bin/python
USER 1000
WORKDIR /work
CMD ["cohortsmith", "--help"]
