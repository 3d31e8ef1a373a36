FROM python:3.11-slim

RUN apt-get update \
    && apt-get install -y --no-install-recommends git openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home crewline \
    && install -d -o crewline -g crewline -m 700 /data

COPY requirements.lock /src/
RUN pip install --no-cache-dir -r /src/requirements.lock
COPY . /src
RUN pip install --no-cache-dir --no-deps /src

USER crewline
ENV CREWLINE_HOME=/data
VOLUME /data
ENTRYPOINT ["crewline"]
CMD ["run"]
