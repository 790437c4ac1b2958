FROM python:3.11-slim-bookworm

# numba keys its cache by CPU; "generic" makes the one built here serve on any machine.
ENV PATH=/opt/regretless/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/regretless \
    NUMBA_CPU_NAME=generic \
    REGRETLESS_HOST=0.0.0.0 \
    REGRETLESS_DATABASE=/data/regretless.db

COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY service /src/service
COPY clients /src/clients
RUN python -m venv /opt/regretless \
    && /opt/regretless/bin/pip install --no-cache-dir --constraint /src/constraints.txt "/src[postgres]"

# The cache is used only where it may be written, and `docker run --user` may name any user.
RUN install --directory --mode 1777 --owner 10001 --group 10001 /data /var/cache/regretless
USER 10001:10001
WORKDIR /data
RUN regretless compile --all

VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h, os, sys; c = h.HTTPConnection('127.0.0.1', int(os.environ.get('REGRETLESS_PORT') or 8000)); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]

# With no shell in between, SIGTERM reaches the service, which drains and takes its snapshots.
# It starts only with REGRETLESS_API_KEYS or REGRETLESS_NO_AUTH set.
ENTRYPOINT ["regretless"]
CMD ["serve"]
