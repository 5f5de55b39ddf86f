# docs/how-to/containers.md says how to use this, and how it is tested.
FROM debian:bookworm-slim

# An empty TORCH_INDEX takes PyPI's torch, which has CUDA and is several GB.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY container/install.sh /opt/install.sh
RUN sh /opt/install.sh base

ARG EXTRAS=server,mqtt
COPY . /opt/source
RUN sh /opt/install.sh framelane

ENV PATH=/opt/framelane/bin:/usr/local/bin:/usr/bin:/bin LANG=C.UTF-8 PYTHONUNBUFFERED=1
# torch asks for the user's name, which a number given with --user does not have.
ENV HOME=/data USER=framelane
# Beyond loopback, serve and watch ask for a token.
ENV FRAMELANE_HOST=0.0.0.0 FRAMELANE_STORE=/models
USER 10001:10001
WORKDIR /data
EXPOSE 8080

HEALTHCHECK --interval=10s --timeout=10s --start-period=15m CMD ["python", "/opt/health.py"]
ENTRYPOINT ["tini", "--", "framelane"]
CMD ["serve"]
