from runyard.client.connection import Connection


class SpecImport(Connection):
    pass
