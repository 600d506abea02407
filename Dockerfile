# The serving install: no compiler and no torch. docs/install.md says how to run it.
FROM python:3.11-slim-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++
WORKDIR /source
COPY . .
# Such as `chat`, which serving a chat model needs.
ARG EXTRAS
RUN python -m venv /opt/shunlu \
 && /opt/shunlu/bin/pip install --no-cache-dir --constraint constraints.txt ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.11-slim-bookworm
# LightGBM needs libgomp, and osmium libexpat.
RUN apt-get update && apt-get install -y --no-install-recommends libexpat1 libgomp1 \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --no-create-home shunlu \
 && install -d -o shunlu -g shunlu -m 700 /var/lib/shunlu /var/log/shunlu
COPY --from=build /opt/shunlu /opt/shunlu
# The server refuses to start on this host until it is given TLS and tokens.
ENV PATH=/opt/shunlu/bin:$PATH \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/numba \
    SHUNLU_HOST=0.0.0.0 \
    SHUNLU_STATE=/var/lib/shunlu
USER 10001
WORKDIR /var/lib/shunlu
EXPOSE 50051
ENTRYPOINT ["shunlu"]
CMD ["serve", "--roads", "/roads"]
