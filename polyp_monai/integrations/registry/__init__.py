"""MLflow's model registry and model server."""
