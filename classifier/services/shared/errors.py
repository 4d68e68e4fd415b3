class Refusal(Exception):
    """The request cannot be met as things stand. The message is for the user, and is never logged."""


class StorageDown(Exception):
    def __init__(self) -> None:
        super().__init__(
            "The file store is full or cannot be reached, so this was not saved. "
            "Try again, and tell an admin if it goes on."
        )
