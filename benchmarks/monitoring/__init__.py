"""Curves, logs and telemetry, beside Trackio, TensorBoard, Aim and MLflow."""
