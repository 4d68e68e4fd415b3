from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.generics import get_object_or_404
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from classifier import filters
from classifier.api import case_serializers as shapes
from classifier.api.base import IsAdmin, IsReviewer, route_of, user_of, valid
from classifier.api.case_files import CaseFiles
from classifier.api.other_results import OtherResultSerializer
from classifier.api.radiology import RadiologyReportSerializer, ReportCorrectionSerializer
from classifier.api.tokens import only_uploads
from classifier.models import Case, CaseQuerySet, Upload
from classifier.services import blinding
from classifier.services.cases import batches, corrections, erasure, intake, searches
from classifier.services.metrics import other_results
from classifier.services.radiology import review
from classifier.services.reading import objections, reads, references
from classifier.services.shared import audit
from classifier.services.shared.errors import Refusal
from classifier.services.worker import queue


class CaseViewSet(CaseFiles):
    def get_parsers(self) -> list[Any]:
        uploading = self.action_map.get("post") == "create"
        return [MultiPartParser()] if uploading else super().get_parsers()

    def present(self, case: Case, status: int = 200) -> Response:
        if withheld := self.withheld(case.uuid):
            return Response(self.get_serializer(withheld.as_withheld()).data, status)
        case = get_object_or_404(self.get_queryset().with_id(case.uuid))
        if not only_uploads(self.request):
            blinding.disclose(user_of(self.request), [case])
        return Response(self.get_serializer(case).data, status)

    def present_page(self, cases: CaseQuerySet) -> Response:
        user = user_of(self.request)
        chosen = filters.CaseFilter(self.request.query_params, cases, request=self.request)
        with chosen.disclosing(user):
            listed: Any = chosen.for_paging(self.filter_queryset(cases))
            page = blinding.disclose(user, self.paginate_queryset(listed) or [])
        chosen.cohort_of(cases).present(page)
        return self.get_paginated_response(shapes.CaseSerializer(page, many=True).data)

    @extend_schema(responses=shapes.CaseSerializer(many=True))
    def list(self, request: Request) -> Response:
        """List the cases that you may see, newest first."""
        return self.present_page(self.get_queryset())

    @extend_schema(request=shapes.SearchSerializer, responses=shapes.CaseSerializer(many=True), filters=True)
    @action(["POST"], detail=False)
    def search(self, request: Request) -> Response:
        """Search the cases by patient id, accession number or file name.

        This is a POST so that patient ids stay out of URLs and logs. The response also has a `blinding`
        field, which says what was left out of the results because you read blind.
        """
        text = valid(shapes.SearchSerializer, request.data)["text"]
        response = self.present_page(searches.search(self.get_queryset(), user_of(request), text))
        response.data["blinding"] = searches.what_blinding_hid(user_of(request), text)
        return response

    @extend_schema(
        request=shapes.NewCaseSerializer,
        parameters=[shapes.WaitSerializer],
        responses={202: shapes.SingleCaseSerializer, 200: shapes.SingleCaseSerializer},
    )
    def create(self, request: Request) -> Response:
        """Upload one image. Sending the same file again returns status 200 and the same case.

        If a reviewer uploads a vendor's structured report, no case is created. The response then has a null
        `id`, a `reason`, and the `batch` that lists the file.
        """
        given, seconds = valid(shapes.NewCaseSerializer, request.data), self.seconds_to_wait()
        image = given.pop("image")
        sender, data = intake.Sender(user_of(request), route_of(request), **given), image.read()
        if listed := batches.add_lone_result(sender, image.name, data):
            return Response(
                {"id": None, "status": listed.outcome, "reason": listed.reason, "batch": listed.batch_id}, 202
            )
        upload, is_new = intake.submit_film(sender, image.name, data)
        assert upload.case
        may_be_hidden = user_of(request).is_reviewer and not (is_new and upload.outcome == Upload.Outcome.NEW)
        if may_be_hidden and not self.get_queryset().with_id(upload.case.uuid).exists():
            raise Refusal(
                "This X-ray is here already, in a validation that you are reading blind. "
                "You can open its case when you finish."
            )
        queue.await_outcome(upload.case.uuid, seconds)
        return self.present(upload.case, 202 if is_new else 200)

    def seconds_to_wait(self) -> float:
        return valid(shapes.WaitSerializer, self.request.query_params)["wait"]

    @extend_schema(parameters=[shapes.WaitSerializer])
    def retrieve(self, request: Request, id: str) -> Response:
        """Return one case. Poll this endpoint while the status is `queued` or `running`.

        The id of a duplicate returns the case that the duplicate was merged into.
        """
        if (seconds := self.seconds_to_wait()) and not self.withheld(self.asked_for):
            queue.await_outcome(self.case().uuid, seconds)
        if withheld := self.withheld(self.asked_for):
            return self.present(withheld)
        case = self.disclosed()
        audit.record_viewing(user_of(request), case)
        return Response(self.get_serializer(case).data)

    @extend_schema(request=shapes.CorrectionSerializer)
    def partial_update(self, request: Request, id: str) -> Response:
        """Correct the patient id, accession number or site of the case and the rest of its study."""
        case, facts = self.case(), valid(shapes.CorrectionSerializer, request.data)
        whole_study = not facts.pop("only_this_image")
        return self.present(corrections.correct(user_of(request), case, facts, whole_study))

    def destroy(self, request: Request, id: str) -> Response:
        """Erase the case and all its files permanently. Only admins can do this."""
        erasure.erase(
            user_of(request), Case.objects.filter(pk=self.case(IsAdmin, even_if_read_blind=True).pk)
        )
        return Response(status=204)

    @extend_schema(responses=shapes.CaseUnderIdSerializer(many=True))
    @action(["GET"], detail=True, pagination_class=None, filter_backends=[])
    def patient(self, request: Request, id: str) -> Response:
        """List the cases that may belong to this case's patient. Only admins can do this.

        The list also has other cases with the same patient id, or whose file names mention the patient.
        """
        found = erasure.candidates(self.case(IsAdmin, even_if_read_blind=True))
        listed = blinding.viewable_cases(user_of(request)).with_results().filter(pk__in=found.listed)
        context = {
            "same_patient": set(found.theirs.values_list("pk", flat=True)),
            "visible": set(self.get_queryset().filter(pk__in=found.listed).values_list("pk", flat=True)),
        }
        cases = blinding.disclose(user_of(request), listed.order_by("pk"))
        return Response(shapes.CaseUnderIdSerializer(cases, many=True, context=context).data)

    @extend_schema(parameters=[shapes.AlsoSerializer], responses={204: None})
    @patient.mapping.delete
    def erase_patient(self, request: Request, id: str) -> Response:
        """Erase all of this patient's cases permanently. Only admins can do this.

        The records of the patient's files that did not become cases are erased too.
        """
        found = erasure.candidates(self.case(IsAdmin, even_if_read_blind=True))
        also = found.listed.with_id(*valid(shapes.AlsoSerializer, request.query_params)["also"])
        erasure.erase(user_of(request), found.theirs | also)
        return Response(status=204)

    @extend_schema(responses={204: None})
    @action(["DELETE"], detail=True)
    def overruled(self, request: Request, id: str) -> Response:
        """Erase the details of patients under whom this image was once sent by mistake.

        This applies only to patients who have no case of their own. Only admins can do this.
        """
        erasure.erase_overruled(user_of(request), self.case(IsAdmin, even_if_read_blind=True))
        return Response(status=204)

    @extend_schema(request=shapes.ResolutionSerializer)
    @action(["POST"], detail=True)
    def resolve(self, request: Request, id: str) -> Response:
        """Choose the correct patient for an image that was received under two patient ids.

        The two cases are merged into one. Only reviewers and admins can do this.
        """
        case = self.case(IsReviewer)
        given = valid(shapes.ResolutionSerializer, request.data)
        is_this, whole_study = given["patient"] == "this", not given["only_this_image"]
        return self.present(
            corrections.resolve_conflict(user_of(request), case, is_this, whole_study, given["patient_id"])
        )

    @extend_schema(request=shapes.MergeSerializer)
    @action(["POST"], detail=True)
    def merge(self, request: Request, id: str) -> Response:
        """Merge this case's patient with the patient of another case. Only admins can do this."""
        case = self.case(IsAdmin)
        other = get_object_or_404(Case.objects.with_id(valid(shapes.MergeSerializer, request.data)["case"]))
        corrections.merge_patients(user_of(request), case, other)
        return self.present(case)

    @extend_schema(request=shapes.SplitSerializer)
    @action(["POST"], detail=True)
    def split(self, request: Request, id: str) -> Response:
        """Move some of this patient's cases to a separate patient. Only admins can do this."""
        case = self.case(IsAdmin)
        leaving = Case.objects.with_id(*valid(shapes.SplitSerializer, request.data)["cases"])
        corrections.split(user_of(request), case, leaving)
        return self.present(case)

    @extend_schema(request=shapes.ReadSerializer, responses={201: shapes.ReadSerializer})
    @action(["POST"], detail=True, pagination_class=None, filter_backends=[])
    def reads(self, request: Request, id: str) -> Response:
        """Record or correct your label for the case. Only reviewers and admins can do this."""
        case = self.case(IsReviewer)
        read = reads.record_read(user_of(request), case, **valid(shapes.ReadSerializer, request.data))
        return Response(shapes.ReadSerializer(read).data, 201)

    @extend_schema(responses=shapes.ReadSerializer(many=True))
    @reads.mapping.get
    def history(self, request: Request, id: str) -> Response:
        """List the case's reads. Only reviewers and admins can do this.

        The list is empty while the result is hidden from you, unless the case is waiting for adjudication.
        """
        case = self.case(IsReviewer)
        blinding.disclose(user_of(request), [case])
        return Response(shapes.ReadSerializer(references.history(case), many=True).data)

    @extend_schema(request=shapes.DisagreementSerializer, responses={201: shapes.DisagreementSerializer})
    @action(["POST"], detail=True, pagination_class=None, filter_backends=[])
    def disagreements(self, request: Request, id: str) -> Response:
        """Disagree with the result, which asks the reviewers to read the case. This is for clinicians."""
        case = self.case()
        objection = objections.record(
            user_of(request), case, **valid(shapes.DisagreementSerializer, request.data)
        )
        return Response(shapes.DisagreementSerializer(objection).data, 201)

    @extend_schema(responses=shapes.DisagreementSerializer(many=True))
    @disagreements.mapping.get
    def list_disagreements(self, request: Request, id: str) -> Response:
        """List your own disagreement. A reviewer gets everyone's, unless the case's result is hidden."""
        shown = objections.show(user_of(request), self.disclosed())
        return Response(shapes.DisagreementSerializer(shown, many=True).data)

    @extend_schema(responses={204: None})
    @disagreements.mapping.delete
    def withdraw_disagreement(self, request: Request, id: str) -> Response:
        """Withdraw your disagreement."""
        objections.withdraw(user_of(request), self.case())
        return Response(status=204)

    @extend_schema(responses=OtherResultSerializer(many=True))
    @action(["GET"], detail=True, url_path="other-results", pagination_class=None, filter_backends=[])
    def other_results(self, request: Request, id: str) -> Response:
        """List the case's results from shadow models, vendors and imports.

        The status is 403 while the case's result is hidden from you because you read blind.
        """
        user = user_of(request)
        (case,) = blinding.disclose(user, [self.case(IsReviewer)])
        if not case.disclosed:
            raise blinding.Blinded(blinding.CLOSED_CASE)
        audit.record_viewing(user, case)
        return Response(OtherResultSerializer(other_results.of_case(user, case), many=True).data)

    @extend_schema(responses=RadiologyReportSerializer)
    @action(["GET"], detail=True, url_path="radiology-report")
    def radiology_report(self, request: Request, id: str) -> Response:
        """Return the radiologist's report and the labels extracted from it. This is for reviewers."""
        case = self.case(IsReviewer)
        if not (shown := review.show(user_of(request), case)):
            raise Refusal("This case has no radiology report.")
        audit.record_viewing(user_of(request), case)
        return Response(RadiologyReportSerializer(shown).data)

    @extend_schema(request=ReportCorrectionSerializer, responses=RadiologyReportSerializer)
    @radiology_report.mapping.patch
    def correct_report_label(self, request: Request, id: str) -> Response:
        """Correct one label that was extracted from the report. This is for reviewers."""
        case = self.case(IsReviewer)
        review.correct(user_of(request), case, **valid(ReportCorrectionSerializer, request.data))
        return self.radiology_report(request, id)

    @extend_schema(request=None)
    @action(["POST"], detail=True)
    def reveal(self, request: Request, id: str) -> Response:
        """Show the result before you have read the case. Your later read is recorded as not blind."""
        case = self.case()
        blinding.reveal(user_of(request), Case.objects.filter(pk=case.pk))
        return self.present(case)

    @extend_schema(
        request=None, responses=shapes.CountSerializer, filters=True, operation_id="cases_reveal_all"
    )
    @action(["POST"], detail=False, url_path="reveal")
    def reveal_all(self, request: Request) -> Response:
        """Show the results of all cases that match the filters. Your later reads of them are not blind."""
        return Response(
            {"count": blinding.reveal(user_of(request), self.filter_queryset(self.get_queryset()))}
        )

    @extend_schema(request=None, responses={202: shapes.SingleCaseSerializer})
    @action(["POST"], detail=True)
    def release(self, request: Request, id: str) -> Response:
        """Release a held image so that the model scores it. Only reviewers and admins can do this."""
        case = self.case(IsReviewer)
        queue.release(user_of(request), case)
        return self.present(case, 202)

    @extend_schema(request=None, responses={202: shapes.SingleCaseSerializer})
    @action(["POST"], detail=True)
    def retry(self, request: Request, id: str) -> Response:
        """Queue a failed case to be scored again."""
        case = self.case()
        queue.retry(user_of(request), case)
        return self.present(case, 202)
