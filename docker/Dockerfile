# Build from the project's root: docker build -f docker/Dockerfile --target cpu -t cxrweb .

FROM python:3.11-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1 CXRWEB_DATA_DIR=/data
RUN useradd --create-home --uid 10001 cxrweb && install -d -o cxrweb -g cxrweb -m 700 /data
COPY requirements.txt /tmp/
EXPOSE 8000
ENTRYPOINT ["cxrweb"]
CMD ["serve", "--host", "0.0.0.0"]

FROM python:3.11-slim-bookworm AS wheel
COPY . /source
RUN pip wheel --no-deps --wheel-dir /wheel /source

FROM base AS gpu
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install --constraint /tmp/requirements.txt "$(ls /wheel/*.whl)[gpu]"
USER cxrweb
VOLUME /data

FROM base AS cpu
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install --constraint /tmp/requirements.txt "$(ls /wheel/*.whl)[train]"
USER cxrweb
VOLUME /data
