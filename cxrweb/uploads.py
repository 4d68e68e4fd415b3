import io
import tempfile
from typing import Any, cast

from django.core.files.uploadedfile import UploadedFile
from django.core.files.uploadhandler import FileUploadHandler, MemoryFileUploadHandler

# Django reads an upload in the smallest chunk size of all its handlers. The default of 64 kB is slow for a
# large image.
CHUNK_BYTES = 1 << 19


class SmallFileUploadHandler(MemoryFileUploadHandler):
    chunk_size = CHUNK_BYTES

    def file_complete(self, file_size: int) -> UploadedFile | None:
        if self.activated:
            # When the buffer is exactly the size of the file, reading all of it does not make a copy.
            self.file = io.BytesIO(cast(io.BytesIO, self.file).getvalue())
        return super().file_complete(file_size)


class NamelessFileUploadHandler(FileUploadHandler):
    """Writes a large upload to an unnamed temporary file, which disappears even if the process is killed."""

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
