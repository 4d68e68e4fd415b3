import pytest

from classifier.radiology.hl7.acknowledgements import Verdict, acknowledgement
from tests.support.report_messages import message, oru


def segments(reply):
    return [each.split("|") for each in reply.decode("latin-1").removesuffix("\r").split("\r")]


def test_a_reply_swaps_the_routing_and_echoes_the_control_id():
    header, result = segments(acknowledgement(oru(control="X^1"), Verdict.ACCEPTED))

    assert header[1:6] == ["^~\\&", "CXR", "IMAGING", "RIS", "GENERAL"]
    assert (header[8], header[10], header[11]) == ("ACK^R01^ACK", "P", "2.5.1")
    assert result == ["MSA", "AA", "X^1"]


@pytest.mark.parametrize(
    ("accept", "application", "codes"),
    [
        ("", "", ["AA", "AE", "AR"]),
        ("AL", "NE", ["CA", "CR", "CE"]),
        ("AL", "AL", ["CA", "CR", "CE"]),
        ("NE", "AL", ["AA", "AE", "AR"]),
        ("ER", "NE", [None, "CR", "CE"]),
        ("SU", "ER", ["CA", "AE", "AR"]),
        ("NE", "NE", [None, None, None]),
        ("NE", "", ["AA", "AE", "AR"]),
    ],
)
def test_the_code_follows_the_mode_that_was_asked_for(accept, application, codes):
    replies = (acknowledgement(oru(accept=accept, application=application), each) for each in Verdict)

    assert [reply and segments(reply)[1][1] for reply in replies] == codes


def test_a_refusal_gives_its_reason_in_the_senders_version_and_delimiters():
    old = oru(version="2.3").replace(b"|", b"#")

    assert acknowledgement(old, Verdict.REFUSED, "No # here").endswith(b"#P#2.3\rMSA#AE#M1#No   here\r")
    assert segments(acknowledgement(oru(), Verdict.TRY_AGAIN, "Down."))[2][::4] == ["ERR", "E", "Down."]


def test_something_that_is_not_hl7_is_answered_but_an_acknowledgement_is_not():
    assert segments(acknowledgement(b"PID|PLANTED", Verdict.REFUSED, "Why."))[1] == ["MSA", "AE", "", "Why."]
    assert acknowledgement(message("MSA|AA|1", kind="ACK"), Verdict.ACCEPTED) is None
