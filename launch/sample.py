#!/usr/bin/env python3
"""`qdist sample` for a cluster: ray job submit -- launch/sample.py /shared/run --conditions /shared/x.npy"""

from qdist.cli.launch import launch

if __name__ == "__main__":
    raise SystemExit(launch("sample"))
