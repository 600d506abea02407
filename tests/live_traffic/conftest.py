from tests.store.test_records import open_store, store

__all__ = ["open_store", "store"]
