from runyard.client.connection import Connection


class Console(Connection):
    pass
