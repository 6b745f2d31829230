"""What every request passes through: access checks, admission, ids, logs and metrics."""
