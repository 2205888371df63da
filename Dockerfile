# For GPU hosts from the V100 up. CUDA and cuDNN come as wheels, so the host needs only NVIDIA's driver.
# README.md has the commands, and .ci/image tests them.
FROM python:3.11-slim-bookworm

# To build from a mirror. The image's history keeps the value, so it must hold no password.
ARG PIP_INDEX_URL
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1
WORKDIR /opt/dbt-tf

# No job needs C++ headers, libclang, ONNX's test data, NVSHMEM (for an experimental mode of XLA),
# or the variants of cuSOLVER and NVRTC that neither TensorFlow nor cuDNN loads.
COPY docker/requirements.txt ./
RUN pip install --require-hashes --only-binary :all: --no-binary promise -r requirements.txt \
    && cd /usr/local/lib/python3.11/site-packages \
    && rm -r tensorflow/include clang onnx/backend/test/data nvidia/nvshmem \
        nvidia/cusolver/lib/libcusolverMg.so.* nvidia/cuda_nvrtc/lib/*.alt.so.*

COPY README.md pyproject.toml setup.cfg ./
COPY dbt_tf dbt_tf
COPY data_prep data_prep
COPY experiments experiments
RUN pip install --no-deps --no-build-isolation . \
    && pip check \
    && useradd --uid 1000 dbt \
    && install --directory --mode 1777 /data /runs

# Downloads go to the mounted folders, and so outlive a container. With this HOME, --user may name anyone.
ENV HOME=/tmp HF_HOME=/runs/.cache/huggingface KERAS_HOME=/runs/.cache/keras \
    TFDS_DATA_DIR=/data/tensorflow_datasets
# ONNX Runtime would otherwise report its use to Microsoft.
ENV ORT_DISABLE_TELEMETRY=1
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
# cuDNN 9.10 looks for NVRTC in nvidia/nvrtc, where no wheel puts it.
ENV LD_LIBRARY_PATH=/usr/local/lib/python3.11/site-packages/nvidia/cuda_nvrtc/lib
USER 1000
WORKDIR /runs
CMD ["dbt-tf", "doctor"]
