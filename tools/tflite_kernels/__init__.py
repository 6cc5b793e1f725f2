"""Probes the kernels of LiteRT and TFLite Micro."""
