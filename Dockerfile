# docker build --build-arg MEDIA_PROXY_COMMIT=$(git rev-parse HEAD) -t media-proxy .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
ARG MEDIA_PROXY_COMMIT
RUN scripts/setup build && cargo build --release --locked

FROM debian:bookworm-slim
# For wss:// agents and https:// callbacks.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*
COPY --from=build /src/target/release/media-proxy /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["media-proxy"]
CMD ["serve"]
