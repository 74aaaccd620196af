#!/usr/bin/env python3
"""`qdist generate` for a cluster: ray job submit -- launch/gen_data.py heisenberg-100 --out /shared/h100"""

from qdist.cli.launch import launch

if __name__ == "__main__":
    raise SystemExit(launch("generate"))
