from runyard.client.connection import Connection


class Preflight(Connection):
    pass
