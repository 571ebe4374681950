from runyard.client.connection import Connection


class Mounting(Connection):
    pass
