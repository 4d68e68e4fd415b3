class Refusal(Exception):
    """The request cannot be carried out. The message is shown to the user, and is never logged."""


class Question(Refusal):
    """The request needs confirmation.

    It must be sent again with the parameter named by `confirm_with` set.
    """

    def __init__(self, message: str, confirm_with: str) -> None:
        super().__init__(message)
        self.confirm_with = confirm_with


class Gone(Refusal):
    def __init__(self) -> None:
        super().__init__("This case has just been erased.")


class NotReady(Refusal):
    def __init__(self) -> None:
        super().__init__("No worker has prepared this image for viewing yet. Try again in a moment.")


class StorageDown(Exception):
    def __init__(self) -> None:
        super().__init__(
            "The file store is full or cannot be reached, so this was not saved. Try again, and tell "
            "an admin if the problem continues."
        )
