# docker build --file infra/Dockerfile --tag qdist .
# A host of a hostfile runs `ssh-keygen -A && /usr/sbin/sshd -D` in it, with your key in /root/.ssh/authorized_keys.
FROM python:3.14-slim-bookworm
# Ray's cluster launcher needs rsync, KubeRay's probes wget, and DeepSpeed's launcher ssh, pdsh and pkill.
# The host keys that the package makes would be the same in every container.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends openssh-client openssh-server pdsh procps rsync wget \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* && mkdir -p /run/sshd
WORKDIR /opt/qdist
COPY constraints.txt .
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --constraint constraints.txt torch
COPY pyproject.toml README.md LICENSE ./
COPY qdist qdist
COPY datasets datasets
COPY launch launch
COPY infra infra
RUN pip install --no-cache-dir --constraint constraints.txt '.[s3]' && rm -r qdist datasets
CMD ["qdist", "--help"]
