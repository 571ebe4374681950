# The server's processes, and on Kubernetes also jobs. Other nodes run on their machines.
# From the repository's root: docker build -f deploy/Dockerfile -t runyard .
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git openssh-client postgresql-client \
    && rm -rf /var/lib/apt/lists/*

COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src && rm -rf /src

# Where some of Kubernetes' device plugins put the GPU's driver.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64

# The nodes must run with the same user id.
ARG RUNYARD_UID=1500
RUN useradd --uid "$RUNYARD_UID" --create-home runyard
USER runyard

ENTRYPOINT ["runyard-server"]
CMD ["web", "--host", "0.0.0.0"]
