import csv
import io

from django.core.management import call_command


def predict(*arguments):
    output = io.StringIO()
    call_command("predict", *arguments, stdout=output, stderr=io.StringIO())
    assert output.getvalue().startswith("file,status,label,p_normal,p_pneumonia,p_covid19,uncertain,reason\n")
    return {row["file"]: row for row in csv.DictReader(io.StringIO(output.getvalue()))}
