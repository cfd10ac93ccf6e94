# The image of manifests/cluster/daemonset.yaml.
FROM rust:1.100-trixie AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package rigctl

FROM debian:trixie-slim
COPY scripts/install-packages.sh /tmp/
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tini \
    && /tmp/install-packages.sh run \
    && rm -rf /tmp/install-packages.sh /var/lib/apt/lists/*
COPY --from=build /src/target/release/rigctl /usr/local/bin/
# On one file system, so that a machine links to its image in place of copying it.
ENV RIG_HOME=/var/lib/rigs/home RIG_CACHE=/var/lib/rigs/cache
# Keepers detach from the daemon, so something has to reap them.
ENTRYPOINT ["tini", "--", "rigctl"]
CMD ["serve"]
