import io
import tempfile
from typing import Any, cast

from django.core.files.uploadedfile import UploadedFile
from django.core.files.uploadhandler import FileUploadHandler, MemoryFileUploadHandler

# Django parses in the smallest of its handlers' chunks, and its own 64 kB is slow on a film.
CHUNK_BYTES = 1 << 19


class SmallFileUploadHandler(MemoryFileUploadHandler):
    chunk_size = CHUNK_BYTES

    def file_complete(self, file_size: int) -> UploadedFile | None:
        if self.activated:
            # A buffer of exactly the file's size is shared with whoever reads all of it, and is not copied.
            self.file = io.BytesIO(cast(io.BytesIO, self.file).getvalue())
        return super().file_complete(file_size)


class NamelessFileUploadHandler(FileUploadHandler):
    """Spools a large upload to a file without a name, which no kind of stop can leave behind."""

    chunk_size = CHUNK_BYTES

    def new_file(self, *args: Any, **kwargs: Any) -> None:
        super().new_file(*args, **kwargs)
        spool = tempfile.TemporaryFile()  # noqa: SIM115 (Django closes it with the request)
        self.file = UploadedFile(spool, self.file_name, self.content_type, 0, self.charset)

    def receive_data_chunk(self, raw_data: bytes, start: int) -> None:
        self.file.write(raw_data)

    def file_complete(self, file_size: int) -> UploadedFile:
        self.file.seek(0)
        self.file.size = file_size
        return self.file
