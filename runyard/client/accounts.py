from runyard.client.connection import Connection


class Accounts(Connection):
    pass
