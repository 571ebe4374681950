from runyard.client.connection import Connection


class Registry(Connection):
    pass
