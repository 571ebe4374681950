"""The first cause of a failure, from the replicas' exit records and the ends of their logs."""
