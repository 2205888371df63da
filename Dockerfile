# For GPU hosts from the V100 up. CUDA and cuDNN come as wheels, so the host needs only NVIDIA's driver.
# docs/long-runs.md has the commands.
FROM python:3.11-slim-bookworm

ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1
WORKDIR /opt/dbt-tf

COPY docker/requirements.txt ./
RUN pip install --require-hashes --only-binary :all: --no-binary promise -r requirements.txt

COPY README.md pyproject.toml setup.cfg ./
COPY dbt_tf dbt_tf
COPY data_prep data_prep
COPY experiments experiments
RUN pip install --no-deps --no-build-isolation . \
    && pip check \
    && useradd --uid 1000 dbt \
    && install --directory --owner dbt /data /runs

# Caches go to /tmp, so that --user may name anyone.
ENV HOME=/tmp TFDS_DATA_DIR=/data/tensorflow_datasets \
    NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
# cuDNN 9.10 looks for NVRTC in nvidia/nvrtc, where no wheel puts it.
ENV LD_LIBRARY_PATH=/usr/local/lib/python3.11/site-packages/nvidia/cuda_nvrtc/lib
USER 1000
VOLUME ["/data", "/runs"]
WORKDIR /runs
CMD ["dbt-tf", "doctor"]
