ARG BUILD_IMAGE=rust:1.95-slim-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM ${RUNTIME_IMAGE}
# Lines as in a requirements.txt, for a RUNTIME_IMAGE that has Python.
ARG REQUIREMENTS=
RUN [ -z "$REQUIREMENTS" ] || { python3 -m venv /opt/python \
    && printf '%s\n' numpy "$REQUIREMENTS" >/opt/python/requirements.txt \
    && /opt/python/bin/pip install --no-cache-dir --requirement /opt/python/requirements.txt; }
ENV PATH=/opt/python/bin:$PATH
COPY --from=build /source/target/release/macm /usr/local/bin/macm
USER 65532:65532
ENTRYPOINT ["macm"]
