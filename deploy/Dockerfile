# From the repository's root: docker build -f deploy/Dockerfile -t feedmill .

FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY scripts/env scripts/install scripts/
RUN scripts/install python redis openssl llvm-profdata
COPY Cargo.toml Cargo.lock ./
COPY .cargo .cargo
COPY benches benches
COPY crates crates
COPY migrations migrations
COPY scripts scripts
# `--build-arg PGO=off` compiles once instead of twice, for a slower binary.
ARG PGO=on
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    scripts/image-root /image

FROM scratch
COPY --from=build /image/usr /usr
COPY --from=build /image/etc /etc
COPY --from=build --chown=65532:65532 /image/data /data
# All that is written goes to /data, so the root file system can be read-only.
ENV PATH=/usr/bin \
    TMPDIR=/data \
    FEEDMILL_DATABASE=/data/feedmill.db \
    FEEDMILL_ADMIN_LISTEN=127.0.0.1:9464 \
    FEEDMILL_LOG_FORMAT=json
USER 65532:65532
WORKDIR /data
VOLUME /data
EXPOSE 9464
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s CMD ["/usr/bin/feedmill", "health"]
ENTRYPOINT ["/usr/bin/feedmill"]
CMD ["run"]
