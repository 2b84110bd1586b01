# `tenfold serve`, as a stand-in for the tensorflow/serving image. See docs/serving.md.
FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked -p tenfold-cli

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/target/release/tenfold /usr/local/bin/tenfold
COPY deploy/entrypoint.sh /usr/local/bin/tenfold-entrypoint
ENV MODEL_BASE_PATH=/models MODEL_NAME=model
USER 65532:65532
EXPOSE 8500 8501
ENTRYPOINT ["tenfold-entrypoint"]
