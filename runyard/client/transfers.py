from runyard.client.connection import Connection


class Transfers(Connection):
    pass
