# mpiprof on a Debian or Ubuntu base with Python 3.11 or later. From the project's root:
#
#   docker build -f docker/Dockerfile -t mpiprof .
#   docker run --rm mpiprof                                     # the demo
#   docker build -f docker/Dockerfile --build-arg BASE=my-app .  # adds mpiprof to your own image
ARG BASE=nvidia/cuda:13.0.1-runtime-ubuntu24.04

FROM ${BASE} AS with-python
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*

FROM with-python AS build
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends g++ make
WORKDIR /source
COPY pyproject.toml requirements.lock README.md ./
COPY native native
COPY slurm slurm
COPY src src
ENV PIP_NO_CACHE_DIR=1
RUN python3 -m venv /opt/mpiprof \
    && /opt/mpiprof/bin/pip install --constraint requirements.lock '.[cupti]'
# The demo's MPI stays off PATH, where it would shadow an application's own.
RUN python3 -m venv /opt/demo \
    && /opt/demo/bin/pip install --constraint requirements.lock mpich mpi4py numpy
COPY examples/heat.py /opt/demo/

FROM with-python
COPY --from=build /opt/mpiprof /opt/mpiprof
COPY --from=build /opt/demo /opt/demo
RUN ln -s /opt/mpiprof/bin/mpiprof /usr/local/bin/mpiprof
CMD ["mpiprof", "run", "-np", "4", "-o", "/tmp/demo.mpiprof", "-f", \
     "--", "/opt/demo/bin/python", "/opt/demo/heat.py"]
