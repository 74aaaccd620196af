"""The time-conditioned Swin V2 U-Net of the mitigation paper."""
