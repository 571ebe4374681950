"""Copy a recipe's series to W&B and MLflow. Each tracker has a process of its own, which may hang or die."""
