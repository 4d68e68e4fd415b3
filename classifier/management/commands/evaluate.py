import json
from argparse import ArgumentParser
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.conf import settings

from classifier.labels import DISCLAIMER, LABELS, OTHER_FINDING
from classifier.management.commands._model import (
    ModelCommand,
    add_device_option,
    add_model_option,
    load_scorer,
)
from classifier.management.sheet_options import add_sheet_options, choices_of
from classifier.model_card import tables
from classifier.stats.intervals import proportion
from classifier.training.corpus import OTHER_FINDINGS_TABLE
from classifier.training.evaluation import is_called_pneumonia, report, score_examples
from classifier.training.examples import SPLITS, BadData, names_splits, read_beside, read_examples
from classifier.training.from_parent import unseen_by


class Command(ModelCommand):
    help = (
        "Measures a model on labelled images. It prints the same metrics as the dashboard, overall and by "
        "source and age group."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--data",
            type=Path,
            required=True,
            help="a manifest file, or a folder laid out as FOLDER/<label>/<image>",
        )
        parser.add_argument(
            "--split",
            choices=SPLITS,
            help="the split to measure on (default: test, or every image if the data has no splits)",
        )
        parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
        add_sheet_options(parser)
        add_model_option(parser)
        add_device_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        data = options["data"]
        split = options["split"] or ("test" if names_splits(data, choices_of(options)) else None)
        scorer = load_scorer(options)
        examples = read_examples(data, settings.LIMITS, split, choices_of(options))
        beside = read_beside(data, OTHER_FINDINGS_TABLE, settings.LIMITS, OTHER_FINDING)
        examples += [each for each in beside if split in (None, each.split)]
        unseen = examples if split in ("train", "val") else unseen_by(scorer.bundle, examples)
        if not unseen:
            raise BadData("The model was trained on all of these patients. Measure it on other patients.")
        if trained_on := len(examples) - len(unseen):
            self.stderr.write(
                f"{trained_on} images are left out because the model was trained on their patients."
            )
        if not (classed := [each for each in unseen if each.label in LABELS]):
            raise BadData("These images all have other findings. Add some that are normal or show pneumonia.")
        others = score_examples(scorer, [each for each in unseen if each.label == OTHER_FINDING])
        called = proportion(
            [is_called_pneumonia(*each) for each in others], [each.patient for each, _ in others]
        )
        figures = report(score_examples(scorer, classed)) | {
            "other_findings_called_pneumonia": asdict(called)
        }
        version = scorer.bundle.version
        if options["json"]:
            about = {
                "model_version": version,
                "engine": scorer.engine,
                "split": split,
                "trained_on": trained_on,
                "disclaimer": DISCLAIMER,
            }
            self.stdout.write(json.dumps(about | figures, indent=1))
            return
        films = f"{figures['n']} images" + (f" of the '{split}' split" if split else "")
        self.stdout.write(
            f"{version} ({scorer.engine}) was measured on {films}. "
            f"Images that were held without a result count as wrong: {figures['held']}."
        )
        groups = {"all": figures, **figures["by_source"], **figures["by_age_group"]}
        groups.pop("unknown", None)
        for table in (
            tables.with_and_without_held(figures),
            tables.confusion(figures),
            tables.headline({"Value (95% interval)": figures}),
            tables.classes(figures),
            tables.groups(groups),
        ):
            self.stdout.write(f"\n{table.as_text()}")
        if others:
            self.stdout.write(
                f"\nThese tables leave out {len(others)} images with other findings, of which "
                f"{tables.percent(asdict(called))} were called pneumonia or COVID-19."
            )
        self.stdout.write(f"\n{DISCLAIMER}")
