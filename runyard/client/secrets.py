from runyard.client.connection import Connection


class Secrets(Connection):
    pass
