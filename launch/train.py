#!/usr/bin/env python3
"""`qdist train` for a cluster: deepspeed launch/train.py /shared/h100 --model quadim --out /shared/run"""

from qdist.cli.launch import launch

if __name__ == "__main__":
    raise SystemExit(launch("train"))
