"""`runyard-server node`: runs replicas on a machine that has joined. It knows no database and no key."""
