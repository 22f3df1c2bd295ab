# From the checkout's root: docker build -f deploy/Dockerfile -t mcpcenter .
FROM python:3.11.14-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/mcpcenter \
    && /opt/mcpcenter/bin/pip install --no-cache-dir -c /source/requirements.txt /source

FROM python:3.11.14-slim-bookworm
COPY --from=build /opt/mcpcenter /opt/mcpcenter
RUN useradd --uid 10001 mcpcenter && install -d -o mcpcenter -m 700 /data
ENV PATH=/opt/mcpcenter/bin:$PATH MCPCENTER_DATA_DIR=/data
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/healthz')"]
ENTRYPOINT ["mcpcenter"]
CMD ["serve", "--host", "0.0.0.0"]
