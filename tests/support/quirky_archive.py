"""A PACS on loopback that answers C-FIND and C-MOVE, and can imitate the faults of real archives."""

import io
import time
from collections import Counter

import pydicom
from pydicom import uid
from pynetdicom import AE, evt

from classifier.dicomnet.client import QUERY_CLASSES
from tests.support.pacs import NodeServer
from tests.support.servers import free_port

PENDING = 0xFF00


def study(number, time_of_day="", modality="CR", **tags):
    """Return the C-FIND attributes of a study on 6 May 2021 that has one series."""
    listed = {
        "StudyInstanceUID": f"2.25.1{number}",
        "SeriesInstanceUID": f"2.25.2{number}",
        "AccessionNumber": f"ACC{number:04}",
        "StudyDate": "20210506",
        "StudyTime": time_of_day,
        "Modality": modality,
    }
    return listed | tags


class QuirkyArchive:
    """A PACS whose contents and faults a test sets through its attributes.

    `series` holds a dict of tags for each series, and `files` maps each study UID to its DICOM files.

    A query with more than `limit` matches ends with `limit_status`. The first `limit` matches are listed,
    unless that status is a failure.

    `quirk_of` chooses the fault for a request. It is called with the request's level, its study UID and the
    number of earlier requests with the same level and UID.
    """

    def __init__(self, receiver_port=None):
        self.port, self.receiver_port = free_port(), receiver_port
        self.series, self.files, self.requests = [], {}, Counter()
        self.limit, self.limit_status, self.ignored_keys = None, 0, set()
        self.quirk_of = lambda *_: None
        self.entity = AE("PACS")
        self.entity.network_timeout = None
        for kind in QUERY_CLASSES:
            self.entity.add_supported_context(kind)
        for kind in (uid.ComputedRadiographyImageStorage, uid.CTImageStorage):
            self.entity.add_requested_context(kind, uid.ExplicitVRLittleEndian)
        handlers = [(evt.EVT_C_FIND, self._find), (evt.EVT_C_MOVE, self._move)]
        NodeServer.start(self.entity, self.port, handlers)

    def add(self, data, **hidden):
        header = pydicom.dcmread(io.BytesIO(data))
        self.series.append({each.keyword: each.value for each in header if each.VR != "OW"} | hidden)
        self.files.setdefault(header.StudyInstanceUID, []).append(header)

    def _quirk(self, level, query):
        request = level, query.StudyInstanceUID
        self.requests[request] += 1
        return self.quirk_of(*request, self.requests[request] - 1)

    def _matches(self, series, key, wanted):
        if not wanted or key in ("QueryRetrieveLevel", *self.ignored_keys):
            return True
        if key == "StudyTime":
            start, end = wanted.split("-")
            return start <= series.get(key, "") <= end
        return series.get("Modality" if key == "ModalitiesInStudy" else key) == wanted

    def _find(self, event):
        query = event.identifier
        quirk = self._quirk(query.QueryRetrieveLevel, query)
        if quirk == "abort":
            event.assoc.abort()
            return
        if isinstance(quirk, int):
            yield quirk, None
            return
        asked = {each.keyword: each.value for each in query}
        found = [each for each in self.series if all(self._matches(each, *pair) for pair in asked.items())]
        if query.QueryRetrieveLevel == "STUDY":
            found = list({each["StudyInstanceUID"]: each for each in found}.values())
        is_over = self.limit is not None and len(found) > self.limit
        for series in [] if is_over and self.limit_status not in (0, 0xFE00) else found[: self.limit]:
            reply = pydicom.Dataset()
            reply.update({key: series.get(key, "") for key in asked})
            if "ModalitiesInStudy" in asked:
                of_study = (
                    each for each in self.series if each["StudyInstanceUID"] == series["StudyInstanceUID"]
                )
                reply.ModalitiesInStudy = sorted({each["Modality"] for each in of_study})
            yield PENDING, reply
        if is_over and self.limit_status:
            yield self.limit_status, None

    def _move(self, event):
        query = event.identifier
        quirk = self._quirk("MOVE", query)
        if quirk == "abort":
            event.assoc.abort()
            return
        if quirk == "unknown destination":
            yield None, None
            return
        time.sleep(quirk if isinstance(quirk, float) else 0)
        files = self.files.get(query.StudyInstanceUID, []) if quirk != "nothing" else []
        files = [each for each in files if each.SeriesInstanceUID == query.SeriesInstanceUID]
        yield "127.0.0.1", self.receiver_port, {"ae_title": "CXRWEB"}
        yield len(files)
        yield from [(quirk, None)] if isinstance(quirk, int) else ((PENDING, each) for each in files)

    def close(self):
        self.entity.shutdown()
